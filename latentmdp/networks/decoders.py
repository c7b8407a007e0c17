"""Decoders from a latent back to an image, for the reconstruction baselines."""

import math
from collections.abc import Sequence

import gin
import keras
import tensorflow as tf

from latentmdp.core.norms import flatten
from latentmdp.networks.encoders import Convolution
from latentmdp.networks.mlp import MLP
from latentmdp.ranges import Size


@gin.register
class Decoder(keras.layers.Layer):
    """Dense layers, then transposed convolutions. The default is RCB's (Appendix B.1).

    Args:
        deconvolutions: (input channels, kernel, stride) of each. The last gives the image.
        hidden: Widths of dense layers before the one that makes the first feature map. A latent
            that is already that feature map skips the dense layers.
    """

    def __init__(
        self,
        deconvolutions: Sequence[Convolution] = ((32, 3, 2), (32, 3, 2)),
        hidden: Sequence[Size] = (),
    ) -> None:
        super().__init__(name="decoder")
        self.sizes, self.hidden = deconvolutions, hidden

    def configure(self, image_shape: Sequence[int]) -> None:
        """Sets the output's (height, width, channels), before the first call."""
        self.shapes = [tuple(image_shape)]
        for channels, _, stride in reversed(self.sizes):
            height, width, _ = self.shapes[0]
            self.shapes.insert(0, (math.ceil(height / stride), math.ceil(width / stride), channels))

    def build(self, latent_shape: Sequence[int]) -> None:
        is_map = tuple(latent_shape[1:]) == self.shapes[0]
        self.mlp = None if is_map else MLP(self.hidden, math.prod(self.shapes[0]))
        self.stack = [
            keras.layers.Conv2DTranspose(shape[-1], kernel, stride, "same", name=f"deconv{index}")
            for index, ((_, kernel, stride), shape) in enumerate(
                zip(self.sizes, self.shapes[1:], strict=True)
            )
        ]

    def call(self, latent: tf.Tensor) -> tf.Tensor:
        x = tf.reshape(self.mlp(flatten(latent)), [-1, *self.shapes[0]]) if self.mlp else latent
        for layer, (height, width, _) in zip(self.stack, self.shapes[1:], strict=True):
            x = layer(tf.nn.relu(x))[:, :height, :width]
        return x
