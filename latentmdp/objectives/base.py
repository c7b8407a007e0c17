"""The interface between an agent and its objectives."""

from collections.abc import Iterator
from typing import NamedTuple

import tensorflow as tf

from latentmdp.models import WorldModel
from latentmdp.networks import parts
from latentmdp.objectives.batch import Batch
from latentmdp.spec import Needs, Spec


class Loss(NamedTuple):
    """One term. The mean of `value` is logged, and `weight` times that mean is minimised."""

    value: tf.Tensor
    weight: float | tf.Tensor = 1.0


class Objective:
    """A set of loss terms on an encoded batch.

    Layers, variables and other objectives in its attributes are trained and saved with the agent.
    They may lie inside lists, tuples and dicts.
    """

    needs = Needs()

    def attach(self, model: WorldModel) -> None:
        """Called with the run's world model, before any objective's `build`."""
        for _, item in parts.held_by(self):
            if isinstance(item, Objective):
                item.attach(model)

    def build(self, spec: Spec) -> None:
        """Called once before the first batch. Raise `UserError` here to refuse the experiment."""

    def losses(self, batch: Batch) -> dict[str, Loss]:
        """The terms by name. Each is logged as `loss/<name>`."""
        raise NotImplementedError

    def diagnostics(self, batch: Batch) -> dict[str, tf.Tensor]:
        """Scalars that are computed only when a line is logged."""
        return {}

    def holds(self, kind: type) -> bool:
        """Whether it is of that class, or holds an objective that is."""
        inner = (item for _, item in parts.held_by(self) if isinstance(item, Objective))
        return isinstance(self, kind) or any(item.holds(kind) for item in inner)

    def layers(self) -> Iterator[tuple[str, parts.Part]]:
        """The layers and variables that it trains, with their names in a checkpoint."""
        for name, item in parts.held_by(self):
            if isinstance(item, parts.Part):
                yield name, item
            elif isinstance(item, Objective):
                yield from ((f"{name}/{inner}", layer) for inner, layer in item.layers())
