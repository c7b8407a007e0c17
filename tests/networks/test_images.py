import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal

from latentmdp.networks import images

PICTURE = np.arange(15, dtype=np.uint8).reshape(3, 5)


@pytest.mark.parametrize(
    ("squeeze", "shear", "offsets", "expected"),
    [
        (1, 0, (0.4, -0.4), PICTURE),
        (2, 0, (0, 0), PICTURE[:, [0, 0, 2, 4, 4]]),
        (0.4, 0, (0, 0), PICTURE[:, [1, 2, 2, 2, 3]]),
        (1, 0.4, (0, 0), [[0, 1, 2, 3, 9], [0, 6, 7, 8, 14], [5, 11, 12, 13, 14]]),
        (1, 0, (1, -1), [[5, 5, 6, 7, 8], [10, 10, 11, 12, 13], [10, 10, 11, 12, 13]]),
    ],
)
def test_a_warp_by_hand_moves_its_own_stack_as_one(squeeze, shear, offsets, expected):
    def stack(picture):
        """Two frames of two channels, which differ by constants."""
        return np.uint8(picture)[:, :, None] + np.uint8([[0, 20], [40, 60]])[:, None, None]

    settings = [[squeeze, 1], [shear, 0], np.transpose([offsets, (0, 0)])]
    pixels = tf.constant(np.stack([stack(PICTURE)] * 2))
    warped = images.warp(pixels, *(tf.constant(x, tf.float32) for x in settings))
    assert_array_equal(warped, [stack(expected), stack(PICTURE)])
