"""Latent-space models from pixels: DeepMDP and Robust Conditional Bisimulation."""

__version__ = "0.1.0"
