"""Ways in which an update changes weights: Adam, target networks, and steps on a period."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf


class Adam:
    """Adam over a fixed list of weights, on TensorFlow's fused kernel.

    Keras's optimiser spends a dozen small operations on each weight, and names its moments by
    position. Here a weight costs one operation, and its moments are saved under its own name.
    """

    def __init__(
        self,
        weights: Sequence[keras.Variable],
        learning_rate: float,
        beta_1: float = 0.9,
        epsilon: float = 1e-8,
    ) -> None:
        self.weights = list(weights)
        self._learning_rate, self._beta_1, self._epsilon = learning_rate, beta_1, epsilon
        self._steps = tf.Variable(0, dtype=tf.int64)
        self._moments = [
            (tf.Variable(tf.zeros(weight.shape)), tf.Variable(tf.zeros(weight.shape)))
            for weight in self.weights
        ]

    def minimize(self, tape: tf.GradientTape, loss: tf.Tensor, scale: Any = 1.0) -> None:
        """One step down `loss`, at `scale` times the learning rate."""
        self.apply(tape.gradient(loss, self.weights), scale)

    def apply(self, gradients: Sequence[tf.Tensor | None], scale: Any = 1.0) -> None:
        """One step down `gradients`. A weight whose gradient is None stays as it is."""
        steps = tf.cast(self._steps.assign_add(1), tf.float32)
        beta_2 = 0.999
        settings = {
            "beta1_power": self._beta_1**steps,
            "beta2_power": beta_2**steps,
            "lr": self._learning_rate * scale,
            "beta1": self._beta_1,
            "beta2": beta_2,
            "epsilon": self._epsilon,
        }
        for weight, (m, v), gradient in zip(self.weights, self._moments, gradients, strict=True):
            if gradient is not None:
                tf.raw_ops.ResourceApplyAdam(
                    var=weight.value.handle, m=m.handle, v=v.handle, grad=gradient, **settings
                )

    def slots(self, names: Mapping[int, str]) -> dict[str, tf.Variable]:
        """The optimiser's own state, given each weight's name by its `id`."""
        slots = {"steps": self._steps}
        for weight, (m, v) in zip(self.weights, self._moments, strict=True):
            slots |= {f"{names[id(weight)]}/m": m, f"{names[id(weight)]}/v": v}
        return slots


def follow(target: keras.layers.Layer, online: keras.layers.Layer, tau: float = 1.0) -> None:
    """Moves a target network the share `tau` of the way to its online twin."""
    for slow, fast in zip(target.variables, online.variables, strict=True):
        slow.assign(fast if tau == 1 else slow + tau * (fast - slow))


def every(period: int, count: tf.Tensor, action: Callable[[], Any], otherwise: Any = None) -> Any:
    """Runs `action` on the last update of each `period`, inside a compiled function."""
    if period == 1:
        return action()
    return tf.cond((count + 1) % period == 0, action, lambda: otherwise)
