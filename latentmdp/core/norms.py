"""Norms whose gradient at zero is zero, not NaN."""

from typing import Literal

import tensorflow as tf

Norm = Literal["l2", "l1", "squared", "rms", "mean_squared", "huber"]
TINY = 1e-12  # Joins a scale that may be zero, before anything is divided by it.


def safe_sqrt(x: tf.Tensor) -> tf.Tensor:
    """√x, exact at zero. A NaN stays a NaN."""
    zero = x <= 0
    return tf.where(zero, tf.zeros_like(x), tf.sqrt(tf.where(zero, tf.ones_like(x), x)))


def huber(x: tf.Tensor, limit: float = 1.0) -> tf.Tensor:
    """x²/2 within ±`limit`, and a straight line beyond, element by element."""
    inner = tf.minimum(tf.abs(x), limit)
    return inner * (tf.abs(x) - inner / 2)


def norm(x: tf.Tensor, kind: Norm = "l2") -> tf.Tensor:
    """Reduces the last axis. 'l2', 'l1' and 'squared' sum over it; the other three average."""
    match kind:
        case "l1":
            return tf.reduce_sum(tf.abs(x), -1)
        case "squared":
            return tf.reduce_sum(tf.square(x), -1)
        case "l2":
            return safe_sqrt(norm(x, "squared"))
        case "mean_squared":
            return tf.reduce_mean(tf.square(x), -1)
        case "rms":
            return safe_sqrt(norm(x, "mean_squared"))
        case "huber":
            return tf.reduce_mean(huber(x), -1)
    raise ValueError(f"Unknown norm {kind!r}.")


def flatten(x: tf.Tensor, leading: int = 1) -> tf.Tensor:
    """Joins every axis after the first `leading`, so that feature maps read as vectors."""
    size = x.shape[leading:].num_elements()
    rows = -1 if size else tf.shape(x)[0]  # An empty tensor's size does not tell its rows.
    return tf.reshape(x, [rows, *x.shape[1:leading], size])


def unit_range(x: tf.Tensor) -> tf.Tensor:
    """Shifts and scales each row of [batch, ...] so that it spans 0 to 1."""
    axes = list(range(1, x.shape.rank))
    low, high = tf.reduce_min(x, axes, keepdims=True), tf.reduce_max(x, axes, keepdims=True)
    return (x - low) / (high - low + 1e-8)
