"""DeepMDP's Lemma 3 on a real task: how far the model's values are from returns, and may be."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from latentmdp.agents import Agent
from latentmdp.evaluation.model_errors import Path

_TAIL = 0.01  # Returns are summed until the discount has fallen to this.
_STARTS = 40  # In each episode, evenly spaced.


class ValueBound(NamedTuple):
    """The bound (L_R + γ K_V L_P) / (1 - γ), its parts, and what it bounds, in true rewards."""

    gap: float  # The mean distance from the model's return to the one that followed.
    bound: float
    size: float  # The mean size of the returns that followed.
    reward_loss: float  # L_R
    transition_loss: float  # L_P
    smoothness: float  # K_V, as the steepest slope between a predicted latent and the true one.


def measure(
    agent: Agent, policy: Callable[[tf.Tensor], tf.Tensor], paths: Sequence[Path]
) -> ValueBound:
    """`paths` must have been played by `policy`, which maps latents to actions.

    Both kinds of return are cut at the same step, which is at most half of the shortest episode.
    """
    model, discount = agent.model, agent.discount
    longest = math.ceil(math.log(_TAIL) / math.log(discount)) if discount else 1
    horizon = max(1, min(longest, *(len(path.actions) // 2 for path in paths)))

    def value(latent: tf.Tensor, steps: int) -> np.ndarray:
        total, weight = tf.zeros(len(latent)), 1.0
        for _ in range(steps):
            action = policy(latent)
            total += weight * model.reward(latent, action)
            weight *= discount * model.continues(latent, action)
            latent = model.step(latent, action)
        return total.numpy() / agent.reward_scale

    rows = []
    for path in paths:
        t = np.unique(np.linspace(0, len(path.actions) - horizon, _STARTS).astype(int))
        returns = path.rewards[t[:, None] + np.arange(horizon)] @ discount ** np.arange(horizon)
        rows.append(
            (path.latents[t], path.actions[t], path.rewards[t], path.latents[t + 1], returns)
        )
    latent, action, reward, following, returns = map(np.concatenate, zip(*rows, strict=True))
    latent, action, following = map(tf.constant, (latent, action, following))
    predicted = model.step(latent, action)
    apart = np.linalg.norm(np.reshape(predicted - following, [len(reward), -1]), axis=1)
    rise = np.abs(value(predicted, horizon - 1) - value(following, horizon - 1))
    smoothness = (rise / np.maximum(apart, 1e-12)).max()
    reward_loss = np.abs(model.reward(latent, action).numpy() / agent.reward_scale - reward).mean()
    bound = (reward_loss + discount * smoothness * apart.mean()) / (1 - discount)
    gap = np.abs(value(latent, horizon) - returns).mean()
    figures = gap, bound, np.abs(returns).mean(), reward_loss, apart.mean(), smoothness
    return ValueBound(*map(float, figures))
