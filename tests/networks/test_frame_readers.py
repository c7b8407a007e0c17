import numpy as np
import pytest
import scipy.fft
import tensorflow as tf

from latentmdp.errors import UserError
from latentmdp.networks.frame_readers import Squares, Waves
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


def test_colours_that_the_palette_cannot_read_are_refused():
    with pytest.raises(UserError, match="have 4 channels"):
        Waves()(pixels(1, 8, 8, 4))


@pytest.mark.parametrize("reader", [Waves, Squares])
def test_frames_of_any_size_are_filled_up_with_black(reader):
    frames = pixels(2, 7, 13, 3)
    layer, whole = reader(patch_size=4), np.pad(frames, [(0, 0), (0, 1), (0, 3), (0, 0)])
    np.testing.assert_allclose(layer(frames), layer(whole), atol=1e-6)
