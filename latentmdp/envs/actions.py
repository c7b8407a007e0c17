"""Maps an agent's actions to an environment's own, and back.

Agents number discrete actions from 0, and keep continuous ones in [-1, 1].
"""

import dataclasses
import functools
import math
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from latentmdp.errors import UserError

MOST_COMBINATIONS = 1024  # An agent has an output for each.


@dataclasses.dataclass(frozen=True)
class Actions:
    """An action space as plain data. Each of its numbers lies from `low` to `high`, inclusive."""

    discrete: bool
    shape: tuple[int, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    dtype: str

    @classmethod
    def of(cls, space: spaces.Space) -> Self:
        """Or a `UserError` that says why the space cannot be used."""
        low: Any
        if isinstance(space, spaces.Discrete):
            low, high = space.start, space.start + space.n - 1
        elif isinstance(space, spaces.MultiDiscrete):
            low, high = space.start, space.start + space.nvec - 1
        elif isinstance(space, spaces.MultiBinary):
            low, high = np.zeros(space.shape, int), np.ones(space.shape, int)
        elif isinstance(space, spaces.Box) and space.low.dtype.kind == "f" and space.is_bounded():
            low, high = space.low, space.high
        else:
            raise UserError(
                "Actions must be Discrete, MultiDiscrete, MultiBinary, or a Box of floats with "
                f"finite bounds, not {space}."
            )
        lows, highs = (tuple(np.ravel(x).tolist()) for x in (low, high))
        discrete = not isinstance(space, spaces.Box)
        actions = cls(discrete, np.shape(low), lows, highs, str(space.dtype))
        if actions.discrete and actions.shape and actions.count > MOST_COMBINATIONS:
            raise UserError(
                f"The actions {space} have {actions.count:,} combinations, and an agent can choose "
                f"among {MOST_COMBINATIONS:,} at most. Wrap the environment to offer fewer."
            )
        return actions

    @classmethod
    def plain(cls, discrete: bool, count: int) -> Self:
        """The space whose actions are the agent's own."""
        return cls.of(spaces.Discrete(count) if discrete else spaces.Box(-1, 1, (count,)))

    @property
    def count(self) -> int:
        """How many there are if they are discrete, and otherwise their dimension."""
        return math.prod(self._sizes) if self.discrete else len(self.low)

    @property
    def space(self) -> spaces.Space:
        low, high = self.bounds
        if not self.discrete:
            return spaces.Box(low, high, dtype=low.dtype.type)
        if self.shape:
            return spaces.MultiDiscrete(high - low + 1, low.dtype.type, start=low)
        return spaces.Discrete(self.count, start=int(low))

    @functools.cached_property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = (np.array(x, self.dtype).reshape(self.shape) for x in (self.low, self.high))
        return low, high

    @functools.cached_property
    def table(self) -> np.ndarray:
        """[count, *shape]: the environment's action for each of a discrete agent's."""
        offsets = np.indices(self._sizes).reshape(len(self.low), -1).T
        return (offsets + self.low).reshape(-1, *self.shape).astype(self.dtype)

    @functools.cached_property
    def line(self) -> tuple[np.ndarray, np.ndarray]:
        """(scale, offset): a continuous action is offset + scale · the agent's."""
        low, high = self.bounds
        return (high - low) / 2, (high + low) / 2

    def own(self, action: np.ndarray) -> Any:
        """The environment's action for one of the agent's."""
        if self.discrete:
            return self.table[int(action)].copy() if self.shape else int(self.table[int(action)])
        scale, offset = self.line
        return np.clip(offset + scale * np.reshape(action, self.shape), *self.bounds)

    def of_agent(self, own: np.ndarray) -> np.ndarray:
        """The agent's action for each of the environment's, which are [steps, *shape]."""
        flat = np.reshape(own, (len(own), len(self.low)))
        if self.discrete:
            return np.ravel_multi_index(tuple((flat - self.low).astype(int).T), self._sizes)
        scale, offset = map(np.ravel, self.line)
        return ((flat - offset) / np.where(scale, scale, 1)).astype(np.float32)

    @property
    def _sizes(self) -> tuple[int, ...]:
        return tuple(int(high - low) + 1 for low, high in zip(self.low, self.high, strict=True))
