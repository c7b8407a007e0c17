"""The interface between an agent and its objectives."""

from collections.abc import Iterator
from typing import NamedTuple

import keras
import tensorflow as tf

from latentmdp.objectives.batch import Batch
from latentmdp.spec import Needs, Spec


class Loss(NamedTuple):
    """One term. The mean of `value` is logged, and `weight` times that mean is minimised."""

    value: tf.Tensor
    weight: float | tf.Tensor = 1.0


class Objective:
    """A set of loss terms on an encoded batch.

    Keras layers and other objectives held in attributes are trained and saved with the agent.
    """

    needs = Needs()

    def build(self, spec: Spec) -> None:
        """Called once before the first batch. Raise `UserError` here to refuse the experiment."""

    def losses(self, batch: Batch) -> dict[str, Loss]:
        """The terms by name. Each is logged as `loss/<name>`."""
        raise NotImplementedError

    def diagnostics(self, batch: Batch) -> dict[str, tf.Tensor]:
        """Scalars that are computed only when a line is logged."""
        return {}

    def layers(self) -> Iterator[tuple[str, keras.layers.Layer]]:
        """The layers that it trains, with the names that they have in a checkpoint."""
        for attribute, value in vars(self).items():
            is_list = isinstance(value, list | tuple)
            for index, item in enumerate(value if is_list else [value]):
                name = f"{attribute}{index}" if is_list else attribute
                if isinstance(item, keras.layers.Layer):
                    yield name, item
                elif isinstance(item, Objective):
                    yield from ((f"{name}/{inner}", layer) for inner, layer in item.layers())
