"""A study: its parameters, its stages, and the folder that they run in."""
