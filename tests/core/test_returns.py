import numpy as np
import pytest
import tensorflow as tf

from latentmdp.core.returns import compress, expand, lambda_returns


@pytest.mark.parametrize(
    ("length", "terminal", "decay", "expected"),
    [
        (3, False, 0.0, [1 + 4, 2 + 8, 4 + 16]),
        (3, False, 1.0, [1 + 1 + 1 + 4, 2 + 2 + 8, 20]),
        (3, False, 0.5, [1 + (8 + 11) / 4, 2 + (16 + 20) / 4, 20]),
        (3, True, 1.0, [3, 4, 4]),
        (2, False, 1.0, [6, 10]),
        (2, True, 0.5, [1 + (8 + 2) / 4, 2]),
    ],
)
def test_returns_by_hand(length, terminal, decay, expected):
    reward, value = tf.constant([[1.0, 2, 4]]), tf.constant([[8.0, 16, 32]])
    found = lambda_returns(
        reward, value, tf.constant([length]), tf.constant([terminal]), 0.5, decay
    )
    np.testing.assert_allclose(found[0, :length], expected)


def test_compressed_values_are_twice_a_root_and_can_be_expanded():
    values, compressed = tf.constant([-99.0, 0, 1e-6, 3, 399]), tf.constant([-18.0, 0, 1e-6, 2, 38])
    np.testing.assert_allclose(compress(values), compressed, rtol=1e-6)
    np.testing.assert_allclose(expand(compressed), values, rtol=1e-6)
