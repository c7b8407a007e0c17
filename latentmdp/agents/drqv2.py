"""DrQ-v2 (Yarats et al. 2022): a deterministic policy that learns from shifted images."""

from collections.abc import Sequence

import gin
import keras
import numpy as np
import tensorflow as tf

from latentmdp.agents.base import Agent, Memory, ModelFactory, Step
from latentmdp.agents.cloning import cloning_loss
from latentmdp.agents.optimization import Group, Optimizers, follow
from latentmdp.errors import UserError
from latentmdp.models.world_model import EncoderFactory
from latentmdp.networks.heads import DeterministicActor, TwinCritic
from latentmdp.objectives import Batch, Loss, Objective
from latentmdp.ranges import Count, Discount, Fraction, Positive, Size, Weight
from latentmdp.spec import Needs, Spec

_EDGE = 1 - 1e-6  # Noisy actions are kept within ± this.


@gin.configurable(denylist=["spec"])
class DrQV2(Agent):
    """Twin critics, and noise that shrinks on a schedule. The defaults are the authors'.

    The critics' loss and the objectives' losses train the encoder. Next states are read by the
    same encoder, and not by a target.

    Args:
        spec: The experiment's shapes.
        encoder: Makes the encoder and its target. None gives `@Encoder`.
        objectives: Further losses on the encoder. DrQ-v2 itself has none.
        hidden: Widths of the actor's and each critic's hidden layers.
        bottleneck: The width of a LayerNorm and tanh layer at the start of each of the two.
        discount: γ for one agent step.
        n_step: Rewards summed before the critic's target takes over.
        max_shift: Random shifts of the sampled images, in pixels.
        learning_rate: Of every network.
        critic_tau: The share by which the targets move at each update.
        noise_range: The standard deviation of the actions' noise, at first and in the end.
        noise_frames: The frames over which it falls.
        noise_clip: In an update, the noise is kept within ± this.
        cloning: On a `Dataset`, as `SAC.cloning`.
        model: Makes the world model. None gives one with the parts that the objectives supply.
    """

    def __init__(
        self,
        spec: Spec,
        encoder: EncoderFactory | None = None,
        objectives: Sequence[Objective] = (),
        hidden: Sequence[Size] = (1024, 1024),
        bottleneck: Size = 50,
        discount: Discount = 0.99,
        n_step: Size = 3,
        max_shift: Count = 4,
        learning_rate: Positive = 1e-4,
        critic_tau: Fraction = 0.01,
        noise_range: tuple[Weight, Weight] = (1.0, 0.1),
        noise_frames: Size = 200_000,
        noise_clip: Weight = 0.3,
        cloning: Weight = 0.4,
        model: ModelFactory | None = None,
    ) -> None:
        if spec.discrete:
            raise UserError("DrQV2 needs continuous actions. For discrete ones, use @C51.")
        super().__init__(spec, encoder, objectives, model, discount, Needs(n_step), max_shift)
        self.actor = DeterministicActor(hidden, bottleneck, spec.actions, "orthogonal")
        self.critic = TwinCritic(hidden, bottleneck, False, "orthogonal")
        self.target_critic = TwinCritic(hidden, bottleneck, False)
        self._n_step, self._learning_rate, self._tau = n_step, learning_rate, critic_tau
        self._noise_range, self._noise_frames = noise_range, noise_frames
        self._noise_clip, self._cloning = noise_clip, cloning if spec.offline else 0.0

    def noise(self, rng: np.random.Generator, count: int, frames: int | None) -> np.ndarray | None:
        if frames is None:
            return None
        return rng.standard_normal((count, self.spec.actions)).astype(np.float32)

    def policy(self, step: Step, memory: Memory) -> tuple[tf.Tensor, Memory]:
        action = self.actor(self.model.encode(step.pixels, step.context).features)
        if step.noise is not None:
            action = tf.clip_by_value(action + self._std(step.frames) * step.noise, -_EDGE, _EDGE)
        return action, memory

    def losses(self, batch: Batch) -> dict[str, Loss]:
        reward, bootstrap = batch.n_step_return(self._n_step)
        following = batch.embedding(self._n_step).features
        next_q = self.target_critic(following, self._smoothed(following, batch, "next_action"))
        target = tf.stop_gradient(reward + bootstrap * tf.reduce_min(next_q, 0))
        q = self.critic(batch.embedding().features, batch.action)
        batch.record("drqv2/q", tf.reduce_mean(q))
        return {"critic": Loss(tf.reduce_sum(tf.square(q - target), 0))}

    def actor_loss(self, batch: Batch) -> tf.Tensor:
        """Minus the mean of the smaller Q, at the policy's noisy actions."""
        features = tf.stop_gradient(batch.embedding().features)
        action = self._smoothed(features, batch, "action")
        q = tf.reduce_min(self.critic(features, action), 0)
        loss = -tf.reduce_mean(q)
        if self._cloning:
            loss += cloning_loss(self._cloning, q, action, batch.action)
        return loss

    def groups(self) -> dict[str, Group]:
        return {
            "adam": Group([*self.model_parts(), self.critic], self._learning_rate),
            "actor_adam": Group([self.actor], self._learning_rate, losses=()),
        }

    def learn(self, batch: Batch, optimizers: Optimizers) -> None:
        super().learn(batch, optimizers)
        with tf.GradientTape() as tape:
            loss = self.actor_loss(batch)
        optimizers["actor_adam"].minimize(tape, loss)
        batch.record("loss/actor", loss)

    def targets(self) -> list[tuple[keras.layers.Layer, keras.layers.Layer]]:
        return [*super().targets(), (self.target_critic, self.critic)]

    def move_targets(self, count: tf.Tensor) -> None:
        follow(self.target_critic, self.critic, self._tau)
        if self.objectives:  # Only they can ask for the target encoder.
            follow(self.model.target_encoder, self.model.encoder, self._tau)

    def _std(self, frames: tf.Tensor) -> tf.Tensor:
        first, last = self._noise_range
        return first + (last - first) * tf.minimum(frames / self._noise_frames, 1)

    def _smoothed(self, features: tf.Tensor, batch: Batch, name: str) -> tf.Tensor:
        """A noisy action. Its gradient passes as if it had not been kept within its bounds."""
        action = self.actor(features)
        noise = self._std(batch.frames) * tf.random.stateless_normal(action.shape, batch.seed(name))
        action += tf.clip_by_value(noise, -self._noise_clip, self._noise_clip)
        return action + tf.stop_gradient(tf.clip_by_value(action, -_EDGE, _EDGE) - action)
