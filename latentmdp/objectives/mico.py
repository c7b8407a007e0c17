"""MICo (Castro et al. 2021): a behavioural distance from sampled next states, with no model."""

import functools

import gin
import tensorflow as tf

from latentmdp.core.norms import flatten, huber
from latentmdp.core.similarity import mico_distance
from latentmdp.objectives.base import Loss, Objective
from latentmdp.objectives.batch import Batch
from latentmdp.objectives.terminals import next_distances
from latentmdp.ranges import Positive, Size, Weight
from latentmdp.spec import Needs


@gin.configurable
class MICo(Objective):
    """The Huber loss of U(x, y) against |r(x) - r(y)| + γ U(x′, y′), over all pairs of a batch.

    x is encoded by the online encoder; y, x′ and y′ by the target encoder. U reads the latent's
    length, so the encoder should not normalise it.

    Args:
        weight: Of the loss.
        beta: The weight of the angle in U.
        reward_scale: Multiplies the reward.
        views: How many views it is averaged over.
    """

    def __init__(
        self,
        weight: Weight = 1.0,
        beta: Weight = 0.1,
        reward_scale: Positive = 1.0,
        views: Size = 1,
    ) -> None:
        self.weight, self.beta, self.reward_scale = weight, beta, reward_scale
        self.needs = Needs(views=views)

    def losses(self, batch: Batch) -> dict[str, Loss]:
        gap = self.reward_scale * tf.abs(batch.reward[:, None] - batch.reward)
        errors, measure = [], functools.partial(mico_distance, beta=self.beta)
        for view in range(self.needs.views):
            now, following = (flatten(batch.latent(step, view, target=True)) for step in (0, 1))
            target = gap + batch.discount * next_distances(batch, following, measure)
            distance = measure(flatten(batch.latent(0, view)), now)
            errors.append(huber(distance - target))
        return {"mico": Loss(tf.stack(errors), self.weight)}
