import numpy as np
import pytest
import scipy.fft
import tensorflow as tf

from latentmdp.errors import UserError
from latentmdp.networks.frame_readers import Waves
from latentmdp.networks.palette import Palette


def pixels(*shape):
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


@pytest.mark.parametrize(("size", "channels"), [(1, 1), (2, 2), (4, 3)])
def test_without_layers_the_waves_are_the_slow_part_of_a_cosine_transform(size, channels):
    frames = pixels(2, 4 * size, 6 * size, channels)
    found = Waves(palette=0, patch_size=size, filters=(), count=5)(frames)
    tiles = frames.reshape(2, 4, size, 6, size, channels).transpose(0, 2, 4, 5, 1, 3)
    # SciPy doubles the sum along each of the two axes.
    means = scipy.fft.dctn(tiles * (4 / 255) - 1.2, axes=(-2, -1)) / (4 * 24)
    np.testing.assert_allclose(found, 20 * means[..., :5].reshape(2, -1), atol=1e-4)


@pytest.mark.parametrize(("channels", "levels"), [(1, 256), (3, 16)])
def test_the_palette_is_its_perceptron_on_rounded_colours(channels, levels):
    palette, colors = Palette(8, (-1, 1)), pixels(40, 50, channels)
    rounded = (2 * (colors // (256 / levels) + 0.5) / levels - 1).astype("f").reshape(-1, channels)
    with tf.GradientTape(persistent=True) as tape:
        found, expected = palette(colors), tf.reshape(palette.net(rounded), [40, 50])
        losses = [tf.reduce_mean(tf.sin(x)) for x in (found, expected)]
    np.testing.assert_allclose(found, expected, atol=1e-5)
    for pair in zip(*(tape.gradient(loss, palette.weights) for loss in losses), strict=True):
        np.testing.assert_allclose(*pair, atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "cause"), [((8, 6, 3), "multiples of 4, not 8×6"), ((8, 8, 4), "have 4 channels")]
)
def test_frames_that_the_waves_cannot_read_are_refused(shape, cause):
    with pytest.raises(UserError, match=cause):
        Waves()(pixels(1, *shape))
