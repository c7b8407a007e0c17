"""One game: plain, seen in two contexts, and with continuous actions."""

from typing import Any

import gin
import gymnasium
import numpy as np
from gymnasium import spaces


@gin.configurable
class Catch(gymnasium.Env):
    """Move the paddle under the falling ball, for a reward of 1. A miss costs 1."""

    def __init__(self, size: int = 8) -> None:
        self.size = size
        self.observation_space: spaces.Space = spaces.Box(0, 255, (size, size, 1), np.uint8)
        self.action_space = spaces.Discrete(3, start=-1)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)  # Draw only from `np_random`, so that a run resumes exactly.
        self.row, self.column = 0, self.np_random.integers(self.size)
        self.paddle = self.size // 2
        return self.observe(), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict]:
        self.row, self.paddle = self.row + 1, min(max(self.paddle + action, 0), self.size - 1)
        landed = self.row == self.size - 1
        reward = landed * (1.0 if self.paddle == self.column else -1.0)
        return self.observe(), reward, landed, False, {}

    def observe(self) -> Any:
        image = np.zeros((self.size, self.size, 1), np.uint8)
        image[self.row, self.column] = image[-1, self.paddle] = 255
        return image


@gin.configurable
class FoggyCatch(Catch):
    """Each episode has two views, each with its own brightness of fog, which is its context."""

    def __init__(self, size: int = 8) -> None:
        super().__init__(size)
        self.observation_space = spaces.Dict(
            pixels=spaces.Box(0, 255, (2, size, size, 1), np.uint8),
            context=spaces.Box(0, 1, (2, 1), np.float32),
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        # Episodes with the same context seed must share their contexts.
        rng = np.random.default_rng((options or {}).get("context_seed", seed))
        self.fog = rng.uniform(0, 0.6, (2, 1)).astype(np.float32)
        return super().reset(seed=seed)

    def observe(self) -> Any:
        fog = (255 * self.fog).astype(np.uint8)[:, :, None, None]
        return {"pixels": np.maximum(super().observe(), fog), "context": self.fog}


@gin.configurable
class SteeredCatch(FoggyCatch):
    """The action is a number from -1 to 1. Beyond a third either way, it moves the paddle."""

    def __init__(self, size: int = 8) -> None:
        super().__init__(size)
        self.action_space = spaces.Box(-1, 1, (1,))

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        return super().step(int(action[0] > 1 / 3) - int(action[0] < -1 / 3))
