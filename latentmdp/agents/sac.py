"""Soft actor-critic from pixels (Haarnoja et al. 2018), as DBC and RCB use it."""

import math
from collections.abc import Sequence
from typing import Literal

import gin
import keras
import numpy as np
import tensorflow as tf

from latentmdp.agents.base import Agent, EncoderFactory, total
from latentmdp.agents.optimization import Adam, every, follow
from latentmdp.core.policies import squashed_sample
from latentmdp.errors import UserError
from latentmdp.networks.encoders import Embedding, embed
from latentmdp.networks.heads import Actor, TwinCritic
from latentmdp.networks.initializers import Initializer
from latentmdp.objectives import Batch, Loss, Objective
from latentmdp.ranges import Count, Discount, Fraction, Positive, Size, Weight
from latentmdp.spec import Needs, Spec


@gin.configurable(denylist=["spec"])
class SAC(Agent):
    """Twin critics and a learned temperature. The defaults are those of RCB's Appendix B.

    The critics' loss and the objectives' losses train the encoder. The actor's loss never does.

    Args:
        spec: The experiment's shapes.
        encoder: Makes the encoder and its target.
        objectives: The representation losses.
        hidden: Widths of the actor's and each critic's hidden layers.
        bottleneck: The width of a LayerNorm and tanh layer at the start of each of the two.
        critic_layer_norm: Whether the critics' hidden layers are normalised.
        discount: γ for one agent step.
        n_step: Rewards summed before the critic's target takes over.
        max_shift: Random shifts of the sampled images, in pixels.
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
            target that the first gives.
        max_warp: Random warps of the sampled images: the largest logarithm of a horizontal
            stretch, and the largest vertical shear, in rows for each column.
        initializer: How the actor's and the critics' weights start: 'glorot' or 'orthogonal'.
        actor_projection: The width of a linear layer with LayerNorm that starts the actor. With
            `Encoder.raw_features`, the actor then shares only the convolutions, as in DBC's code.
        critic_input: Which of the encoder's outputs the critics read.
        separate_critic_adam: Gives the critics' loss an Adam of its own, as in DBC's code, so that
            it moves the encoder as far as the objectives do whatever their scale. Otherwise one
            Adam follows the sum of all losses, which saves a backward pass.
    """

    def __init__(
        self,
        spec: Spec,
        encoder: EncoderFactory,
        objectives: Sequence[Objective] = (),
        hidden: Sequence[Size] = (1024, 1024, 1024),
        bottleneck: Size | None = None,
        critic_layer_norm: bool = False,
        discount: Discount = 0.99,
        n_step: Size = 1,
        max_shift: Count = 0,
        learning_rate: Positive = 1e-3,
        actor_learning_rate: Positive = 1e-3,
        temperature_learning_rate: Positive = 1e-4,
        initial_temperature: Positive = 0.1,
        entropy_per_action: float = -1.0,
        log_std_range: tuple[float, float] = (-10.0, 2.0),
        critic_tau: Fraction = 0.01,
        encoder_tau: Fraction = 0.005,
        target_period: Size = 4,
        actor_period: Size = 2,
        next_action_from_target: bool = False,
        twins: Literal["min", "mean"] = "min",
        views: Size = 1,
        max_warp: tuple[Weight, Weight] = (0.0, 0.0),
        initializer: Initializer = "glorot",
        actor_projection: Size | None = None,
        critic_input: Literal["features", "latent"] = "features",
        separate_critic_adam: bool = False,
    ) -> None:
        if spec.discrete:
            raise UserError("SAC needs continuous actions. For discrete ones, use @C51.")
        super().__init__(spec, encoder, objectives, discount, n_step, max_shift, max_warp)
        if views > spec.views:
            raise UserError(f"SAC.views is {views}, but the environment renders {spec.views}.")
        self.needs, self._views = self.needs | Needs(views=views), views
        self.actor = Actor(
            hidden, bottleneck, spec.actions, log_std_range, actor_projection, initializer
        )
        self.critic = TwinCritic(hidden, bottleneck, critic_layer_norm, initializer)
        self.target_critic = TwinCritic(hidden, bottleneck, critic_layer_norm)
        self.temperature = _Temperature(initial_temperature)
        self.networks |= {
            "actor": self.actor,
            "critic": self.critic,
            "target_critic": self.target_critic,
            "temperature": self.temperature,
        }
        self._learning_rates = (learning_rate, actor_learning_rate, temperature_learning_rate)
        self._target_entropy = entropy_per_action * spec.actions
        self._critic_tau, self._encoder_tau = critic_tau, encoder_tau
        self._target_period, self._actor_period = target_period, actor_period
        self._next_action_from_target = next_action_from_target
        self._critic_input, self._separate_critic_adam = critic_input, separate_critic_adam
        self.losses_apart = ("critic",) if separate_critic_adam else ()
        self._combine = tf.reduce_min if twins == "min" else tf.reduce_mean

    def act(
        self, pixels: np.ndarray, context: np.ndarray, rng: np.random.Generator, frames: int | None
    ) -> np.ndarray:
        shape = (len(pixels), self.spec.actions)
        noise = np.zeros(shape) if frames is None else rng.standard_normal(shape)
        return self._act(pixels, context, noise.astype(np.float32)).numpy()

    def best_action(self, features: tf.Tensor) -> tf.Tensor:
        return tf.tanh(self.actor(features)[0])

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

    def actor_loss(self, state: Embedding, seed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The mean of α · log π - Q over fresh actions, and the policy's entropy."""
        action, log_density = self._sample(state.features, seed)
        q = self._combine(self.critic(self._for_critic(state), action), 0)
        loss = tf.reduce_mean(self.temperature.alpha * log_density - q)
        return loss, -tf.reduce_mean(log_density)

    def temperature_loss(self, entropy: tf.Tensor) -> tf.Tensor:
        """It lowers α while the entropy is above its target, and raises α while it is below."""
        return self.temperature.alpha * tf.stop_gradient(entropy - self._target_entropy)

    def own_losses(self, batch: Batch) -> dict[str, Loss]:
        return {"critic": self.critic_loss(batch)[0]}

    def _for_critic(self, state: Embedding) -> tf.Tensor:
        return getattr(state, self._critic_input)

    def _embedding(self, batch: Batch) -> Embedding:
        """The views that the critics and the actor learn from, one below the other."""
        views = [batch.embedding(view=view) for view in range(self._views)]
        return Embedding(*(tf.concat(parts, 0) for parts in zip(*views, strict=True)))

    def _learn(self, batch: Batch, count: tf.Tensor) -> dict[str, tf.Tensor]:
        with tf.GradientTape(persistent=True) as tape:
            critic_loss, q = self.critic_loss(batch)
            own, others = {"critic": critic_loss}, self.objective_losses(batch)
            loss, scalars = total(own | others)
            losses = {"adam": loss}
            if self._separate_critic_adam:
                losses = {"critic_adam": total(own)[0], "adam": total(others)[0]}
        # Both gradients are taken before either step, so that each image is encoded once.
        gradients = {
            name: tape.gradient(loss, self.optimizers[name].weights)
            for name, loss in losses.items()
        }
        for name, gradient in gradients.items():
            self.optimizers[name].apply(gradient)

        state, seed = self._embedding(batch), batch.seed("action")
        skipped = dict.fromkeys(["loss/actor", "sac/entropy"], tf.zeros([]))
        actor = every(self._actor_period, count, lambda: self._learn_actor(state, seed), skipped)
        every(self._target_period, count, self._move_targets)
        # Skipped updates report zero, so this keeps the logged mean that of the actor's steps.
        scalars |= {name: value * self._actor_period for name, value in actor.items()}
        return scalars | {"sac/q": tf.reduce_mean(q), "sac/temperature": self.temperature.alpha}

    def _learn_actor(self, state: Embedding, seed: tf.Tensor) -> dict[str, tf.Tensor]:
        with tf.GradientTape(persistent=True) as tape:
            loss, entropy = self.actor_loss(state, seed)
            temperature_loss = self.temperature_loss(entropy)
        self.optimizers["actor_adam"].minimize(tape, loss)
        self.optimizers["temperature_adam"].minimize(tape, temperature_loss)
        return {"loss/actor": loss, "sac/entropy": entropy}

    def _move_targets(self) -> None:
        follow(self.target_critic, self.critic, self._critic_tau)
        follow(self.target_encoder, self.encoder, self._encoder_tau)

    def _sample(self, features: tf.Tensor, seed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        mean, log_std = self.actor(features)
        return squashed_sample(mean, log_std, tf.random.stateless_normal(mean.shape, seed))

    def _policy(self, *inputs: tf.Tensor) -> tf.Tensor:
        pixels, context, noise = inputs
        mean, log_std = self.actor(embed(self.encoder, pixels, context).features)
        return squashed_sample(mean, log_std, noise)[0]

    def _build_optimizers(self) -> None:
        self.target_critic.set_weights(self.critic.get_weights())
        shared, actor, temperature = self._learning_rates
        weights = self.encoder.trainable_variables + self.critic.trainable_variables
        self.optimizers = {}
        if self._separate_critic_adam:
            self.optimizers["critic_adam"] = Adam(weights, shared)
            weights = self.encoder.trainable_variables
        self.optimizers |= {
            "adam": Adam(weights + self.objective_weights, shared),
            "actor_adam": Adam(self.actor.trainable_variables, actor),
            "temperature_adam": Adam(self.temperature.trainable_variables, temperature, 0.5),
        }


class _Temperature(keras.layers.Layer):
    def __init__(self, initial: float) -> None:
        super().__init__(name="temperature")
        start = keras.initializers.Constant(math.log(initial))
        self.log_alpha = self.add_weight((), start, name="log_alpha")

    @property
    def alpha(self) -> tf.Tensor:
        return tf.exp(self.log_alpha)
