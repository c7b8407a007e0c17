"""Averages what happens between two logged lines."""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf


class Tally:
    """Running means by name. Those of the updates add up on the device, until they are read.

    Attributes:
        finite: On the device, whether every update's scalars have been finite. The sums stop at
            the first update that had others, so they show which term went wrong first.
    """

    def __init__(self) -> None:
        self.finite = tf.Variable(True)
        self._sums: dict[str, np.ndarray] = {}  # Each is a sum and a count.
        self._names: Sequence[str] = ()
        self._on_device: tf.Variable | None = None

    def add(self, scalars: Mapping[str, float]) -> None:
        for name, value in scalars.items():
            self._sums[name] = self._sums.get(name, 0.0) + np.array([value, 1.0])

    def add_traced(self, names: Sequence[str], rows: tf.Tensor) -> None:
        """Inside a compiled function, adds the scalars [updates, names] of some updates."""
        if self._on_device is None:
            with tf.init_scope():
                start = [self._sums.pop(name, np.zeros(2)) for name in names]
                self._names, self._on_device = names, tf.Variable(np.reshape(start, [-1, 2]))
        bad = tf.cast(~tf.reduce_all(tf.math.is_finite(rows), 1), tf.float32)
        counted = self.finite & (tf.cumsum(bad, exclusive=True) == 0)
        pairs = tf.cast(tf.stack([rows, tf.ones_like(rows)], -1), tf.float64)
        self._on_device.assign_add(tf.reduce_sum(tf.where(counted[:, None, None], pairs, 0), 0))
        self.finite.assign(self.finite & (tf.reduce_sum(bad) == 0))

    def state(self) -> dict[str, np.ndarray]:
        """The sums and counts. Checkpoints hold them, so that a kill does not change a line."""
        if self._on_device is None:
            return dict(self._sums)
        pairs = zip(self._names, self._on_device.numpy(), strict=True)
        return self._sums | {name: pair for name, pair in pairs if pair[1]}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """It must come before the first update."""
        self._sums = {name: np.array(value) for name, value in state.items()}

    def means(self) -> dict[str, float]:
        return {name: float(total / count) for name, (total, count) in self.state().items()}

    def clear(self) -> None:
        self._sums = {}
        if self._on_device is not None:
            self._on_device.assign(np.zeros(self._on_device.shape))
