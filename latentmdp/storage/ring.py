"""A ring of ticks. Each tick adds one row to each environment's stream."""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import ArrayLike

Rows = dict[str, np.ndarray]


class Ring:
    """Named columns [ticks, streams, ...], indexed by absolute tick. The oldest is overwritten."""

    def __init__(self, size: int, example: Mapping[str, np.ndarray]) -> None:
        """`example` is one tick: [streams, ...] for each column."""
        self.size = size
        self.stop = 0  # The next tick to be written.
        self._example, self._streams = example, len(next(iter(example.values())))
        self.tick_bytes = sum(value.nbytes for value in example.values())
        self._columns: Rows = {}

    def allocate(self, most_ticks: int) -> None:
        """Reserves room, but for no more than the `most_ticks` that will ever have been added."""
        rows = min(self.size, most_ticks)
        self._columns = {
            name: np.zeros((rows, *value.shape), value.dtype)
            for name, value in self._example.items()
        }

    def __contains__(self, name: str) -> bool:
        return name in self._example

    @property
    def start(self) -> int:
        """The oldest tick that is still held."""
        return max(0, self.stop - self.size)

    def add(self, tick: Mapping[str, ArrayLike]) -> None:
        for name, column in self._columns.items():
            column[self.stop % self.size] = tick[name]
        self.stop += 1

    def column(self, name: str) -> np.ndarray:
        """The whole array, in which a tick's row is the tick modulo `size`."""
        return self._columns[name]

    def rows(self, ticks: np.ndarray | int, streams: np.ndarray | int) -> np.ndarray:
        """The numbers of these rows, counted along each tick's streams in turn."""
        return np.asarray(ticks % self.size * self._streams + streams)

    def take(self, name: str, rows: np.ndarray, views: int | None = None) -> np.ndarray:
        """A copy of some `rows` of a column, or of their first `views` only."""
        column = self._columns[name]
        flat = column.reshape(len(column) * self._streams, *column.shape[2:])
        if views is None or views == flat.shape[1]:
            return flat.take(rows, 0)
        return flat[rows, :views]

    def read(self, name: str, ticks: np.ndarray, streams: np.ndarray) -> np.ndarray:
        """As `take`, by tick and stream."""
        return self.take(name, self.rows(ticks, streams))

    def spans(self, since: int, max_bytes: int) -> Iterator[tuple[int, int, Rows]]:
        """(start, stop, rows) for the held ticks from `since` on, in pieces, without copying."""
        start = max(since, self.start)
        while start < self.stop:
            at = start % self.size
            count = min(self.stop - start, self.size - at, max(1, max_bytes // self.tick_bytes))
            yield start, start + count, {n: c[at : at + count] for n, c in self._columns.items()}
            start += count

    def restore(self, start: int, rows: Mapping[str, np.ndarray]) -> None:
        """Writes back one of `spans`' pieces. They must come oldest first."""
        self.stop = start + len(next(iter(rows.values())))
        for name, column in self._columns.items():
            # Runs of version 0.2 stored no pose, unless they rendered their contexts afresh.
            column[np.arange(start, self.stop) % self.size] = rows.get(name, np.nan)
