"""What the loop asks of whatever scores a run."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from latentmdp.agents.compiled import CompiledAgent
from latentmdp.data.rollout import Episode


class Scores(NamedTuple):
    """Scalars under their logged names, and optionally a video and the episodes that it shows."""

    scalars: dict[str, float]
    video: list[np.ndarray] | None = None
    captions: Sequence[Sequence[str]] = ()
    episodes: Sequence[Episode] = ()


class Evaluator:
    """Scores an agent without changing what it learns. This base class has nothing to score.

    Attributes:
        runs_at_start: Whether the untrained agent is scored too.
    """

    runs_at_start = False

    @property
    def has_scores(self) -> bool:
        return type(self) is not Evaluator

    def check(self) -> None:
        """Refuses now what would fail at the first evaluation."""

    def run(
        self, agent: CompiledAgent, frames: int, episodes: int, cancelled: Callable[[], bool]
    ) -> Scores | None:
        """The scores over `episodes` episodes, or None if there are none. `frames` seeds it."""
        return None

    def close(self) -> None:
        """Ends its workers."""
