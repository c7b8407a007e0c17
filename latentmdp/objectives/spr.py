"""Self-predictive representations (Schwarzer et al. 2021)."""

import gin
import tensorflow as tf

from latentmdp.core.similarity import unit
from latentmdp.errors import UserError
from latentmdp.models import WorldModel
from latentmdp.networks.mlp import Dense
from latentmdp.objectives.base import Loss, Objective
from latentmdp.objectives.batch import Batch
from latentmdp.ranges import Size, Weight
from latentmdp.spec import Needs


@gin.configurable
class SPR(Objective):
    """Unrolls the world model, and compares each step with the target encoder's latent.

    Both are first put through the first layer of C51's dueling head, and the prediction through
    one more linear layer. The loss is the squared distance between the two at unit length.

    Args:
        steps: How far the model is unrolled. The loss is the mean over them.
        weight: Of the loss.
    """

    def __init__(self, steps: Size = 5, weight: Weight = 5.0) -> None:
        self.weight, self.needs = weight, Needs(steps)
        self.predictor: Dense | None = None

    def attach(self, model: WorldModel) -> None:
        if not model.transition:
            raise UserError("SPR needs WorldModel.transition, such as @SPRTransition().")

    def losses(self, batch: Batch) -> dict[str, Loss]:
        if "projection" not in batch.heads or batch.embedding().features is not batch.latent():
            raise UserError("SPR needs C51.dueling = True, and an encoder without a trunk.")
        steps = range(1, self.needs.steps + 1)
        imagined = batch.heads["projection"](tf.concat([batch.imagined(k) for k in steps], 0))
        observed = tf.concat([batch.latent(k, target=True) for k in steps], 0)
        target = tf.stop_gradient(batch.heads["target_projection"](observed))
        self.predictor = self.predictor or Dense(imagined.shape[-1], "predictor")
        error = tf.reduce_sum(tf.square(unit(self.predictor(imagined)) - unit(target)), -1)
        inside = tf.transpose(batch.mask[:, : self.needs.steps])
        return {"spr": Loss(inside * tf.reshape(error, inside.shape), self.weight)}
