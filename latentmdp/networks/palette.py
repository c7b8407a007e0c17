"""A learned function of a pixel's colour, which is the same at every place in the image."""

import itertools
from collections.abc import Callable, Sequence

import keras
import numpy as np
import tensorflow as tf

from latentmdp.networks import kernels
from latentmdp.networks.mlp import MLP

_BITS = 12  # Of a colour's number in the table.


class Palette(keras.layers.Layer):
    """Turns uint8 colours [..., channels] into one number each, [...].

    A perceptron scores each colour of a coarse grid, and a pixel looks its own up in that table.
    That costs far less than running the perceptron on every pixel. RGB keeps 16 levels of each
    channel, and grey keeps all 256.

    Args:
        hidden: The perceptron's width.
        pixel_range: What black and white are to the perceptron.
    """

    def __init__(self, hidden: int, pixel_range: tuple[float, float]) -> None:
        super().__init__(name="palette")
        self.net, self.pixel_range = MLP((hidden,), 1), pixel_range

    def build(self, shape: Sequence[int]) -> None:
        self._bits = min(8, _BITS // shape[-1])
        levels, (black, white) = 2**self._bits, self.pixel_range
        centres = black + (white - black) * (np.arange(levels) + 0.5) / levels
        self._grid = np.array([*itertools.product(centres, repeat=shape[-1])], np.float32)

    def call(self, colors: tf.Tensor) -> tf.Tensor:
        numbers = _numbers(tf.reshape(colors, [-1, colors.shape[-1]]), self._bits)
        scores = _look_up(self.net(tf.constant(self._grid))[:, 0], numbers)
        return tf.reshape(scores, tf.shape(colors)[:-1])


@kernels.compiled
def _numbers(colors: tf.Tensor, bits: int) -> tf.Tensor:
    """Each colour's row in the table."""
    number = 0
    for channel in tf.unstack(colors, axis=1):
        number = number * 2**bits + tf.cast(tf.bitwise.right_shift(channel, 8 - bits), tf.int32)
    return number


@tf.custom_gradient
def _look_up(table: tf.Tensor, rows: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    """As `tf.gather`, whose own kernels are several times slower for single numbers."""
    return _gather(table, rows), lambda slope: (_sum_by(slope, rows, table.shape[0]), None)


@kernels.compiled
def _gather(table: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    return tf.gather(table, rows)


@kernels.compiled
def _sum_by(values: tf.Tensor, rows: tf.Tensor, size: int) -> tf.Tensor:
    return tf.math.unsorted_segment_sum(values, rows, size)
