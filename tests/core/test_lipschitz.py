import numpy as np
import tensorflow as tf
from numpy.testing import assert_allclose

from latentmdp.core import lipschitz

SEED = tf.constant([1, 2])


def test_penalty_is_the_whole_jacobian_and_trains_only_the_weights():
    # The outputs sum to zero, so the gradient of their sum would give no penalty.
    weights, latent = tf.Variable([[1.0, -1.0], [2.0, -2.0]]), tf.ones([3, 2])
    with tf.GradientTape() as tape:
        tape.watch(latent)
        penalty = lipschitz.gradient_penalty(lambda x: x @ weights, latent, SEED)
    to_weights, to_latent = tape.gradient(penalty, [weights, latent])
    assert_allclose(penalty, [10] * 3)
    assert_allclose(to_weights, 3 * 2 * weights)
    assert to_latent is None


def test_penalty_on_a_large_output_is_unbiased():
    weights = np.random.default_rng(0).normal(size=(5, 40)).astype(np.float32)
    penalty = lipschitz.gradient_penalty(lambda x: x @ weights, tf.ones([8000, 5]), SEED)
    assert_allclose(np.mean(penalty), np.square(weights).sum(), rtol=0.03)


def test_spectral_norm_of_each_row():
    weights = np.random.default_rng(1).normal(size=(3, 5)).astype(np.float32)
    latent = tf.constant([[1.0, 1, 1], [0.5, -2, 1], [0, 0, 0]])
    expected = [np.linalg.norm(2 * row[:, None] * weights, 2) for row in latent.numpy()]
    estimate = lipschitz.spectral_norm(lambda x: tf.square(x) @ weights, latent, SEED, 40)
    assert_allclose(estimate, expected, rtol=1e-3)
