"""Gives each update its batch, sampling ahead in a thread where that is asked for."""

from collections.abc import Callable, Mapping
from concurrent import futures

import numpy as np

from latentmdp.spec import Window


class Prefetcher:
    """A batch sees the replay of the tick that asked for it, so timing never changes a run.

    Args:
        sample: Draws the batch for an update's number.
        ahead: How many batches to keep ready beyond the one in use.
        state: A checkpoint's `state()`.
    """

    def __init__(
        self, sample: Callable[[int], Window], ahead: int, state: Mapping[str, np.ndarray]
    ) -> None:
        self._sample, self._ahead = sample, ahead
        self._thread = futures.ThreadPoolExecutor(1, "prefetch")
        self._pending: dict[int, futures.Future[Window]] = {}
        fields: dict[int, dict[str, np.ndarray]] = {}
        for name, array in state.items():
            update, field = name.split("/")
            fields.setdefault(int(update), {})[field] = array
        self._ready = {update: Window(**fields[update]) for update in sorted(fields)}

    def take(self, update: int) -> Window:
        """The batch for this update. Updates must come in order."""
        if update in self._pending:
            window = self._pending.pop(update).result()
        else:
            window = self._ready.pop(update) if update in self._ready else self._sample(update)
        for later in range(update + 1, update + 1 + self._ahead):
            if later not in self._ready and later not in self._pending:
                self._pending[later] = self._thread.submit(self._sample, later)
        return window

    def peek(self, update: int) -> Window | None:
        """The batch for this update, if it was drawn ahead and has settled."""
        return self._ready.get(update)

    def settle(self) -> None:
        """Waits for the thread. Call it before the replay changes."""
        self._ready |= {update: future.result() for update, future in self._pending.items()}
        self._pending = {}

    def state(self) -> dict[str, np.ndarray]:
        """The waiting batches themselves, since the replay that they saw has moved on."""
        return {
            f"{update}/{field}": array
            for update, window in self._ready.items()
            for field, array in window._asdict().items()
            if field != "weight"  # No source that weights its rows samples ahead.
        }

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
