"""Self-prediction: predict the target encoder's latent some steps ahead (Schwarzer et al. 2021)."""

from collections.abc import Sequence

import gin
import tensorflow as tf

from latentmdp.core.norms import flatten
from latentmdp.core.similarity import unit
from latentmdp.networks.models import DenseTransition
from latentmdp.objectives.base import Loss, Objective
from latentmdp.objectives.batch import Batch
from latentmdp.ranges import Size, Weight
from latentmdp.spec import Needs


@gin.configurable
class LatentPrediction(Objective):
    """The cosine distance between a rolled-out latent and the target encoder's.

    Args:
        hidden: Widths of the hidden layers of the one-step model.
        steps: How far the model is rolled out, on the actions that were taken. Only the last
            step is compared. An episode's end stops the roll-out.
        weight: Of the loss.
        views: How many views it is averaged over. Each predicts itself.
    """

    def __init__(
        self,
        hidden: Sequence[Size] = (128,),
        steps: Size = 1,
        weight: Weight = 1.0,
        views: Size = 1,
    ) -> None:
        self.transition = DenseTransition(hidden, 1, False, True, False, "linear")
        self.weight, self.needs = weight, Needs(steps=steps, views=views)

    def losses(self, batch: Batch) -> dict[str, Loss]:
        errors = [self._error(batch, view) for view in range(self.needs.views)]
        return {"latent_prediction": Loss(tf.stack(errors), self.weight)}

    def _error(self, batch: Batch, view: int) -> tf.Tensor:
        latent, window = flatten(batch.latent(0, view)), batch.window
        for step in range(self.needs.steps):
            following = self.transition(latent, window.action[:, step]).mean[0]
            latent = tf.where(step < window.length[:, None], following, latent)
        observed = flatten(batch.latent(self.needs.steps, view, target=True))
        return 1 - tf.reduce_sum(unit(latent) * unit(observed), -1)
