"""SimSR (Zang et al. 2022): a behavioural distance between latents on the unit sphere."""

import gin
import tensorflow as tf

from latentmdp.core.norms import flatten, huber
from latentmdp.core.similarity import cosine_distance, unit
from latentmdp.errors import UserError
from latentmdp.networks.dynamics import Transition
from latentmdp.objectives.base import Loss
from latentmdp.objectives.batch import Batch
from latentmdp.objectives.predicting import Predicting
from latentmdp.objectives.terminals import next_distances
from latentmdp.ranges import Positive, Size, Weight
from latentmdp.spec import Needs, Spec


@gin.configurable
class SimSR(Predicting):
    """The Huber loss of the cosine distance d(x, y) against |r(x) - r(y)| + γ d(x′, y′).

    It covers all pairs of a batch. x′ and y′ are drawn from one member of a Gaussian ensemble,
    which learns the likelihood of the next unit latent.

    Args:
        transition: A Gaussian model of its own. None trains the world model's instead.
        weight: Of the distance's loss.
        transition_weight: Of the model's.
        reward_scale: Multiplies the reward. The distance cannot exceed 2.
        views: How many views the losses are averaged over.
    """

    def __init__(
        self,
        transition: Transition | None = None,
        weight: Weight = 1.0,
        transition_weight: Weight = 1.0,
        reward_scale: Positive = 1.0,
        views: Size = 1,
    ) -> None:
        super().__init__(transition)
        self.reward_scale = reward_scale
        self.weights = {"simsr": weight, "simsr_transition": transition_weight}
        self.needs = Needs(views=views)

    def build(self, spec: Spec) -> None:
        super().build(spec)
        if not self.predictor.gaussian:
            raise UserError("SimSR.transition must be Gaussian.")

    def losses(self, batch: Batch) -> dict[str, Loss]:
        views = [self._terms(batch, view) for view in range(self.needs.views)]
        return {
            name: Loss(tf.stack([terms[name] for terms in views]), weight)
            for name, weight in self.weights.items()
        }

    def _terms(self, batch: Batch, view: int) -> dict[str, tf.Tensor]:
        latent, observed = (unit(flatten(batch.latent(step, view))) for step in (0, 1))
        shape = batch.latent(0, view).shape
        mean, std = self.predictor(tf.reshape(latent, shape), batch.action)
        surprise = tf.square((tf.stop_gradient(observed) - mean) / std) / 2 + tf.math.log(std)

        seed, members = batch.seed("simsr/member"), mean.shape[0]
        member = tf.random.stateless_uniform([], seed, 0, members, tf.int32)
        noise = tf.random.stateless_normal(latent.shape, batch.seed(f"simsr/{view}"))
        following = tf.stop_gradient(tf.gather(mean + std * noise, member))
        gap = self.reward_scale * tf.abs(batch.reward[:, None] - batch.reward)
        target = gap + batch.discount * next_distances(batch, following, cosine_distance)
        return {
            "simsr": huber(cosine_distance(latent, latent) - target),
            "simsr_transition": surprise,
        }
