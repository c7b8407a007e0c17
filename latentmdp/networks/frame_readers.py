"""Layers that turn uint8 frames [batch, height, width, channels] into features [batch, size]."""

import math
from collections.abc import Sequence

import gin
import keras
import numpy as np
import tensorflow as tf

from latentmdp.errors import UserError
from latentmdp.networks import images
from latentmdp.networks.mlp import Dense
from latentmdp.networks.palette import Palette
from latentmdp.networks.standardizing import Standardize
from latentmdp.ranges import Count, Size

_PIXEL_RANGE = -1.2, 2.8  # What black and white become. Centring the usual pixel speeds learning.
_GAIN = 20  # On the mean under each wave. A small object covers few of the patches.


@gin.register
class Squares(keras.layers.Layer):
    """Reads patches in colour, and keeps the features of each place apart.

    It can follow fine texture, such as a floor that slides by. It can also learn distractors by
    heart.

    Args:
        patch_size: The side of the squares of pixels that the first layer reads. None gives a tenth
            of the image's shorter side, so that an image of any size costs about the same.
        filters: The first layer's width, and that of each further one. Each further layer merges
            squares of two by two.
        standardize: Takes each pixel's running mean away and rescales the rest. What moves then
            stands out, however small or faint it is.
    """

    def __init__(
        self,
        patch_size: Size | None = None,
        filters: Sequence[Size] = (24, 48),
        standardize: bool = True,
    ) -> None:
        super().__init__(name="squares")
        if not filters:
            raise UserError("Squares.filters needs at least one width.")
        self.patch_size, self.standardize = patch_size, Standardize() if standardize else None
        self.levels = [Dense(units, f"level{i}", "relu") for i, units in enumerate(filters)]

    def build(self, shape: Sequence[int]) -> None:
        self._patch = self.patch_size or max(min(shape[1:3]) // 10, 1)

    def call(self, frames: tf.Tensor) -> tf.Tensor:
        merges = len(self.levels) - 1
        tiles = images.nested_patches(_padded(frames, self._patch * 2**merges), self._patch, merges)
        x, (count, size) = images.scaled(tiles, *_PIXEL_RANGE), tiles.shape[1:]
        x = self.levels[0](tf.reshape(self.standardize(x) if self.standardize else x, [-1, size]))
        for level in self.levels[1:]:
            x, count = level(tf.reshape(x, [-1, 4 * x.shape[-1]])), count // 4
        return tf.reshape(x, [-1, count * x.shape[-1]])


@gin.register
class Waves(keras.layers.Layer):
    """Finds where things are, with few weights and none that belongs to one place.

    A palette turns each pixel into one number, and one perceptron reads every patch of those. Each
    of its outputs is summed over the image under a few slow waves, which is a cosine transform. So
    a small move of an object is a small change of the features.

    Args:
        palette: The width of the palette's hidden layer. With 0, patches are read in colour.
        patch_size: The side of a patch, in pixels.
        filters: Widths of the layers that read a patch.
        count: How many cosines are used along each side of the image, the constant one included.
        standardize: Takes each sum's running mean away and rescales the rest, so that a still
            background does not drown what moves.
    """

    def __init__(
        self,
        palette: Count = 16,
        patch_size: Size = 4,
        filters: Sequence[Size] = (16, 16),
        count: Size = 5,
        standardize: bool = False,
    ) -> None:
        super().__init__(name="waves")
        self.patch_size, self.count = patch_size, count
        self.standardize = Standardize() if standardize else None
        self.palette = Palette(palette, _PIXEL_RANGE) if palette else None
        self.filters = [Dense(units, f"filter{i}", "relu") for i, units in enumerate(filters)]

    def build(self, shape: Sequence[int]) -> None:
        if self.palette and shape[-1] > 3:
            raise UserError(
                f"The palette reads grey or RGB images, but these have {shape[-1]} channels. Set "
                "Waves.palette = 0."
            )
        places = (math.ceil(side / self.patch_size) for side in shape[1:3])
        waves = np.kron(*(_cosines(count, self.count) for count in places))
        self._waves = (_GAIN * waves / waves.shape[1]).astype(np.float32)

    def call(self, frames: tf.Tensor) -> tf.Tensor:
        tiles = images.patches_by_place(_padded(frames, self.patch_size), self.patch_size)
        x = self.palette(tiles) if self.palette else images.scaled(tiles, *_PIXEL_RANGE)
        x = tf.reshape(x, [-1, self.patch_size**2 * (1 if self.palette else frames.shape[-1])])
        for layer in self.filters:
            x = layer(x)
        count, places = self._waves.shape
        by_place = tf.reshape(x, [places, -1])
        sums = tf.matmul(by_place, self._waves, transpose_a=True, transpose_b=True)
        features = tf.reshape(sums, [-1, x.shape[-1] * count])
        return self.standardize(features) if self.standardize else features


def _cosines(places: int, count: int) -> np.ndarray:
    """[count, places], or one for each place if that is fewer. The k-th crosses zero k times."""
    return np.cos(np.pi * np.outer(range(min(count, places)), np.arange(places) + 0.5) / places)


def _padded(frames: tf.Tensor, side: int) -> tf.Tensor:
    """With black below and to the right, up to multiples of `side`."""
    below, beside = (-size % side for size in frames.shape[1:3])
    return tf.pad(frames, [[0, 0], [0, below], [0, beside], [0, 0]]) if below or beside else frames
