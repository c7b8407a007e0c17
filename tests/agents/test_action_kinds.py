import numpy as np
import pytest
import tensorflow as tf
from scipy import special

from latentmdp.agents.action_kinds import Discrete

SEED = tf.constant([1, 2])


def critics(latent):
    """The twins' Q are (1, 2, 6) and (3, 2, 4)."""
    return tf.tile([[[3.0, 10, 11, 15]], [[3.0, 0, -1, 1]]], [1, len(latent), 1])


def test_samples_follow_the_softmax_and_exploring_adds_uniform_choices():
    kind, chances = Discrete(3), tf.tile([[0.1, 0.6, 0.3]], [20_000, 1])
    drawn = kind.sample(tf.math.log(chances), kind.noise(chances.shape, SEED))
    np.testing.assert_allclose(np.mean(drawn, 0), [0.1, 0.6, 0.3], atol=0.01)
    played = kind.explore(chances, None, 0.3, SEED)
    np.testing.assert_allclose(np.bincount(played) / 20_000, [0.1, 0.8, 0.1], atol=0.01)


def test_the_policys_value_is_the_expectation_of_the_pessimistic_q():
    policy = tf.math.log([[0.5, 0.25, 0.25]])
    value = Discrete(3, pessimism=0.5).policy_value(critics, tf.zeros([1, 1]), policy, SEED)
    assert float(value[0]) == pytest.approx(0.5 * 1.5 + 0.25 * 2 + 0.25 * 4.5)


def gradient(kind, policy, taken):
    policy = tf.Variable(policy, dtype=tf.float32)
    with tf.GradientTape() as tape:
        loss, _ = kind.policy_loss(critics, policy[:, :1], policy, tf.one_hot(taken, 3), SEED)
    return tape.gradient(loss, policy).numpy()


def test_a_policy_that_is_sure_of_a_wrong_action_still_learns():
    slope = gradient(Discrete(3, temperature=2), [[50, 0, 0]], [0])
    np.testing.assert_allclose(slope, [[1, 0, 0] - special.softmax([1, 1, 2.5])], atol=1e-6)


def test_on_a_dataset_it_learns_only_its_actions_and_favours_the_better():
    # The advantages are -1 and 2, whose standard deviation is 1.5.
    slope = gradient(Discrete(3, cloning=1), np.zeros((2, 3)), [0, 2])
    weights = np.exp([[-1 / 1.5], [2 / 1.5]]) / 2
    np.testing.assert_allclose(slope, weights * (1 / 3 - np.eye(3)[[0, 2]]), rtol=1e-5)
