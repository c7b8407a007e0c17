import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from latentmdp.core import latent_losses

NORMS = {"l2": 5, "l1": 7, "squared": 25, "rms": 12.5**0.5, "mean_squared": 12.5, "huber": 3}


@pytest.mark.parametrize(("norm", "expected"), NORMS.items())
def test_transition_loss_by_hand_and_at_zero(norm, expected):
    predicted, observed = tf.constant([[4.0, -3], [1, 1]]), tf.ones([2, 2])
    with tf.GradientTape() as tape:
        tape.watch([predicted, observed])
        loss = latent_losses.transition_loss(predicted, observed, norm)
    forward, backward = tape.gradient(loss, [predicted, observed])
    assert_allclose(loss, [expected, 0], rtol=1e-6)
    assert_allclose(forward[1], 0)
    assert np.all(np.sign(forward[0]) == [1, -1])
    assert_allclose(backward, -forward)


@pytest.mark.parametrize("norm", NORMS)
def test_nan_is_not_hidden(norm):
    assert np.isnan(latent_losses.transition_loss(tf.constant([np.nan]), tf.zeros(1), norm))


def test_reward_loss_by_hand():
    predicted, reward = tf.constant([1.0, 0]), tf.constant([0.5, 2])
    with tf.GradientTape() as tape:
        tape.watch([predicted, reward])
        loss = latent_losses.reward_loss(predicted, reward)
    to_prediction, to_reward = tape.gradient(loss, [predicted, reward])
    assert_allclose(loss, [0.5, 2])
    assert_allclose(to_prediction, [1, -1])
    assert to_reward is None
    with pytest.raises(ValueError, match="incompatible"):
        latent_losses.reward_loss(predicted[:, None], reward)


def test_health_measures_by_hand():
    latent = tf.constant([[0.0], [4.0]])
    assert latent_losses.latent_spread(latent) == 2
    assert latent_losses.denoising_factor(latent, latent) == 1
    assert float(latent_losses.denoising_factor(latent, latent + 1)) == pytest.approx(
        (4 - 1) / (4 + 1)
    )
    assert latent_losses.denoising_factor(0 * latent, 0 * latent) == 0
