"""Simulators behind the Gymnasium API. Nothing here imports TensorFlow."""
