"""Self-prediction: predict the target encoder's latent some steps ahead (Schwarzer et al. 2021)."""

from collections.abc import Sequence

import gin
import tensorflow as tf

from latentmdp.core.norms import flatten
from latentmdp.core.similarity import unit
from latentmdp.networks.dynamics import DenseTransition
from latentmdp.objectives.base import Loss
from latentmdp.objectives.batch import Batch
from latentmdp.objectives.predicting import Predicting
from latentmdp.ranges import Size, Weight
from latentmdp.spec import Needs


@gin.configurable
class LatentPrediction(Predicting):
    """The cosine distance between a rolled-out latent and the target encoder's.

    Args:
        hidden: Widths of the hidden layers of its own one-step model. None trains the world
            model's instead.
        steps: How far the model is rolled out, on the actions that were taken. Only the last
            step is compared. An episode's end stops the roll-out.
        weight: Of the loss.
        views: How many views it is averaged over. Each predicts itself.
    """

    def __init__(
        self,
        hidden: Sequence[Size] | None = (128,),
        steps: Size = 1,
        weight: Weight = 1.0,
        views: Size = 1,
    ) -> None:
        own = None if hidden is None else DenseTransition(hidden, 1, False, True, False, "linear")
        super().__init__(own)
        self.weight, self.needs = weight, Needs(steps=steps, views=views)

    def losses(self, batch: Batch) -> dict[str, Loss]:
        errors = [self._error(batch, view) for view in range(self.needs.views)]
        return {"latent_prediction": Loss(tf.stack(errors), self.weight)}

    def _error(self, batch: Batch, view: int) -> tf.Tensor:
        latent, window = batch.latent(0, view), batch.window
        for step in range(self.needs.steps):
            following = self.predictor(latent, window.action[:, step]).expected(latent.shape[1:])
            inside = tf.reshape(step < window.length, [-1] + [1] * (latent.shape.rank - 1))
            latent = tf.where(inside, following, latent)
        observed = flatten(batch.latent(self.needs.steps, view, target=True))
        return 1 - tf.reduce_sum(unit(flatten(latent)) * unit(observed), -1)
