"""Distances by angle. Each takes [n, dim] and [m, dim], and returns [n, m] for all pairs."""

import tensorflow as tf


def unit(x: tf.Tensor) -> tf.Tensor:
    """`x` at length 1 along its last axis. Zero stays zero."""
    return tf.math.l2_normalize(x, -1)


def cosine_distance(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """1 - cos θ, from 0 to 2."""
    return 1 - tf.matmul(unit(a), unit(b), transpose_b=True)


def mico_distance(a: tf.Tensor, b: tf.Tensor, beta: float) -> tf.Tensor:
    """(‖a‖² + ‖b‖²) / 2 + β θ (Castro et al. 2021). A state's distance to itself need not be 0."""
    # A GPU rounds the factors of a matrix product to TF32, and a small angle would not survive it.
    cosine = tf.reduce_sum(unit(a)[:, None] * unit(b), -1)
    # acos has an infinite slope at ±1.
    angle = tf.atan2(tf.sqrt(tf.maximum(1 - tf.square(cosine), 1e-9)), cosine)
    first, second = (tf.reduce_sum(tf.square(x), -1) for x in (a, b))
    return (first[:, None] + second) / 2 + beta * angle
