"""Times the parts of the loop."""

import collections
import contextlib
import time
from collections.abc import Iterator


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
