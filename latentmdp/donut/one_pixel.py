"""DonutWorld's encoder (DeepMDP, Appendix B.2), computed only where the agent changes it."""

from collections.abc import Sequence

import gin
import keras
import numpy as np
import tensorflow as tf

from latentmdp.errors import UserError
from latentmdp.networks.encoders import Embedding
from latentmdp.networks.mlp import Activation, Dense
from latentmdp.ranges import Positive, Size

_KERNEL, _WINDOW = 4, 3
# Whether [parity of the window's start, output, tap, input] line up along one axis. With stride 2,
# output o reads inputs 2o - 1 to 2o + 2, and a window at s is first read by output (s - 1) // 2.
_TAPS = np.fromfunction(
    lambda parity, output, tap, index: 2 * output + tap == index + 3 - parity,
    (2, _WINDOW, _KERNEL, _WINDOW),
).astype(np.float32)


@gin.register
class OnePixelEncoder(keras.layers.Layer):
    """4×4 convolutions of stride 2 and a linear layer, for images that are black but for a pixel.

    It gives the outputs and gradients of the `Encoder` with those layers and 'same' padding, for
    far less work. The pixel changes at most 3×3 units of each feature map, so the maps of a blank
    image are computed once, and each row follows only its own window of differences.

    Args:
        filters: Of each convolution.
        latent_size: The linear layer's width.
        activation: Of the latent.
        pixel_scale: What white becomes.
    """

    def __init__(
        self,
        filters: Sequence[Size] = (2, 4, 8),
        latent_size: Size = 2,
        activation: Activation = "sigmoid",
        pixel_scale: Positive = 1.0,
    ) -> None:
        super().__init__(name="encoder")
        self.pixel_scale = pixel_scale
        self.convolutions = [
            keras.layers.Conv2D(count, _KERNEL, 2, "same", name=f"conv{index}")
            for index, count in enumerate(filters)
        ]
        self.head = Dense(latent_size, "latent")
        self.activation = keras.activations.get(activation)

    def check(self, example: np.ndarray, frame_stack: int) -> None:
        """Refuses observations [views, height, width, channels] that it would get wrong."""
        if np.count_nonzero(example) != 1 or example.shape[-1] * frame_stack > 1:
            raise UserError(
                "OnePixelEncoder needs one grey frame that is black but for a pixel. Set "
                "DonutWorld.subtract_background = True and train.frame_stack = 1, or use @Encoder."
            )
        if any(side % 2 ** len(self.convolutions) for side in example.shape[1:3]):
            raise UserError("OnePixelEncoder.filters has too many layers for this image.")

    def build(self, pixels_shape: Sequence[int], context_shape: Sequence[int]) -> None:
        """The layers build themselves at the first call."""

    def call(self, pixels: tf.Tensor, context: tf.Tensor) -> Embedding:
        height, width = pixels.shape[2:4]
        image = tf.reshape(pixels, [-1, height, width])
        rows, columns = tf.reduce_max(image, 2), tf.reduce_max(image, 1)
        row, column = (tf.argmax(tf.cast(x, tf.int32), 1, tf.int32) for x in (rows, columns))
        brightness = tf.cast(tf.reduce_max(rows, 1), tf.float32) / 255 * self.pixel_scale
        change = brightness[:, None] * tf.one_hot(0, _WINDOW**2)

        blank = tf.zeros([1, height, width, 1])
        for layer in self.convolutions:
            before = layer(blank)
            matrix = tf.einsum("poki,qulj,klcd->ijcpqoud", _TAPS, _TAPS, layer.kernel)
            every_parity = change @ tf.reshape(matrix, [change.shape[1], -1])
            every_parity = tf.reshape(every_parity, [-1, 4, _WINDOW**2 * layer.filters])
            parity = tf.one_hot(2 * (row % 2) + column % 2, 4)[..., None]
            row, column = (row - 1) // 2, (column - 1) // 2
            # Beyond the map's edge there is no unit; one that is far below zero acts the same.
            around = _windows(before[0], row, column, outside=-1e6)
            change = tf.nn.relu(around + tf.reduce_sum(every_parity * parity, 1)) - tf.nn.relu(
                around
            )
            blank = tf.nn.relu(before)

        output = self.head(tf.reshape(blank, [1, -1]))
        kernel = tf.reshape(self.head.kernel, [*blank.shape[1:3], -1])
        weights = tf.reshape(_windows(kernel, row, column), [-1, change.shape[1], self.head.units])
        latent = self.activation(output + tf.reduce_sum(change[..., None] * weights, 1))
        return Embedding(latent, latent)


def _windows(grid: tf.Tensor, row: tf.Tensor, column: tf.Tensor, outside: float = 0) -> tf.Tensor:
    """[batch, 9 · channels] of `grid` [height, width, channels], from corners as low as -1."""
    height, width, _ = grid.shape
    padded = tf.pad(grid, [[1, 2], [1, 2], [0, 0]], constant_values=outside)
    offsets = [(i, j) for i in range(_WINDOW) for j in range(_WINDOW)]
    table = tf.concat([padded[i : i + height + 1, j : j + width + 1] for i, j in offsets], -1)
    return tf.gather(tf.reshape(table, [-1, table.shape[-1]]), (row + 1) * (width + 1) + column + 1)
