"""Model-predictive path integral control (Williams et al. 2017) in a world model's latent space."""

import dataclasses
from collections.abc import Callable
from typing import Annotated, NamedTuple

import gin
import tensorflow as tf

from latentmdp.agents.action_kinds import ActionKind
from latentmdp.errors import UserError
from latentmdp.models import WorldModel
from latentmdp.ranges import Count, Positive, Range, Size, Weight


class Guide(NamedTuple):
    """What an agent lends to the planner. The functions take latents [rows, size]."""

    kind: ActionKind
    policy: Callable[[tf.Tensor], tf.Tensor]  # The policy's outputs.
    value: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]  # The critics' value of an action.


class Plan(NamedTuple):
    """The mean of the best sequences of actions and its spread, each [horizon, batch, actions]."""

    mean: tf.Tensor
    std: tf.Tensor


@gin.configurable
@dataclasses.dataclass
class MPPI:
    """Draws sequences of actions, scores them in the model, and moves toward the best, in rounds.

    As in TD-MPC (Hansen et al. 2022), some sequences come from the policy, and the critics score
    the last action. The search starts between the policy's plan and that of the step before.
    Discrete actions are one-hot, so a plan's mean holds the chance of each at each step.

    Args:
        horizon: The actions in a sequence.
        rounds: Of drawing and scoring.
        samples: The sequences that are scored in each round.
        policy_samples: How many of those the policy draws. 0 leaves the policy out altogether.
        elites: How many of the best count toward the next round.
        use_critic: If not, a sequence is worth only its predicted rewards.
        sharpness: The elites are weighted by a softmax of this times their standardised scores.
        std_range: The actions' least standard deviation, and that of the first round. With
            discrete actions, it is the weight of a uniform choice beside the plan's.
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
        alike: bool = False,
    ) -> Plan:
        """Plans from `latent` [batch, size].

        `previous` [horizon, batch, actions] is the mean of the plan from one step earlier. If
        `alike`, all rows get the same random numbers, so that a row's place does not matter.
        """
        batch, size = tf.shape(latent)[0], previous.shape[-1]

        def noise(seed: tf.Tensor, count: int, *steps: int) -> tf.Tensor:
            drawn = guide.kind.noise([*steps, 1 if alike else batch, count, size], seed)
            return tf.broadcast_to(drawn, [*steps, batch, count, size])

        seeds = tf.unstack(tf.random.split(seed, self.horizon + self.rounds))
        mean = tf.concat([previous[1:], tf.zeros_like(previous[:1])], 0)[:, :, None]
        fixed = mean[:, :, :0]
        if self.policy_samples:
            noises = [noise(x, self.policy_samples) for x in seeds[: self.horizon]]
            fixed = self._follow_policy(model, guide, latent, noises)
            own = tf.reduce_mean(fixed, 2, keepdims=True)
            mean = tf.concat([(mean[:-1] + own[:-1]) / 2, own[-1:]], 0)
        least, std = self.std_range
        fresh = self.samples - self.policy_samples
        latents = tf.repeat(latent, self.samples, 0)
        for round_seed in seeds[self.horizon :]:
            drawn = guide.kind.around(mean, std, noise(round_seed, fresh, self.horizon))
            actions = tf.concat([fixed, drawn], 2)
            scores = self._score(model, guide, discount, latents, actions)
            weights = self._weights(tf.reshape(scores, [-1, self.samples]))[..., None]
            mean = tf.reduce_sum(weights * actions, 2, keepdims=True)
            variance = tf.reduce_sum(weights * tf.square(actions - mean), 2, keepdims=True)
            std = tf.maximum(tf.sqrt(variance), least)
        return Plan(mean[:, :, 0], std[:, :, 0])  # type: ignore[index]

    def _follow_policy(
        self, model: WorldModel, guide: Guide, latent: tf.Tensor, noises: list[tf.Tensor]
    ) -> tf.Tensor:
        """[horizon, batch, policy samples, actions]."""
        latent, actions = tf.repeat(latent, self.policy_samples, 0), list[tf.Tensor]()
        for noise in noises:
            latent = model.step(latent, actions[-1]) if actions else latent
            rows = tf.reshape(noise, [-1, noise.shape[-1]])
            actions.append(guide.kind.sample(guide.policy(latent), rows))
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
