"""The model's errors and the value bound, for a model whose faults are known."""

import types

import numpy as np
import pytest
import tensorflow as tf

from latentmdp.evaluation import model_errors, value_bound
from latentmdp.models import WorldModel


class Slow(WorldModel):
    """The true point moves by its action, and earns its place. This one moves only half as far."""

    continuation, reward_model = None, True

    def __init__(self):
        self.reward_from = "latent"

    def step(self, latent, action):
        return latent + action / 2

    def _reward(self, latent, action, following):
        return 10 * latent[:, 0]


AGENT = types.SimpleNamespace(model=Slow(), discount=0.5, reward_scale=10)


def walk(steps):
    places = np.arange(steps + 1, dtype=np.float32)
    return model_errors.Path(places[:, None], np.ones((steps, 1), np.float32), places[:-1])


def test_errors_grow_as_the_model_falls_behind():
    scalars = model_errors.measure(AGENT, [walk(20)]).scalars()
    of_places, of_rewards = (21**2 - 1) / 12, (20**2 - 1) / 12
    for n in (1, 5, 15):
        assert scalars[f"model/error_at_{n}"] == pytest.approx((n / 2) ** 2 / of_places)
        assert scalars[f"model/no_change_error_at_{n}"] == pytest.approx(n**2 / of_places)
        assert scalars[f"model/reward_error_at_{n}"] == pytest.approx((n - 1) ** 2 / 4 / of_rewards)


def test_short_episodes_give_the_horizons_that_they_reach():
    assert model_errors.measure(AGENT, [walk(2), walk(6)]).scalars().keys() == {
        f"model/{kind}error_at_{n}" for kind in ("", "no_change_", "reward_") for n in (1, 5)
    }


def test_the_bound_and_the_gap():
    found = value_bound.measure(AGENT, tf.ones_like, [walk(6)])
    # Over three steps the rewards fall short by 0, 0.5 and 1. Two steps' value has a slope of 1.5.
    assert found.gap == pytest.approx(0.5 * 0.5 + 0.25 * 1)
    assert (found.reward_loss, found.transition_loss, found.smoothness) == (0, 0.5, 1.5)
    assert found.bound == pytest.approx(0.5 * 1.5 * 0.5 / (1 - 0.5))
