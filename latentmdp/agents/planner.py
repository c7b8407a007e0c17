"""Model-predictive path integral control (Williams et al. 2017) in a world model's latent space."""

import dataclasses
from collections.abc import Callable
from typing import Annotated, NamedTuple

import gin
import tensorflow as tf

from latentmdp.errors import UserError
from latentmdp.models import WorldModel
from latentmdp.ranges import Count, Positive, Range, Size, Weight


class Guide(NamedTuple):
    """What an agent lends to the planner. Both take latents [rows, size]."""

    sample: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]  # The policy's action, given a seed.
    value: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]  # The critics' value of an action.


class Plan(NamedTuple):
    """A Gaussian over sequences of actions, each [horizon, batch, actions]."""

    mean: tf.Tensor
    std: tf.Tensor


@gin.configurable
@dataclasses.dataclass
class MPPI:
    """Draws sequences of actions, scores them in the model, and moves toward the best, in rounds.

    As in TD-MPC (Hansen et al. 2022), some sequences come from the policy, and the critics score
    the last action. The search starts between the policy's plan and that of the step before.

    Args:
        horizon: The actions in a sequence.
        rounds: Of drawing and scoring.
        samples: The sequences that are scored in each round.
        policy_samples: How many of those the policy draws. 0 leaves the policy out altogether.
        elites: How many of the best count toward the next round.
        use_critic: If not, a sequence is worth only its predicted rewards.
        sharpness: The elites are weighted by a softmax of this times their standardised scores.
        std_range: The actions' least standard deviation, and that of the first round.
    """

    horizon: Size = 3
    rounds: Size = 3
    samples: Annotated[int, Range(2)] = 64
    policy_samples: Count = 8
    elites: Size = 8
    use_critic: bool = True
    sharpness: Weight = 0.5
    std_range: tuple[Weight, Positive] = (0.1, 0.6)

    def __post_init__(self) -> None:
        if self.samples < max(self.elites, self.policy_samples + 1):
            raise UserError(
                f"MPPI.samples is {self.samples}, but must be at least MPPI.elites and more than "
                "MPPI.policy_samples."
            )

    def plan(
        self,
        model: WorldModel,
        guide: Guide,
        discount: float,
        latent: tf.Tensor,
        previous: tf.Tensor,
        seed: tf.Tensor,
    ) -> Plan:
        """Plans from `latent` [batch, size].

        `previous` [horizon, batch, actions] is the mean of the plan from one step earlier.
        """
        seeds = tf.unstack(tf.random.split(seed, self.horizon + self.rounds))
        mean = tf.concat([previous[1:], tf.zeros_like(previous[:1])], 0)[:, :, None]
        fixed = mean[:, :, :0]
        if self.policy_samples:
            fixed = self._follow_policy(model, guide, latent, seeds[: self.horizon])
            own = tf.reduce_mean(fixed, 2, keepdims=True)
            mean = tf.concat([(mean[:-1] + own[:-1]) / 2, own[-1:]], 0)
        least, std = self.std_range
        fresh = self.samples - self.policy_samples
        shape = [self.horizon, tf.shape(latent)[0], fresh, previous.shape[-1]]
        latents = tf.repeat(latent, self.samples, 0)
        for round_seed in seeds[self.horizon :]:
            drawn = mean + std * tf.random.stateless_normal(shape, round_seed)
            actions = tf.concat([fixed, tf.clip_by_value(drawn, -1, 1)], 2)
            scores = self._score(model, guide, discount, latents, actions)
            weights = self._weights(tf.reshape(scores, [-1, self.samples]))[..., None]
            mean = tf.reduce_sum(weights * actions, 2, keepdims=True)
            variance = tf.reduce_sum(weights * tf.square(actions - mean), 2, keepdims=True)
            std = tf.maximum(tf.sqrt(variance), least)
        return Plan(mean[:, :, 0], std[:, :, 0])  # type: ignore[index]

    def _follow_policy(
        self, model: WorldModel, guide: Guide, latent: tf.Tensor, seeds: list[tf.Tensor]
    ) -> tf.Tensor:
        """[horizon, batch, policy samples, actions]."""
        latent, actions = tf.repeat(latent, self.policy_samples, 0), list[tf.Tensor]()
        for seed in seeds:
            latent = model.step(latent, actions[-1]) if actions else latent
            actions.append(guide.sample(latent, seed))
        return tf.reshape(actions, [self.horizon, -1, self.policy_samples, actions[0].shape[-1]])

    def _score(
        self,
        model: WorldModel,
        guide: Guide,
        discount: float,
        latent: tf.Tensor,
        actions: tf.Tensor,
    ) -> tf.Tensor:
        *early, last = tf.unstack(tf.reshape(actions, [self.horizon, -1, actions.shape[-1]]))
        total, weight = 0.0, 1.0
        for action in early:
            total += weight * model.reward(latent, action)
            weight *= discount * (model.continues(latent, action) if model.continuation else 1)
            latent = model.step(latent, action)
        return total + weight * (guide.value if self.use_critic else model.reward)(latent, last)

    def _weights(self, scores: tf.Tensor) -> tf.Tensor:
        """[batch, samples]. They do not depend on the rewards' scale or offset."""
        best = tf.math.top_k(scores, self.elites).values
        spread = tf.math.reduce_std(best, 1, keepdims=True) + 1e-6
        logits = self.sharpness * (scores - best[:, :1]) / spread
        return tf.nn.softmax(tf.where(scores >= best[:, -1:], logits, -1e9))
