"""RCB (Mahajan and Zhang) and DBC (Zhang et al. 2021): latent distance as a bisimulation metric."""

from typing import Literal

import gin
import tensorflow as tf

from latentmdp.core import bisimulation
from latentmdp.core.norms import flatten
from latentmdp.errors import UserError
from latentmdp.models import WorldModel
from latentmdp.objectives.base import Loss, Objective
from latentmdp.objectives.batch import Batch
from latentmdp.objectives.deepmdp import DeepMDP
from latentmdp.ranges import Count, Positive, Size, Weight
from latentmdp.spec import Needs


class _Bisimulation(Objective):
    """Trains a latent model, and takes the target distance from it."""

    def __init__(
        self, model: DeepMDP | None, needs: Needs, metric: bisimulation.Metric, reward_scale: float
    ) -> None:
        self.model, self.metric, self.reward_scale = model or DeepMDP(), metric, reward_scale
        self.needs = needs

    def attach(self, model: WorldModel) -> None:
        super().attach(model)
        if not model.transition:
            raise UserError(f"{type(self).__name__} needs DeepMDP.transition for its target.")
        self.needs |= self.model.needs

    def diagnostics(self, batch: Batch) -> dict[str, tf.Tensor]:
        target = tf.reduce_mean(self._target(batch))
        return self.model.diagnostics(batch) | {"bisimulation/target": target}

    def _target(self, batch: Batch) -> tf.Tensor:
        # Nothing follows a terminal state. All are one: the zero latent of DeepMDP's Appendix C.5.
        goes_on = 1 - batch.terminal()[:, None]
        prediction = [goes_on * x for x in self.model.predict(batch)]
        reward = self.reward_scale * batch.reward
        return bisimulation.target_distance(
            reward, prediction[0], prediction[1], batch.partner, batch.discount, self.metric
        )


@gin.configurable
class RCB(_Bisimulation):
    """Robust Conditional Bisimulation (Eq. 2).

    Args:
        model: The losses that train the world model. They are added to these. None gives
            `@DeepMDP()`.
        base_weight: λ_base, for pairs of states in one context.
        icc_weight: λ_icc, for one state in two contexts.
        cross_weight: λ_cc, for pairs of states across contexts.
        weight: Multiplies all three.
        anneal_frames: Over these the weight falls to a fifth, where it stays. 0 keeps it fixed.
        metric: How latents are compared. 'matched' takes root mean squares on both sides of Eq. 2.
            'normalized' also measures both in units of the mean distance between two states, so
            the rewards' scale does not matter. 'l1' is Eq. 2 as printed, an L1 distance against an
            L2-based target. 'huber' is DBC's code, which compares coordinate by coordinate.
        reward_scale: Multiplies the reward in the target distance. 'normalized' cancels it.
        pairing: Whether the two states of a pair share their two angles, as in Eq. 2, or come
            from any two episodes.
    """

    def __init__(
        self,
        model: DeepMDP | None = None,
        base_weight: Weight = 0.24,
        icc_weight: Weight = 0.32,
        cross_weight: Weight = 0.24,
        weight: Weight = 1.0,
        anneal_frames: Count = 700_000,
        metric: bisimulation.Metric = "normalized",
        reward_scale: Positive = 1.0,
        pairing: Literal["shared", "free"] = "shared",
    ) -> None:
        needs = Needs(views=2, shared_contexts=pairing == "shared")
        super().__init__(model, needs, metric, reward_scale)
        self.weights = {"base": base_weight, "icc": icc_weight, "cross": cross_weight}
        self.weight, self.anneal_frames = weight, anneal_frames

    def losses(self, batch: Batch) -> dict[str, Loss]:
        first, second = (flatten(batch.latent(view=view)) for view in (0, 1))
        terms = bisimulation.conditional_terms(
            first, second, self._target(batch), batch.partner, self.metric
        )
        return self.model.losses(batch) | {
            f"rcb_{name}": Loss(value, self.weights[name] * self._weight(batch))
            for name, value in terms._asdict().items()
        }

    def diagnostics(self, batch: Batch) -> dict[str, tf.Tensor]:
        return super().diagnostics(batch) | {"bisimulation/weight": self._weight(batch)}

    def _weight(self, batch: Batch) -> tf.Tensor:
        progress = batch.frames / self.anneal_frames if self.anneal_frames else tf.zeros([])
        return self.weight * bisimulation.annealed_weight(progress)


@gin.configurable
class DBC(_Bisimulation):
    """Deep Bisimulation for Control: RCB's base term alone.

    Args:
        model: The losses that train the world model, as in `RCB`.
        weight: Of the loss.
        metric: How latents are compared, as in `RCB`.
        reward_scale: Multiplies the reward in the target distance. 'normalized' cancels it.
        views: How many views the loss is averaged over.
    """

    def __init__(
        self,
        model: DeepMDP | None = None,
        weight: Weight = 0.5,
        metric: bisimulation.Metric = "normalized",
        reward_scale: Positive = 1.0,
        views: Size = 1,
    ) -> None:
        super().__init__(model, Needs(views=views), metric, reward_scale)
        self.weight, self.views = weight, views

    def losses(self, batch: Batch) -> dict[str, Loss]:
        target = self._target(batch)
        latents = [flatten(batch.latent(view=view)) for view in range(self.views)]
        pairs = [
            bisimulation.pair_loss(latent, tf.gather(latent, batch.partner), target, self.metric)
            for latent in latents
        ]
        return self.model.losses(batch) | {"bisimulation": Loss(tf.stack(pairs), self.weight)}
