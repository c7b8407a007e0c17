"""The run folder: its lock, checkpoints, replay, metrics and migrations."""
