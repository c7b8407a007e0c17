"""Gives each call of the device its batches, drawing them a tick ahead where that pays."""

from collections.abc import Callable

import numpy as np

from latentmdp import seeds
from latentmdp.data.sampling import in_batches
from latentmdp.data.source import Source
from latentmdp.runs.settings import Settings
from latentmdp.spec import Needs, Window


class Batches:
    """A batch is the same whether or not it was drawn ahead, so a checkpoint need not hold any.

    Args:
        source: It must be open.
        settings: The run's.
        needs: What each window must hold.
        count: The batches in one call.
        ahead: Whether to draw ahead, if the source can. Batches then lack the newest tick.
    """

    def __init__(
        self, source: Source, settings: Settings, needs: Needs, count: int, ahead: bool
    ) -> None:
        self._source, self._settings, self._needs, self.count = source, settings, needs, count
        if ahead and source.prefetches:
            source.lag()
        self._ahead = ahead and source.prefetches
        self._ready: dict[int, Window] = {}

    def take(self, update: int) -> Window:
        """The batches of this update and the next ones, along a first axis."""
        return self._ready.pop(update, None) or self._draw(self._source.sample, update)

    def draw_ahead(self, update: int | None) -> None:
        """Call it in each tick, with the update that the next tick is likely to begin with."""
        self._ready = {}
        if self._ahead and update is not None:
            self._ready[update] = self._draw(self._source.sample_ahead, update)

    def _draw(
        self, sample: Callable[[np.random.Generator, int, Needs], Window], update: int
    ) -> Window:
        rng, needs = seeds.generator(self._settings.seed, "sample", update), self._needs
        size, at_once = self._settings.batch_size, self._source.prefetches
        return in_batches(lambda rows: sample(rng, rows, needs), self.count, size, needs, at_once)
