"""The progress bar."""

import sys
from collections.abc import Mapping

import tqdm

_WARM_UP = "Warming up: {n_fmt}{unit} [{elapsed}, {rate_fmt}{postfix}]"


class Progress:
    """It estimates the time left only once learning has begun, and only from the time since."""

    def __init__(self, frames: int, length: int, unit: str) -> None:
        self._length, self._unit, self._learning = length, unit, False
        self._bar = self._open(frames)

    def show(self, frames: int, learning: bool) -> None:
        """`learning` is whether this process has made an update, and so has compiled it."""
        if learning and not self._learning:
            self._learning = True
            self._bar.close()
            self._bar = self._open(frames)
        self._bar.update(min(frames, self._length) - self._bar.n)

    def note(self, scores: Mapping[str, float]) -> None:
        self._bar.set_postfix(scores, refresh=False)

    def close(self) -> None:
        self._bar.close()

    def _open(self, frames: int) -> tqdm.tqdm:
        return tqdm.tqdm(
            total=self._length,
            initial=min(frames, self._length),
            unit=f" {self._unit}",
            unit_scale=True,
            smoothing=0.01,
            mininterval=0.5 if sys.stderr.isatty() else 60,
            maxinterval=120,
            leave=self._learning,
            bar_format=None if self._learning else _WARM_UP,
        )
