"""What the loop asks of a source of training data."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from latentmdp.replay.ring import Ring
from latentmdp.runs.checkpoints import Checkpoint
from latentmdp.spec import Needs, Window


class Evaluation(NamedTuple):
    """Scalars under their logged names, and optionally a video's frames."""

    scalars: dict[str, float]
    video: list[np.ndarray] | None = None


class Experience(Protocol):
    """Advances in ticks. Updates run between a tick's start and its finish, on older data."""

    evaluates_at_start: bool

    @property
    def ring(self) -> Ring | None:
        """The replay that checkpoints must hold, if there is one."""

    @property
    def frames(self) -> int: ...

    @property
    def updates_due(self) -> int:
        """How many updates the run should have made by the end of this tick."""

    def memory_bytes(self) -> int:
        """What the stored data will take by the run's end."""

    def open(self, checkpoint: Checkpoint | None) -> None:
        """Starts afresh, or from a checkpoint whose 'experience' group is a `state()`."""

    def start_tick(self) -> None: ...

    def finish_tick(self) -> list[float]:
        """Returns the scores of the episodes that ended."""

    def sample(self, rng: np.random.Generator, size: int, needs: Needs) -> Window: ...

    def probe(self, rng: np.random.Generator) -> dict[str, float]:
        """How well the latent tells what the source knows of its states, by logged name."""

    def evaluate(self, frames: int, cancelled: Callable[[], bool]) -> Evaluation | None:
        """None if it was cancelled. `frames` seeds it. It does not change what is learned."""

    def state(self) -> dict[str, Any]:
        """Arrays for a checkpoint, between ticks."""

    def close(self) -> None: ...
