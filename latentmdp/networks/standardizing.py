"""Layers that rescale by running statistics."""

from collections.abc import Sequence

import keras
import tensorflow as tf

from latentmdp.core.norms import TINY

_RATE = 0.1  # The share by which each training batch moves the running statistics.
_FLOOR = 1e-3  # Joins the variance, so that the gain is at most about 30.
_MEMORY = 1000  # The batches that a running scale averages over.
_MOST_UNITS = 10


class Standardize(keras.layers.Layer):
    """Takes away each coordinate's mean, and divides all of them by one standard deviation.

    It is batch normalisation, except that the coordinates share their variance, so a sprite gives
    the same features wherever it is on a map. Outside training it uses running statistics.
    """

    def __init__(self) -> None:
        super().__init__(name="standardize")

    def build(self, shape: Sequence[int]) -> None:
        self.mean = self.add_weight(shape[1:], "zeros", trainable=False, name="mean")
        self.variance = self.add_weight((), "zeros", trainable=False, name="variance")

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not (training and self.trainable):
            return (x - self.mean) * tf.math.rsqrt(self.variance + _FLOOR)
        mean = tf.reduce_mean(x, 0)
        centered = x - mean
        variance = tf.reduce_mean(tf.square(centered))
        self.mean.assign_add(_RATE * (mean - self.mean))
        self.variance.assign_add(_RATE * (variance - self.variance))
        return centered * tf.math.rsqrt(variance + _FLOOR)


class RunningScale(keras.layers.Layer):
    """Returns the root mean square of what it was given in training, or 1 before any.

    It rises at once to a tenth of any value, so that the first of some rare rewards is not huge.
    """

    def __init__(self) -> None:
        super().__init__(name="scale")
        self.square = self.add_weight((), "ones", trainable=False, name="square")
        self.batches = self.add_weight((), "zeros", trainable=False, name="batches")

    @property
    def value(self) -> tf.Tensor:
        return tf.sqrt(self.square + TINY)

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        if training and self.trainable:
            self.batches.assign(tf.minimum(self.batches + 1, _MEMORY))
            rate = 1 / tf.convert_to_tensor(self.batches)
            mean = (1 - rate) * self.square + rate * tf.reduce_mean(tf.square(x))
            self.square.assign(tf.maximum(mean, tf.reduce_max(tf.square(x / _MOST_UNITS))))
        return self.value
