"""Starts each update on a thread, while the agent is still taking the steps that come before it."""

import contextlib
import contextvars
import functools
from collections.abc import Callable
from concurrent import futures
from typing import Any

import numpy as np
import tensorflow as tf

from latentmdp.agents.base import Scalars
from latentmdp.agents.compiled import CompiledAgent
from latentmdp.networks import modes, parts
from latentmdp.spec import Window

# Does as much of an update as changes nothing, and returns a call that does the rest.
Prepare = Callable[[Window, int, int], Callable[[], Scalars]]


class Halves:
    """An agent's update, compiled as two functions: its gradients, and then their steps."""

    def __init__(self, compiled: CompiledAgent) -> None:
        self._compiled = compiled
        self._first, self._second = map(compiled.compile, (self._gradients, self._steps))
        # Layers such as BatchNormalization change their own state while they compute a loss.
        self._stateful = not all(
            x.trainable for x in parts.named_variables(compiled.parts).values()
        )

    def prepare(self, window: Window, count: int, frames: int) -> Callable[[], Scalars]:
        """A `Prepare`."""
        if self._stateful:
            return functools.partial(self._compiled.update, window, count, frames)
        key, seen = self._compiled.key("update", count), np.array(frames, np.float32)
        gradients, scalars = self._first(window, key, seen)

        def finish() -> Scalars:
            self._second(gradients, np.array(key[1]), seen)
            return scalars

        return finish

    def _gradients(self, window: Window, key: tf.Tensor, frames: tf.Tensor) -> tuple[Any, Scalars]:
        agent, optimizers = self._compiled.agent, self._compiled.optimizers
        batch = self._compiled.batch(window, key, frames, training=True)
        return modes.run(lambda: agent.gradients(batch, optimizers), training=True), batch.recorded

    def _steps(self, gradients: Any, count: tf.Tensor, frames: tf.Tensor) -> None:
        self._compiled.optimizers.apply(gradients, frames)
        self._compiled.agent.move_targets(count)


class Overlap(contextlib.AbstractContextManager):
    """Weights change only in `update`, on the caller's thread, so timing never changes a run.

    A loss may depend on the frame count, which is not yet known when its work begins. The guess
    is that updates keep their spacing, and work that began on a wrong guess is done again.
    """

    def __init__(self, prepare: Prepare) -> None:
        self._prepare = prepare
        self._thread = futures.ThreadPoolExecutor(1, "overlap")
        self._begun: dict[tuple[int, int], futures.Future[Callable[[], Scalars]]] = {}
        self._last_frames = 0

    def begin(self, window: Window, count: int, frames: int) -> None:
        """Starts update `count`, unless it has started. `frames` is the count now."""
        if not self._begun:
            guess, self._last_frames = 2 * frames - self._last_frames, frames
            context = contextvars.copy_context()  # It says whose gin bindings are in force.
            work = self._thread.submit(context.run, self._prepare, window, count, guess)
            self._begun[count, guess] = work

    def update(self, window: Window, count: int, frames: int) -> Scalars:
        """As `CompiledAgent.update`."""
        prepared = {key: work.result() for key, work in self._begun.items()}
        self._begun = {}
        finish = prepared.get((count, frames)) or self._prepare(window, count, frames)
        return finish()

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown()
