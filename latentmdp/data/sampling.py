"""Samples windows from a ring.

A row holds an observation (`pixels`, `context`), the `action` and `reward` that led to it, its
`episode` in its stream and its `step` in that episode, and whether it is the `last` or `terminal`.
An episode of n transitions takes n + 1 rows, so its final observation is its own.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from latentmdp.data import frame_stack
from latentmdp.spec import Needs, Spec, Window
from latentmdp.storage.ring import Ring

# Rows that are drawn from one block of episodes when partners must share their contexts.
_GROUP = 4
PixelReader = Callable[[np.ndarray, int], np.ndarray]


class Draw(NamedTuple):
    """Where a batch's rows come from, each [batch]."""

    tick: np.ndarray
    stream: np.ndarray
    group: np.ndarray  # Each row's partner is in its own group.


class Sampler:
    """Draws transitions, and reads the frames around them.

    Args:
        ring: It may still be filling.
        spec: The experiment's shapes.
        streams: How many the ring has.
        episodes_per_block: Consecutive episodes that share their contexts.
        within: The first tick to draw from and the one after the last, in a ring that is whole.
        recency: A tick's chance grows as this power of its distance from the oldest. 0 is uniform.

    Attributes:
        read_pixels: Maps (the ring's rows, views) to a window's `pixels`.
        lag: How many of the newest ticks are left out. With 1, a batch can be drawn a tick ahead.
    """

    def __init__(
        self,
        ring: Ring,
        spec: Spec,
        streams: int,
        episodes_per_block: int = 1,
        within: tuple[int, int] | None = None,
        recency: int = 0,
    ) -> None:
        self._ring, self._spec, self._within, self._recency = ring, spec, within, recency
        self._streams, self._episodes_per_block = streams, episodes_per_block
        self.read_pixels: PixelReader = functools.partial(ring.take, "pixels")
        self.lag = 0

    def ready(self, needs: Needs) -> bool:
        """Whether there is a window to draw. Of any two rows, one starts a transition."""
        low, high = self.bounds(needs)
        return high - low >= 2

    def sample(self, rng: np.random.Generator, size: int, needs: Needs) -> Window:
        return self.read(self.draw(rng, size, needs), needs)

    def draw(self, rng: np.random.Generator, size: int, needs: Needs, ahead: int = 0) -> Draw:
        """With `ahead`, it draws what it will once that many more ticks have been added."""
        low, high = (np.full(size, bound) for bound in self.bounds(needs, ahead))
        stream = np.zeros(size, int)
        tick = self._draw_starts(rng, low, high, stream, anywhere=True)
        if not needs.shared_contexts:
            return Draw(tick, stream, np.zeros(size, int))
        # Each group takes the block of a row that was drawn so, and draws its rows uniformly from
        # that block. Every block is therefore as likely as it was.
        group = np.minimum(np.arange(size) // _GROUP, max(size // _GROUP - 1, 0))
        first = slice(group[-1] + 1)
        block = self._block(tick[first], stream[first])
        edges = self._first_tick_of(np.stack([block, block + 1]), stream[first], low[0], high[0])
        (low, high), stream = edges[:, group], stream[group]
        return Draw(self._draw_starts(rng, low, high, stream, anywhere=False), stream, group)

    def read(self, draw: Draw, needs: Needs) -> Window:
        ring, (ticks, length) = self._ring, self.frame_ticks(draw, needs)
        frames = ring.rows(ticks, draw.stream[:, None])
        following = frames[:, self._spec.frame_stack :]
        action = ring.take("action", following)
        if self._spec.discrete:
            action = np.eye(self._spec.actions, dtype=np.float32).take(action, 0)
        return Window(
            pixels=self.read_pixels(frames, needs.views),
            context=frame_stack.contexts(ring.take("context", frames, needs.views), self._spec),
            action=action,
            reward=ring.take("reward", following) * (np.arange(needs.steps) < length[:, None]),
            length=length.astype(np.int32),
            terminal=ring.take("terminal", frames[:, -1]),
            partner=partners(draw.group),
        )

    def frame_ticks(self, draw: Draw, needs: Needs) -> tuple[np.ndarray, np.ndarray]:
        """The tick of each frame of each window, kept inside its episode, and its length."""
        tick, stream = draw.tick[:, None], draw.stream[:, None]
        ahead = self._ring.rows(tick + np.arange(1, needs.steps + 1), stream)
        ends = self._ring.take("last", ahead) | self._ring.take("terminal", ahead)
        ends[:, -1] = True
        length = ends.argmax(1) + 1
        offsets = np.arange(1 - self._spec.frame_stack, needs.steps + 1)
        elapsed = self._ring.read("step", tick, stream)
        return tick + np.minimum(np.maximum(offsets, -elapsed), length[:, None]), length

    def bounds(self, needs: Needs, ahead: int = 0) -> tuple[int, int]:
        """The ticks whose windows touch neither overwritten nor unwritten rows."""
        if self._within:
            return self._within
        stop = self._ring.stop + ahead
        start = max(0, stop - self._ring.size)
        return (start + self._spec.frame_stack - 1 if start else 0), stop - self.lag - needs.steps

    def newest_stacks(self) -> np.ndarray:
        """Each stream's current state, as `read_pixels` gives its first view."""
        tick, streams = np.array(self._ring.stop - 1), np.arange(self._streams)[:, None]
        elapsed = self._ring.read("step", tick, streams)
        ticks = tick + np.maximum(np.arange(1 - self._spec.frame_stack, 1), -elapsed)
        return self.read_pixels(self._ring.rows(ticks, streams), 1)[:, :, 0]

    def _draw_starts(
        self,
        rng: np.random.Generator,
        low: np.ndarray,
        high: np.ndarray,
        stream: np.ndarray,
        anywhere: bool,
    ) -> np.ndarray:
        """Ticks that start a transition. `anywhere` fills in `stream` and favours recent ones."""
        tick, pending = np.zeros_like(low), np.arange(len(low))
        tries = 1 + anywhere * self._recency
        while len(pending):
            tick[pending] = rng.integers(low[pending], high[pending], (tries, len(pending))).max(0)
            if anywhere:
                stream[pending] = rng.integers(self._streams, size=len(pending))
            pending = pending[self._ring.read("last", tick[pending], stream[pending])]
        return tick

    def _block(self, tick: np.ndarray, stream: np.ndarray) -> np.ndarray:
        return self._ring.read("episode", tick, stream) // self._episodes_per_block

    def _first_tick_of(
        self, block: np.ndarray, stream: np.ndarray, low: np.ndarray, high: np.ndarray
    ) -> np.ndarray:
        """Bisects for the first tick in [low, high] whose block is at least `block`."""
        low, high = np.full_like(block, low), np.full_like(block, high)
        while (searching := low < high).any():
            middle = (low + high) // 2
            before = searching & (self._block(middle, stream) < block)
            low, high = np.where(before, middle + 1, low), np.where(before, high, middle)
        return low


def partners(group: np.ndarray) -> np.ndarray:
    """Pairs each row with the next in its group, cyclically, so never with itself.

    Rows are drawn independently, so this is as good as a random permutation.
    """
    following = np.arange(1, len(group) + 1)
    wraps = following == np.searchsorted(group, group, "right")
    return np.where(wraps, np.searchsorted(group, group), following).astype(np.int32)


def in_batches(
    sample: Callable[[int], Window], count: int, size: int, needs: Needs, at_once: bool
) -> Window:
    """`count` batches along a new first axis. If `at_once`, one `sample(rows)` may draw all."""
    straddles = needs.shared_contexts and size % _GROUP  # A group would span two batches.
    if count > 1 and (straddles or not at_once):
        return Window(*map(np.stack, zip(*(sample(size) for _ in range(count)), strict=True)))
    window = sample(count * size)
    window = window._replace(partner=window.partner % size)
    return Window(*(x.reshape(count, len(x) // count, *x.shape[1:]) for x in window))
