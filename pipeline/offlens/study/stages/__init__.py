"""The stages of a study. Each `run` reads one plan, which `prepare` wrote for it."""
