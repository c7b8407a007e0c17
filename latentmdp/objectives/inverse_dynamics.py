"""Inverse dynamics: tell the action from the step that it made in the latent space."""

from collections.abc import Sequence

import gin
import tensorflow as tf

from latentmdp.core.norms import flatten, norm
from latentmdp.networks.mlp import MLP
from latentmdp.objectives.base import Loss, Objective
from latentmdp.objectives.batch import Batch
from latentmdp.ranges import Size, Weight
from latentmdp.spec import Spec


@gin.configurable
class InverseDynamics(Objective):
    """The squared error of a continuous action, or the cross-entropy of a discrete one.

    Unlike DeepMDP's losses, it keeps apart states that only differ in where actions lead.

    Args:
        hidden: Widths of the hidden layers of a perceptron on the step and the latent that it
            starts from. With none, it is linear in the step alone, so that an action has to move
            the latent the same way everywhere.
        weight: Of the loss.
    """

    def __init__(self, hidden: Sequence[Size] = (128,), weight: Weight = 1.0) -> None:
        self.hidden, self.weight = hidden, weight

    def build(self, spec: Spec) -> None:
        self.head = MLP(self.hidden, spec.actions, "inverse")

    def losses(self, batch: Batch) -> dict[str, Loss]:
        before, after = flatten(batch.latent(0)), flatten(batch.latent(1))
        step = after - before
        guess = self.head(tf.concat([before, step], -1) if self.hidden else step)
        if batch.spec.discrete:
            error = tf.nn.softmax_cross_entropy_with_logits(batch.action, guess)
        else:
            error = norm(guess - batch.action, "mean_squared")
        return {"inverse_dynamics": Loss(error, self.weight)}
