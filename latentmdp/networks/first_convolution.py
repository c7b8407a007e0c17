"""A strided convolution in the form that a GPU has fast kernels for."""

import keras
import tensorflow as tf

from latentmdp.networks import kernels


class FirstConvolution(keras.layers.Conv2D):
    """Under XLA it turns each square of one stride into channels, and then has a stride of one.

    The weights and the result are those of the plain layer. An image has few channels, and cuDNN
    is slow with few.
    """

    def convolution_op(self, inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        side, size = self.strides[0], self.kernel_size[0]
        if side == 1 or not kernels.inside_xla():
            return super().convolution_op(inputs, kernel)
        squares, borders, kept = -(-size // side), [], []
        for length in inputs.shape[1:3]:
            same = self.padding == "same"
            outputs = -(-length // side) if same else (length - size) // side + 1
            before = max((outputs - 1) * side + size - length, 0) // 2
            kept.append((outputs - 1 + squares) * side)
            borders.append([before, max(kept[-1] - before - length, 0)])
        padded = tf.pad(inputs, [[0, 0], *borders, [0, 0]])[:, : kept[0], : kept[1]]
        spare = [0, squares * side - size]
        taps = tf.transpose(tf.pad(kernel, [spare, spare, [0, 0], [0, 0]]), [3, 0, 1, 2])
        taps = tf.transpose(tf.nn.space_to_depth(taps, side), [1, 2, 3, 0])
        return tf.nn.conv2d(tf.nn.space_to_depth(padded, side), taps, 1, "VALID")
