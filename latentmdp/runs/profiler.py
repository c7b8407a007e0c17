"""Records a stretch of a run with TensorFlow's profiler."""

import logging
from pathlib import Path

import tensorflow as tf

_UPDATES = 10

log = logging.getLogger(__name__)


class Profiler:
    """Starts after the first update, which traces and compiles, and covers the next few."""

    def __init__(self, folder: Path | None, updates: int) -> None:
        """Without a folder it does nothing."""
        self._folder, self._first = folder, updates
        self._started: int | None = None

    def advance(self, updates: int) -> None:
        """Called between ticks, with the run's count of updates."""
        if self._started is not None:
            if updates >= self._started + _UPDATES:
                self.close()
        elif self._folder and updates > self._first:
            tf.profiler.experimental.start(str(self._folder / "profile"))
            self._started = updates

    def close(self) -> None:
        if self._folder and self._started is not None:
            tf.profiler.experimental.stop()
            log.info("Wrote a profile to %s", self._folder / "profile")
        self._folder = self._started = None
