"""Works out what the actions mean in files that declare no spaces."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from latentmdp.data.datasets import reader
from latentmdp.envs.actions import Actions
from latentmdp.errors import UserError

_BOUNDS = (
    "Give the lowest and the highest that its actions could be, as in Dataset.action_bounds = "
    "(-1, 1), which is Dreamer's and DrQ-v2's scale"
)


class Conventions(NamedTuple):
    """What `Dataset.action_row` and `Dataset.action_bounds` say."""

    row: str | None
    bounds: tuple[float | Sequence[float], float | Sequence[float]] | None


class FlatActions:
    """Turns a dataset's `action` arrays into the agent's actions.

    Args:
        arrays: That array of each file in turn. Often only the first is read.
        env: The actions of the run's environment, if it has one.
        told: The conventions that are known.

    Attributes:
        stored: The space that they lie in.
    """

    def __init__(self, arrays: Iterator[np.ndarray], env: Actions | None, told: Conventions):
        action, self._told = next(arrays), told
        width, discrete = int(np.prod(action.shape[1:])), bool(env and env.discrete)
        flat = action[1:].reshape(-1, width)
        self._one_hot = False
        if env and discrete and width == len(env.low) and env.low != (0,):
            self.stored = env
        elif action.dtype.kind in "iu" and width == 1:
            most = max(int(x.max(initial=0)) for x in (action, *arrays))
            self.stored = Actions.plain(True, max(most + 1, env.count if env and discrete else 0))
        elif width > 1 and _is_one_hot(flat, 0) and (discrete if env else flat.any()):
            self.stored, self._one_hot = Actions.plain(True, width), True
        else:
            self.stored = _continuous(width, env, told)

    def read(self, action: np.ndarray, from_start: bool) -> np.ndarray:
        """An episode's. It may have lost its start, as the oldest in a replay has."""
        first = np.nan_to_num(action[0]).ravel()[self._one_hot :]  # Action 0 is a usual filler.
        if not self._told.row and from_start and first.any():
            raise UserError(
                "an episode's first row has an action, though none led there. Set "
                "Dataset.action_row = 'before' if each row has the action taken before its "
                "observation, or 'after' if it has the one taken after it. Either way, a row must "
                "have the reward that came with its observation."
            )
        own = action[:-1] if self._told.row == "after" else action[1:]
        if self._one_hot:
            if own.shape[1:] != (self.stored.count,) or not _is_one_hot(own, 1):
                raise UserError(f"its actions are not all one-hot rows of {self.stored.count}.")
            own = own.argmax(-1)
        agents = reader.agents_actions(self.stored, own)
        if not (self.stored.discrete or self._told.bounds) and np.abs(agents).max() > 1.001:
            raise UserError(f"it has actions from {own.min():g} to {own.max():g}. {_BOUNDS}.")
        return agents


def _is_one_hot(flat: np.ndarray, least: int) -> bool:
    return bool(np.isin(flat, (0, 1)).all() and np.isin(flat.sum(1), (least, 1)).all())


def _continuous(width: int, env: Actions | None, told: Conventions) -> Actions:
    plain = Actions.plain(False, width)
    if not told.bounds:
        fits = env and not env.discrete and env.count == width
        if env and fits and (env.low, env.high) != (plain.low, plain.high):
            raise UserError(
                f"it does not say on what scale its actions are. {_BOUNDS}, or "
                f"{(list(env.low), list(env.high))}, which is the environment's."
            )
        return plain
    low, high = (np.float32(x) for x in told.bounds)  # type: ignore[arg-type]
    if {np.size(low), np.size(high)} - {1, width} or np.any(low >= high):
        raise UserError(
            f"Dataset.action_bounds must be (low, high), each one number or a list of {width}."
        )
    return Actions.of(spaces.Box(np.resize(low, width), np.resize(high, width)))
