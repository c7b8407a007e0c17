"""Soft actor-critic from pixels (Haarnoja et al. 2018), as DBC and RCB use it."""

import math
from collections.abc import Sequence
from typing import Literal

import gin
import keras
import numpy as np
import tensorflow as tf

from latentmdp.agents.base import Agent, Memory, ModelFactory, Scalars, Step
from latentmdp.agents.cloning import cloning_loss
from latentmdp.agents.optimization import Group, Optimizers, follow, periodically
from latentmdp.core.policies import squashed_sample
from latentmdp.errors import UserError
from latentmdp.models.world_model import EncoderFactory
from latentmdp.networks.encoders import Embedding
from latentmdp.networks.heads import Actor, TwinCritic
from latentmdp.networks.initializers import Initializer
from latentmdp.objectives import Batch, Loss, Objective
from latentmdp.ranges import Count, Discount, Fraction, Positive, Size, Weight
from latentmdp.spec import Needs, Spec


@gin.configurable(denylist=["spec"])
class SAC(Agent):
    """Twin critics and a learned temperature. The defaults are `rcb_walker`'s, but narrower.

    The critics' loss and the objectives' losses train the encoder. The actor's loss never does.

    Args:
        spec: The experiment's shapes.
        encoder: Makes the encoder and its target. None gives `@Encoder`.
        objectives: The representation losses.
        hidden: Widths of the actor's and each critic's hidden layers.
        bottleneck: The width of a LayerNorm and tanh layer at the start of each of the two.
        critic_layer_norm: Whether the critics' hidden layers are normalised.
        discount: γ for one agent step.
        n_step: Rewards summed before the critic's target takes over.
        max_shift: Random shifts of the sampled images, in pixels. None gives a twentieth of
            their shorter side.
        learning_rate: Of the encoder, the critics and the objectives' heads.
        actor_learning_rate: Of the actor.
        temperature_learning_rate: Of log α.
        initial_temperature: α at the start.
        entropy_per_action: The entropy that α aims for, per dimension of the action.
        log_std_range: The policy's log standard deviation is squashed into this.
        critic_tau: The share by which the target critics move.
        encoder_tau: The share by which the target encoder moves.
        target_period: Updates between moves of the targets.
        actor_period: Updates between steps of the actor and α.
        next_action_from_target: Chooses the critic target's action from the target encoder's
            features instead of the online encoder's. With `n_step` > 1 this saves one encoding.
        twins: How the critics' two values become one. The minimum guards against overestimation;
            the mean does not hold the policy back from states that the two disagree on.
        views: How many views of a state the critics and the actor learn from. All share the
            target that the first gives. None gives two, if the environment renders them.
        max_warp: Random warps of the sampled images: the largest logarithm of a horizontal
            stretch, and the largest vertical shear, in rows for each column.
        initializer: How the actor's and the critics' weights start: 'glorot' or 'orthogonal'.
        actor_projection: The width of a linear layer with LayerNorm that starts the actor. With
            `Encoder.raw_features`, the actor then shares only the convolutions, as in DBC's code.
        critic_input: Which of the encoder's outputs the critics read.
        separate_critic_adam: Gives the critics' loss an Adam of its own, as in DBC's code, so that
            it moves the encoder as far as the objectives do whatever their scale. Otherwise one
            Adam follows the sum of all losses, which saves a backward pass.
        reward_scale: Multiplies the rewards that the critics and the objectives learn from.
            Reported returns, and the rewards that a loaded run predicts, are not scaled.
        model: Makes the world model. None gives one with the parts that the objectives supply.
        cloning: On a `Dataset`, the weight of the squared distance from the policy's action to the
            data's. It counts against Q over Q's mean size, as in TD3+BC (Fujimoto and Gu 2021).
    """

    def __init__(
        self,
        spec: Spec,
        encoder: EncoderFactory | None = None,
        objectives: Sequence[Objective] = (),
        hidden: Sequence[Size] = (256, 256),
        bottleneck: Size | None = None,
        critic_layer_norm: bool = True,
        discount: Discount = 0.99,
        n_step: Size = 3,
        max_shift: Count | None = None,
        learning_rate: Positive = 1e-3,
        actor_learning_rate: Positive = 1e-3,
        temperature_learning_rate: Positive = 1e-4,
        initial_temperature: Positive = 0.1,
        entropy_per_action: float = -1.0,
        log_std_range: tuple[float, float] = (-10.0, 2.0),
        critic_tau: Fraction = 0.08,
        encoder_tau: Fraction = 0.08,
        target_period: Size = 4,
        actor_period: Size = 2,
        next_action_from_target: bool = True,
        twins: Literal["min", "mean"] = "mean",
        views: Size | None = None,
        max_warp: tuple[Weight, Weight] = (0.0, 0.0),
        initializer: Initializer = "glorot",
        actor_projection: Size | None = None,
        critic_input: Literal["features", "latent"] = "features",
        separate_critic_adam: bool = False,
        reward_scale: Positive = 1.0,
        model: ModelFactory | None = None,
        cloning: Weight = 0.4,
    ) -> None:
        if spec.discrete:
            raise UserError("SAC needs continuous actions. For discrete ones, use @C51.")
        views = views or min(spec.views, 2)
        if max_shift is None:
            max_shift = round(min(spec.frame_shape[:2]) / 20)
        if views > spec.views:
            raise UserError(f"SAC.views is {views}, but the environment renders {spec.views}.")
        needs = Needs(n_step, views)
        super().__init__(
            spec, encoder, objectives, model, discount, needs, max_shift, max_warp, reward_scale
        )
        self.n_step, self._views = n_step, views
        self.actor = Actor(
            hidden, bottleneck, spec.actions, log_std_range, actor_projection, initializer
        )
        self.critic = TwinCritic(hidden, bottleneck, critic_layer_norm, initializer)
        self.target_critic = TwinCritic(hidden, bottleneck, critic_layer_norm)
        self.temperature = _Temperature(initial_temperature)
        self._learning_rates = (learning_rate, actor_learning_rate, temperature_learning_rate)
        self._target_entropy = entropy_per_action * spec.actions
        self._critic_tau, self._encoder_tau = critic_tau, encoder_tau
        self._target_period, self._actor_period = target_period, actor_period
        self._next_action_from_target = next_action_from_target
        self._critic_input, self._separate_critic_adam = critic_input, separate_critic_adam
        self._cloning = cloning if spec.offline else 0.0
        self._combine = tf.reduce_min if twins == "min" else tf.reduce_mean

    def noise(self, rng: np.random.Generator, count: int, frames: int | None) -> np.ndarray | None:
        if frames is None:
            return None
        return rng.standard_normal((count, self.spec.actions)).astype(np.float32)

    def policy(self, step: Step, memory: Memory) -> tuple[tf.Tensor, Memory]:
        mean, log_std = self.actor(self.model.encode(step.pixels, step.context).features)
        if step.noise is None:
            return tf.tanh(mean), memory
        return squashed_sample(mean, log_std, step.noise)[0], memory

    def losses(self, batch: Batch) -> dict[str, Loss]:
        loss, q = self.critic_loss(batch)
        batch.record("sac/q", tf.reduce_mean(q))
        return {"critic": loss}

    def groups(self) -> dict[str, Group]:
        shared, actor, temperature = self._learning_rates
        groups = {
            "adam": Group([*self.model_parts(), self.critic], shared),
            "actor_adam": Group([self.actor], actor, losses=()),
            "temperature_adam": Group([self.temperature], temperature, losses=(), beta_1=0.5),
        }
        if self._separate_critic_adam:
            groups["adam"] = Group(self.model_parts(), shared)
            groups["critic_adam"] = Group([self.model.encoder, self.critic], shared, ["critic"])
        return groups

    def learn(self, batch: Batch, optimizers: Optimizers) -> None:
        super().learn(batch, optimizers)
        state, seed = self._embedding(batch), batch.seed("action")
        taken = tf.concat([batch.action] * self._views, 0)

        def learn_actor() -> Scalars:
            with tf.GradientTape(persistent=True) as tape:
                loss, entropy = self.actor_loss(state, seed, taken)
                temperature_loss = self.temperature_loss(entropy)
            optimizers["actor_adam"].minimize(tape, loss)
            optimizers["temperature_adam"].minimize(tape, temperature_loss)
            return {"loss/actor": loss, "sac/entropy": entropy}

        names = "loss/actor", "sac/entropy"
        scalars = periodically(self._actor_period, batch.count, learn_actor, names)
        for name, value in scalars.items():
            # Skipped updates report zero, so this keeps the logged mean that of the actor's steps.
            batch.record(name, value * self._actor_period)
        batch.record("sac/temperature", self.temperature.alpha)

    def targets(self) -> list[tuple[keras.layers.Layer, keras.layers.Layer]]:
        return [*super().targets(), (self.target_critic, self.critic)]

    def move_targets(self, count: tf.Tensor) -> None:
        def move() -> None:
            follow(self.target_critic, self.critic, self._critic_tau)
            follow(self.model.target_encoder, self.model.encoder, self._encoder_tau)

        periodically(self._target_period, count, move)

    def critic_loss(self, batch: Batch) -> tuple[Loss, tf.Tensor]:
        """The soft Bellman error summed over the twins, and the Q values [2, views · batch]."""
        reward, bootstrap = batch.n_step_return(self.n_step)
        seen = batch.embedding(self.n_step, target=self._next_action_from_target).features
        action, log_density = self._sample(seen, batch.seed("next_action"))
        following = batch.embedding(self.n_step, target=True)
        next_q = self.target_critic(self._for_critic(following), action)
        value = self._combine(next_q, 0) - self.temperature.alpha * log_density
        q = self.critic(
            self._for_critic(self._embedding(batch)), tf.concat([batch.action] * self._views, 0)
        )
        error = q - tf.stop_gradient(tf.concat([reward + bootstrap * value] * self._views, 0))
        return Loss(tf.reduce_sum(tf.square(error), 0)), q

    def actor_loss(
        self, state: Embedding, seed: tf.Tensor, taken: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The mean of α · log π - Q over fresh actions, and the policy's entropy.

        Offline, the loss also holds those actions near the ones that were `taken`.
        """
        action, log_density = self._sample(state.features, seed)
        q = self._combine(self.critic(self._for_critic(state), action), 0)
        loss = tf.reduce_mean(self.temperature.alpha * log_density - q)
        if self._cloning:
            loss += cloning_loss(self._cloning, q, action, taken)
        return loss, -tf.reduce_mean(log_density)

    def temperature_loss(self, entropy: tf.Tensor) -> tf.Tensor:
        """It lowers α while the entropy is above its target, and raises α while it is below."""
        return self.temperature.alpha * tf.stop_gradient(entropy - self._target_entropy)

    def _for_critic(self, state: Embedding) -> tf.Tensor:
        return getattr(state, self._critic_input)

    def _embedding(self, batch: Batch) -> Embedding:
        """The views that the critics and the actor learn from, one below the other."""
        views = [batch.embedding(view=view) for view in range(self._views)]
        return Embedding(*(tf.concat(parts, 0) for parts in zip(*views, strict=True)))

    def _sample(self, features: tf.Tensor, seed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        mean, log_std = self.actor(features)
        return squashed_sample(mean, log_std, tf.random.stateless_normal(mean.shape, seed))


class _Temperature(keras.layers.Layer):
    def __init__(self, initial: float) -> None:
        super().__init__(name="temperature")
        start = keras.initializers.Constant(math.log(initial))
        self.log_alpha = self.add_weight((), start, name="log_alpha")

    @property
    def alpha(self) -> tf.Tensor:
        return tf.exp(self.log_alpha)
