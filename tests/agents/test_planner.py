"""The planner, in a model whose best actions are known."""

import numpy as np
import pytest
import tensorflow as tf

from latentmdp.agents.action_kinds import Continuous, Discrete
from latentmdp.agents.planner import MPPI, Guide
from latentmdp.errors import UserError


class Line:
    """A point that moves by its action. The reward is minus its squared distance from zero."""

    continuation = None

    def step(self, latent, action):
        return latent + action

    def reward(self, latent, action):
        return -tf.square(latent + action)[:, 0]


def planned(starts, model=None, guide=None, previous=None, discount=0.9, **settings):
    settings = {"samples": 512, "rounds": 8, "elites": 16, "std_range": (0.02, 1)} | settings
    planner = MPPI(**{"policy_samples": 0, "use_critic": False} | settings)
    previous = tf.zeros([planner.horizon, len(starts), 1]) if previous is None else previous
    latent, seed = tf.constant(starts)[:, None], tf.constant([1, 2])
    plan = planner.plan(
        model or Line(), guide or Guide(Continuous(1), None, None), discount, latent, previous, seed
    )
    return plan.mean.numpy()[..., 0].T


def test_it_finds_each_rows_best_sequence_within_the_actions_bounds():
    best = [[-1, -0.5, 0], [0.3, 0, 0], [-1, -1, -1]]
    np.testing.assert_allclose(planned([1.5, -0.3, 9.0]), best, atol=0.1)


def test_the_critic_scores_the_last_action():
    # The maximum of -a² - 0.5 (a + b - 1.6)², with b at its bound of 1, is at a = 0.2.
    guide = Guide(
        Continuous(1), None, lambda latent, action: -tf.square(latent + action - 1.6)[:, 0]
    )
    plan = planned([0.0], guide=guide, discount=0.5, horizon=2, use_critic=True)
    np.testing.assert_allclose(plan, [[0.2, 1]], atol=0.05)


def test_nothing_counts_after_the_model_expects_the_end():
    class Cliff(Line):
        """The further right, the more reward. But moving right ends the episode."""

        continuation = True

        def reward(self, latent, action):
            return 1 + action[:, 0] / 2

        def continues(self, latent, action):
            return tf.cast(action[:, 0] <= 0, tf.float32)

    np.testing.assert_allclose(planned([0.0], Cliff(), horizon=2), [[0, 1]], atol=0.1)


def test_the_policy_finds_what_a_search_would_miss():
    class Needle(Line):
        def reward(self, latent, action):
            return tf.cast(tf.abs(action[:, 0] + 0.7) < 1e-6, tf.float32)

    class Sure(Continuous):
        def sample(self, policy, noise):
            return policy

    guide = Guide(Sure(1), lambda latent: tf.fill(latent.shape, -0.7), None)
    plan = planned([0.0], Needle(), guide, policy_samples=2, samples=8, elites=2)
    np.testing.assert_allclose(plan, [[-0.7] * 3], atol=1e-6)


def test_it_starts_from_the_rest_of_the_plan_before():
    previous = tf.reshape([0.9, 0.5, -0.4], [3, 1, 1])
    plan = planned([0.0], previous=previous, rounds=1, std_range=(0, 1e-4))
    np.testing.assert_allclose(plan, [[0.5, -0.4, 0]], atol=1e-3)


def test_it_finds_the_one_sequence_of_discrete_actions_that_opens_a_lock():
    class Lock(Line):
        """The latent spells the actions so far. Only 2, 0, 3 pays, but 1 tempts."""

        def step(self, latent, action):
            return 10 * latent + action @ np.float32([[0], [1], [2], [3]])

        def reward(self, latent, action):
            opens = tf.cast(self.step(latent, action)[:, 0] == 203, tf.float32)
            return opens + 0.1 * action[:, 1]

    planner = MPPI(samples=256, elites=4, policy_samples=0, use_critic=False)
    arguments = 0.9, tf.zeros([1, 1]), tf.zeros([3, 1, 4]), tf.constant([1, 2])
    plan = planner.plan(Lock(), Guide(Discrete(4), None, None), *arguments)
    np.testing.assert_allclose(plan.mean[:, 0], np.eye(4)[[2, 0, 3]], atol=1e-4)


def test_too_few_samples_are_refused():
    with pytest.raises(UserError, match=r"MPPI\.samples is 4"):
        MPPI(samples=4)
