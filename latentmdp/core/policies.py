"""The tanh-squashed Gaussian of soft actor-critic."""

import math

import tensorflow as tf


def squashed_sample(
    mean: tf.Tensor, log_std: tf.Tensor, noise: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """An action [batch, dim] and its log-density [batch], from standard normal `noise`."""
    unsquashed = mean + noise * tf.exp(log_std)
    gaussian = -tf.square(noise) / 2 - log_std - math.log(2 * math.pi) / 2
    # log(1 - tanh²u), in a form that stays finite where tanh rounds to ±1.
    squash = 2 * (math.log(2) - unsquashed - tf.nn.softplus(-2 * unsquashed))
    return tf.tanh(unsquashed), tf.reduce_sum(gaussian - squash, -1)


def split_gaussian(output: tf.Tensor, low: float, high: float) -> tuple[tf.Tensor, tf.Tensor]:
    """The mean, and a log standard deviation between `low` and `high`, from [batch, 2 · dim]."""
    mean, raw = tf.split(output, 2, -1)
    return mean, low + (high - low) * (tf.tanh(raw) + 1) / 2
