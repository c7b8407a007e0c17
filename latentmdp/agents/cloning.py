"""The term that keeps a continuous policy near a dataset's actions (Fujimoto and Gu 2021)."""

import tensorflow as tf


def cloning_loss(weight: float, q: tf.Tensor, action: tf.Tensor, taken: tf.Tensor) -> tf.Tensor:
    """The mean squared distance from `action` to `taken`, times `weight` and Q's mean size."""
    size = tf.stop_gradient(tf.reduce_mean(tf.abs(q)))
    return weight * size * tf.reduce_mean(tf.square(action - taken))
