"""Training a population on datasets: sweeps, checkpoints and their selection."""
