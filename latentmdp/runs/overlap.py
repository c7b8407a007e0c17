"""Starts each update on a thread, while the agent is still taking the steps that come before it."""

import contextlib
import contextvars
from collections.abc import Callable
from concurrent import futures

from latentmdp.agents.base import Agent, Scalars
from latentmdp.spec import Window


class Overlap(contextlib.AbstractContextManager):
    """Weights change only in `update`, on the caller's thread, so timing never changes a run.

    A loss may depend on the frame count, which is not yet known when its work begins. The guess
    is that updates keep their spacing, and work that began on a wrong guess is done again.
    """

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._thread = futures.ThreadPoolExecutor(1, "overlap")
        self._begun: dict[tuple[int, int], futures.Future[Callable[[], Scalars]]] = {}
        self._last_frames = 0

    def begin(self, window: Window, count: int, frames: int) -> None:
        """Starts update `count`, unless it has started. `frames` is the count now."""
        if not self._begun:
            guess, self._last_frames = 2 * frames - self._last_frames, frames
            context = contextvars.copy_context()  # It says whose gin bindings are in force.
            work = self._thread.submit(context.run, self._agent.prepare, window, count, guess)
            self._begun[count, guess] = work

    def update(self, window: Window, count: int, frames: int) -> Scalars:
        """As `Agent.update`."""
        prepared = {key: work.result() for key, work in self._begun.items()}
        self._begun = {}
        finish = prepared.get((count, frames)) or self._agent.prepare(window, count, frames)
        return finish()

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown()
