"""The training loop and what surrounds it: settings, the run folder, checkpoints and metrics."""
