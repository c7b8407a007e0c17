import keras
import numpy as np
import pytest
import tensorflow as tf

from latentmdp.networks import kernels
from latentmdp.networks.first_convolution import FirstConvolution


@pytest.mark.parametrize(
    ("size", "stride", "padding", "sides"),
    [
        (3, 2, "valid", (12, 13)),
        (8, 4, "same", (20, 21)),
        (5, 3, "valid", (11, 9)),
        (2, 3, "same", (7, 9)),
    ],
)
def test_on_squares_it_has_the_plain_layers_outputs_and_gradients(size, stride, padding, sides):
    x = np.random.default_rng(0).normal(size=(2, *sides, 3)).astype("f")
    layers = [kind(4, size, stride, padding) for kind in (FirstConvolution, keras.layers.Conv2D)]
    for layer in layers:
        layer.build(x.shape)
        layer.set_weights(layers[0].get_weights())

    def both(layer):
        with tf.GradientTape() as tape:
            y = layer(x)
            loss = tf.reduce_sum(tf.square(y))
        return y, tape.gradient(loss, layer.kernel)

    squares = kernels.program(lambda: both(layers[0]), xla=True)
    assert "SpaceToDepth" in {
        x.type for x in squares.get_concrete_function().graph.get_operations()
    }
    for ours, plain in zip(squares(), both(layers[1]), strict=True):
        np.testing.assert_allclose(ours, plain, rtol=1e-4, atol=1e-4)
