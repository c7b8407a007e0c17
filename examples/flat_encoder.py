"""An encoder: a perceptron on the flattened pixels and the context."""

import gin
import keras
import tensorflow as tf

from latentmdp.core.norms import flatten
from latentmdp.networks import Embedding


@gin.register  # Not gin.configurable, which hides a layer's arguments from Keras.
class FlatEncoder(keras.layers.Layer):
    def __init__(self, width: int = 64, latent_size: int = 16) -> None:
        super().__init__()
        # Checkpoints hold weights under these names.
        self.trunk = keras.layers.Dense(width, "relu", name="trunk")
        self.head = keras.layers.Dense(latent_size, name="head")

    def call(self, pixels: tf.Tensor, context: tf.Tensor) -> Embedding:
        """`pixels` is uint8 [batch, frames, height, width, channels]; `context` is [batch, k]."""
        features = self.trunk(tf.concat([flatten(tf.cast(pixels, tf.float32)) / 255, context], -1))
        return Embedding(features=features, latent=self.head(features))
