"""An agent whose policy, critics and planner all read the latent that its model predicts."""

import dataclasses
import functools
from collections.abc import Sequence

import gin
import keras
import numpy as np
import tensorflow as tf

from latentmdp.agents.base import Agent, Memory, ModelFactory, Step
from latentmdp.agents.cloning import cloning_loss
from latentmdp.agents.optimization import Group, Optimizers, follow
from latentmdp.agents.planner import MPPI, Guide, Plan
from latentmdp.core.norms import huber
from latentmdp.core.policies import split_gaussian, squashed_sample
from latentmdp.core.returns import lambda_returns
from latentmdp.errors import UserError
from latentmdp.models.world_model import EncoderFactory
from latentmdp.networks.bounded import ScaledMLP
from latentmdp.objectives import Batch, Loss, Objective
from latentmdp.ranges import Count, Discount, Fraction, Positive, Size, Weight
from latentmdp.spec import Needs, Spec

_LOG_STD = -4.0, 1.0
_SATURATION = 1e-4  # The weight on the policy's squared mean, which keeps its tanh from sticking.


@gin.configurable(denylist=["spec"])
class WorldModelAgent(Agent):
    """Learns a policy and twin critics on the world model's latent, and plans with all three.

    The objectives must train a transition model and a reward model. The critics learn on encoded
    latents and on those that the model imagines one step on, since the planner asks about such
    latents. Their loss trains the encoder and the model too; the policy's does not.

    Args:
        spec: The experiment's shapes.
        encoder: Makes the encoder and its target.
        objectives: The losses on the world model.
        model: Makes the world model. None gives one with the parts that the objectives supply.
        planner: It searches for actions in the model. None gives `MPPI` with its bindings.
        plans_in_training: Whether the planner chooses the actions of training, or the policy.
        plans_in_evaluation: The same for evaluation, and for a run that is loaded or exported.
        hidden: Widths of the policy's and each critic's hidden layers.
        starts: The rows that are cut from each of a batch's windows, one step apart.
        discount: γ for one agent step.
        trace_decay: λ of the critics' targets, which read the rewards to the end of a window. At 0
            a target is one reward plus the next value.
        reward_scale: Multiplies the rewards that are learned from. It should bring the largest
            near 1. What a loaded run predicts is not scaled.
        pessimism: Targets and the policy take the critics' mean at 0, and their minimum at 1.
            The planner takes their mean.
        critic_weight: Of the critics' loss.
        critic_tau: The share by which the targets move at each update.
        temperature: The weight of the policy's entropy in its own loss.
        exploration: The least standard deviation of the noise on the actions of training.
        learning_rate: Of everything but the encoder.
        encoder_learning_rate: Of the encoder.
        soap: Whether matrices are stepped by SOAP in place of Adam. An update takes longer.
        halving_frames: Both rates are divided by 1 + frames / this. None keeps them fixed.
        max_shift: Random shifts of the sampled images, in pixels.
        cloning: On a `Dataset`, as `SAC.cloning`.
    """

    checks_model = has_planner = True
    recipe = "gin_configs/world_model.gin"

    def __init__(
        self,
        spec: Spec,
        encoder: EncoderFactory,
        objectives: Sequence[Objective] = (),
        model: ModelFactory | None = None,
        planner: MPPI | None = None,
        plans_in_training: bool = True,
        plans_in_evaluation: bool = True,
        hidden: Sequence[Size] = (192, 192),
        starts: Size = 4,
        discount: Discount = 0.95,
        trace_decay: Fraction = 0.0,
        reward_scale: Positive = 1.0,
        pessimism: Fraction = 0.5,
        critic_weight: Weight = 1.0,
        critic_tau: Fraction = 0.05,
        temperature: Weight = 0.005,
        exploration: Weight = 0.15,
        learning_rate: Positive = 1.2e-3,
        encoder_learning_rate: Positive = 2.4e-3,
        soap: bool = False,
        halving_frames: Size | None = 200_000,
        max_shift: Count = 1,
        cloning: Weight = 0.4,
    ) -> None:
        if spec.discrete:
            raise UserError(
                "WorldModelAgent needs continuous actions. For discrete ones, use @C51."
            )
        super().__init__(
            spec, encoder, objectives, model, discount, Needs(2), max_shift, (0, 0), reward_scale
        )
        if not (self.model.transition and self.model.reward_model):
            raise UserError(
                "WorldModelAgent needs a transition model and a reward model. Bind "
                "WorldModel.transition and WorldModel.reward, and train them with @DeepMDP()."
            )
        self.starts = starts
        self.needs = dataclasses.replace(self.needs, steps=self.needs.steps + starts - 1)
        self.planner = planner or MPPI()
        self.actor = ScaledMLP(hidden, 2 * spec.actions, start=0.1)
        self.critic, self.target_critic = (
            ScaledMLP(hidden, 1, len(hidden), members=2, start=0.01) for _ in range(2)
        )
        self._plans = {False: plans_in_training, True: plans_in_evaluation}
        self._pessimism, self._critic_weight, self._tau = pessimism, critic_weight, critic_tau
        self._trace_decay, self._soap = trace_decay, soap
        self._temperature, self._exploration = temperature, exploration
        self._learning_rates = encoder_learning_rate, learning_rate
        self._schedule = (lambda x: 1 / (1 + x / halving_frames)) if halving_frames else None
        self._cloning = cloning if spec.offline else 0.0

    def initial_memory(self) -> dict[str, np.ndarray]:
        return {"plan": np.zeros((self.planner.horizon, self.spec.actions), np.float32)}

    def policy(self, step: Step, memory: Memory) -> tuple[tf.Tensor, Memory]:
        latent = self.model.encode(step.pixels, step.context).latent
        search, draw, noise = tf.unstack(tf.random.split(step.seed, 3))
        if self._plans[step.evaluating]:
            plan = self._plan(latent, tf.transpose(memory["plan"], [1, 0, 2]), search)
            action, std = plan.mean[0], tf.maximum(plan.std[0], self._exploration)
            memory = {"plan": tf.transpose(plan.mean, [1, 0, 2])}
        else:
            action = self.prior(latent) if step.evaluating else self._sample(latent, draw)[0]
            std = self._exploration
        if not step.evaluating:
            action += std * tf.random.stateless_normal(tf.shape(action), noise)
        return tf.clip_by_value(action, -1, 1), memory

    def prior(self, latent: tf.Tensor) -> tf.Tensor:
        return tf.tanh(self.actor(latent)[:, : self.spec.actions])

    def value(self, latent: tf.Tensor) -> tf.Tensor:
        return self._q(self.critic, latent, self.prior(latent))

    def plan(self, latent: tf.Tensor, seed: tf.Tensor) -> list[tf.Tensor]:
        shape = [self.planner.horizon, tf.shape(latent)[0], self.spec.actions]
        plan = self._plan(latent, tf.zeros(shape), tf.random.split(seed, 3)[0])
        return tf.unstack(plan.mean, self.planner.horizon)

    def losses(self, batch: Batch) -> dict[str, Loss]:
        both, targets = range(2), batch.of_rows(self._returns(batch), 2)
        target, taken = (
            tf.concat([x[:, i] for i in both], 0) for x in (targets, batch.window.action)
        )
        latent = tf.concat([batch.latent(), batch.imagined(1)], 0)
        q = self.critic(tf.concat([latent, taken], -1))[..., 0]
        batch.record("world_model/q", tf.reduce_mean(q))
        inside = tf.concat([batch.mask[:, i] for i in both], 0)
        return {"critic": Loss(inside * huber(q - target), self._critic_weight)}

    def actor_loss(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        """The mean of temperature · log π - Q over fresh actions, and the policy's entropy."""
        latent = tf.stop_gradient(batch.latent())
        action, log_density, mean = self._sample(latent, batch.seed("action"))
        q = self._q(self.critic, latent, action, self._pessimism)
        loss = tf.reduce_mean(self._temperature * log_density - q)
        loss += _SATURATION * tf.reduce_mean(tf.square(mean))
        if self._cloning:
            loss += cloning_loss(self._cloning, q, action, batch.action)
        return loss, -tf.reduce_mean(log_density)

    def groups(self) -> dict[str, Group]:
        of_encoder, rate = self._learning_rates
        group = functools.partial(Group, epsilon=1e-6, schedule=self._schedule, soap=self._soap)
        return {
            "encoder_adam": group([self.model.encoder], of_encoder),
            "adam": group([*self.model_parts(encoder=False), self.critic], rate),
            "actor_adam": group([self.actor], rate, losses=()),
        }

    def learn(self, batch: Batch, optimizers: Optimizers) -> None:
        super().learn(batch, optimizers)
        with tf.GradientTape() as tape:
            loss, entropy = self.actor_loss(batch)
        optimizers["actor_adam"].minimize(tape, loss, batch.frames)
        batch.record("loss/actor", loss)
        batch.record("world_model/entropy", entropy)

    def targets(self) -> list[tuple[keras.layers.Layer, keras.layers.Layer]]:
        return [*super().targets(), (self.target_critic, self.critic)]

    def move_targets(self, count: tf.Tensor) -> None:
        for target, online in self.targets():
            follow(target, online, self._tau)

    def _returns(self, batch: Batch) -> tf.Tensor:
        """[stretches, steps]. The values are those of the last view, which the rows do not read."""
        whole, latents = batch.whole, batch.all_latents(self.needs.views - 1)[:, 1:]
        following = tf.stop_gradient(tf.reshape(latents, [-1, latents.shape[-1]]))
        action = self._sample(following, batch.seed("next_action"))[0]
        value = self._q(self.target_critic, following, action, self._pessimism)
        value = tf.stop_gradient(tf.reshape(value, whole.reward.shape))
        return lambda_returns(
            whole.reward, value, whole.length, whole.terminal, self.discount, self._trace_decay
        )

    def _plan(self, latent: tf.Tensor, previous: tf.Tensor, seed: tf.Tensor) -> Plan:
        guide = Guide(
            sample=lambda latent, seed: self._sample(latent, seed)[0],
            value=lambda latent, action: self._q(self.critic, latent, action),
        )
        return self.planner.plan(self.model, guide, self.discount, latent, previous, seed)

    def _sample(self, latent: tf.Tensor, seed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """An action, its log-density, and the mean before the tanh."""
        mean, log_std = split_gaussian(self.actor(latent), *_LOG_STD)
        noise = tf.random.stateless_normal(tf.shape(mean), seed)
        return (*squashed_sample(mean, log_std, noise), mean)

    def _q(
        self, critic: ScaledMLP, latent: tf.Tensor, action: tf.Tensor, pessimism: float = 0.0
    ) -> tf.Tensor:
        values = critic(tf.concat([latent, action], -1))[..., 0]
        mean = tf.reduce_mean(values, 0)
        return mean + pessimism * (tf.reduce_min(values, 0) - mean) if pessimism else mean
