"""Turns arrays and metrics into pictures and videos. It needs no TensorFlow."""
