"""Random changes of the sampled images."""

import dataclasses
from collections.abc import Callable

import tensorflow as tf

from latentmdp.networks import images


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """How far each stack of frames may be changed.

    Attributes:
        shift: In pixels.
        warp: The largest logarithm of a horizontal stretch, and the largest vertical shear.
        brightness: The standard deviation of a factor on the whole stack.
    """

    shift: int = 0
    warp: tuple[float, float] = (0.0, 0.0)
    brightness: float = 0.0

    def __call__(self, pixels: tf.Tensor, seed: Callable[[str], tf.Tensor], name: str) -> tf.Tensor:
        """Changes uint8 [batch, frames, height, width, channels], by the draws of that name."""
        rows, most = pixels.shape[0], self.shift
        if self.brightness:
            normal = tf.random.stateless_normal([rows], seed(f"brightness/{name}"))
            pixels = images.brighten(pixels, 1 + self.brightness * tf.clip_by_value(normal, -2, 2))
        if any(self.warp):
            # Rounding makes each whole shift as likely as it is without a warp.
            limits = tf.constant([*self.warp, most + 0.5, most + 0.5])[:, None]
            draws = limits * tf.random.stateless_uniform([4, rows], seed(name), -1, 1)
            return images.warp(pixels, tf.exp(draws[0]), draws[1], draws[2:])
        if not most:
            return pixels
        offsets = tf.random.stateless_uniform([2, rows], seed(name), -most, most + 1, tf.int32)
        return images.shift(pixels, offsets)
