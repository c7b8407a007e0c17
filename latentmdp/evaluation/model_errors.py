"""How well the world model foresees episodes that it was not trained on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from latentmdp.agents import Agent
from latentmdp.agents.compiled import CompiledAgent
from latentmdp.data.rollout import Episode
from latentmdp.networks import kernels

HORIZONS = (1, 5, 15)
_STARTS = 128  # In each episode, evenly spaced.


class Path(NamedTuple):
    """An episode as the model reads it."""

    latents: np.ndarray  # [steps + 1, *latent shape]
    actions: np.ndarray  # [steps, actions], one-hot if discrete
    rewards: np.ndarray  # [steps]


class Errors(NamedTuple):
    """Mean squared errors after 1, 2, ... steps, each over the variance of what is predicted."""

    latent: np.ndarray
    no_change: np.ndarray  # That of predicting that the latent stays as it is.
    reward: np.ndarray | None  # None if there is no reward model, or the rewards never vary.

    def scalars(self) -> dict[str, float]:
        """Those at each of `HORIZONS` that was reached, under their logged names."""
        named = {"": self.latent, "no_change_": self.no_change, "reward_": self.reward}
        return {
            f"model/{name}error_at_{steps}": float(errors[steps - 1])
            for name, errors in named.items()
            for steps in HORIZONS
            if errors is not None and steps <= len(errors)
        }


def encode(agent: CompiledAgent, episode: Episode) -> Path:
    actions, spec = np.array(episode.actions), agent.spec
    if spec.discrete:
        actions = np.eye(spec.actions)[actions]
    latents = agent.encode(np.stack(episode.pixels), np.stack(episode.contexts))
    return Path(latents, actions.astype(np.float32), np.array(episode.rewards, np.float32))


@kernels.without_xla()
def measure(agent: Agent, paths: Sequence[Path]) -> Errors | None:
    """Unrolls the model on the actions that were taken. None if the latent never varies."""
    horizon = min(HORIZONS[-1], max(len(path.actions) for path in paths))
    variance = np.concatenate([path.latents for path in paths]).var(0).mean()
    if not variance:
        return None
    latent, no_change, reward = [], [], []
    for path in paths:
        if (last := len(path.actions) - horizon) < 0:
            continue
        starts = np.unique(np.linspace(0, last, _STARTS).astype(int))
        steps, first = starts + np.arange(horizon)[:, None], path.latents[starts]
        imagined = agent.model.roll_out(tf.constant(first), tf.constant(path.actions[steps]))
        observed, axes = path.latents[steps + 1], tuple(range(2, first.ndim + 1))
        latent.append(np.square(imagined.latents.numpy() - observed).mean(axes))
        no_change.append(np.square(first - observed).mean(axes))
        if imagined.rewards is not None:
            predicted = imagined.rewards.numpy() / agent.reward_scale
            reward.append(np.square(predicted - path.rewards[steps]))
    of_rewards = np.concatenate([path.rewards for path in paths]).var()
    return Errors(
        np.hstack(latent).mean(1) / variance,
        np.hstack(no_change).mean(1) / variance,
        np.hstack(reward).mean(1) / of_rewards if reward and of_rewards else None,
    )
