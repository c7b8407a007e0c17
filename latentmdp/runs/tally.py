"""Averages what happens between two logged lines."""

import collections
import contextlib
import time
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np


class Tally:
    """Running means by name. They are saved in checkpoints, so a kill does not change a line."""

    def __init__(self, state: Mapping[str, np.ndarray]) -> None:
        self._sums = {name: np.array(value) for name, value in state.items()}

    def add(self, scalars: Mapping[str, float]) -> None:
        for name, value in scalars.items():
            self._sums[name] = self._sums.get(name, 0.0) + np.array([value, 1.0])

    def state(self) -> dict[str, Any]:
        return dict(self._sums)

    def take(self) -> dict[str, float]:
        """The means since the last call."""
        sums, self._sums = self._sums, {}
        return {name: float(total / count) for name, (total, count) in sums.items()}


class Stopwatch:
    """Splits the time between two logged lines by what the learner was doing."""

    def __init__(self, frames: int) -> None:
        self._since, self._frames = time.perf_counter(), frames
        self._seconds: dict[str, float] = collections.defaultdict(float)

    @contextlib.contextmanager
    def __call__(self, activity: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._seconds[activity] += time.perf_counter() - start

    def take(self, frames: int) -> dict[str, float]:
        now = time.perf_counter()
        scalars = {f"perf/{name}_seconds": value for name, value in self._seconds.items()}
        scalars["perf/seconds"] = now - self._since
        scalars["perf/frames_per_second"] = (frames - self._frames) / (now - self._since)
        self._since, self._frames = now, frames
        self._seconds.clear()
        return scalars
