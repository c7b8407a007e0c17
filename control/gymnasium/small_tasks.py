"""Two tasks that each catch one fault of a planning agent."""

from typing import Any

import gin
import gymnasium
import numpy as np
from gymnasium import spaces


@gin.configurable
class Ledge(gymnasium.Env):
    """Each of 40 steps pays 1. A push above 0.5 pays 2 instead, but ends the episode.

    A planner that looks past the episode's end scores 2. The observation is a turning dial, which
    tells nothing.
    """

    def __init__(self) -> None:
        self.observation_space, self.action_space = spaces.Box(-1, 1, (2,)), spaces.Box(-1, 1, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._steps, self._start = 0, self.np_random.uniform(0, 2 * np.pi)
        return self._dial(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        self._steps += 1
        fell = bool(action[0] > 0.5)
        return self._dial(), 2.0 if fell else 1.0, fell, self._steps == 40, {}

    def _dial(self) -> np.ndarray:
        angle = self._start + 0.3 * self._steps
        return np.array([np.sin(angle), np.cos(angle)], np.float32)


@gin.configurable
def pendulum_without_velocity() -> gymnasium.Env:
    """Only a stack of observations shows which way it swings."""
    return gymnasium.wrappers.TransformObservation(
        gymnasium.make("Pendulum-v1"), lambda seen: seen[:2], spaces.Box(-1, 1, (2,))
    )
