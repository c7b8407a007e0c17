"""An agent whose policy, critics and planner all read the latent that its model predicts."""

import dataclasses
import functools
from collections.abc import Sequence

import gin
import keras
import numpy as np
import tensorflow as tf

from latentmdp import config
from latentmdp.agents.action_kinds import Continuous, Discrete
from latentmdp.agents.base import Agent, Memory, ModelFactory, Step
from latentmdp.agents.optimization import Group, Optimizers, follow
from latentmdp.agents.planner import MPPI, Guide, Plan
from latentmdp.core.norms import huber
from latentmdp.core.returns import compress, expand, lambda_returns
from latentmdp.errors import UserError
from latentmdp.models.world_model import EncoderFactory
from latentmdp.networks.bounded import ScaledMLP
from latentmdp.objectives import Batch, Loss, Objective
from latentmdp.objectives.deepmdp import DeepMDP
from latentmdp.objectives.frame_codes import FrameCodes
from latentmdp.ranges import Count, Discount, Fraction, Positive, Size, Weight
from latentmdp.spec import Needs, Spec

_PIXELS_PER_SHIFT = 40


@gin.configurable(denylist=["spec"])
class WorldModelAgent(Agent):
    """Learns a policy and twin critics on the world model's latent, and plans with all three.

    The critics learn on encoded latents and on those that the model imagines one step on, since the
    planner asks about such latents. Their loss trains the encoder and the model too; the policy's
    does not. They learn in the reward model's unit, so the rewards' scale does not matter.

    Args:
        spec: The experiment's shapes.
        encoder: Makes the encoder and its target.
        objectives: Further losses on the world model, beside its own.
        model: Makes the world model. None gives one with the parts that the objectives supply.
        planner: It searches for actions in the model. None gives `MPPI` with its bindings.
        plans_in_training: Whether the planner chooses the actions of training, or the policy.
        plans_in_evaluation: The same for evaluation, and for a run that is loaded or exported.
        hidden: Widths of the policy's and each critic's hidden layers.
        starts: The rows that are cut from each of a batch's windows, one step apart.
        discount: γ for one agent step. None looks a fifth of the time limit ahead, as TD-MPC2 does,
            within 0.95 to 0.995. It is 0.99 if the environment declares no limit.
        trace_decay: λ of the critics' targets, which read the rewards to the end of a window. At 0
            a target is one reward plus the next value.
        reward_scale: Multiplies the rewards that are learned from. It matters only without
            `RewardModel.normalized`, and should then bring the largest near 1.
        pessimism: Targets and the policy take the critics' mean at 0, and their minimum at 1.
            The planner takes their mean.
        critic_weight: Of the critics' loss.
        critic_tau: The share by which the targets move at each update.
        temperature: The weight of the policy's entropy in its own loss.
        exploration: The least standard deviation of the noise on the actions of training. With
            discrete actions, it is the chance of a random one.
        learning_rate: Of everything but the encoder.
        encoder_learning_rate: Of the encoder.
        soap: Whether matrices are stepped by SOAP in place of Adam. An update takes longer, and
            has branches at which the host waits for a GPU.
        halving_frames: Both rates are divided by 1 + frames / this. None keeps them fixed.
        max_shift: Random shifts of the sampled images, in pixels. None gives one for each 40 pixels
            of the shorter side.
        cloning: On a `Dataset`, as `SAC.cloning`. With discrete actions, the policy learns the
            dataset's actions, and the less this is, the more it favours the better ones.
        model_losses: Whether `@DeepMDP()` trains the model if `objectives` does not hold one.
        code_losses: The same for `@FrameCodes()`, under a `FrameEncoder`.
        compresses_values: Whether the critics learn about the square root of a value, so that the
            large values of long episodes are as easy to learn as small ones.
        huber_limit: The critics' loss is squared up to this error. A low one makes them learn a
            median, which overlooks rare successes.
        weight_decay: As in AdamW, for every weight.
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
        discount: Discount | None = None,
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
        max_shift: Count | None = None,
        cloning: Weight = 0.4,
        model_losses: bool = True,
        code_losses: bool = True,
        compresses_values: bool = True,
        huber_limit: Positive = 1.0,
        weight_decay: Weight = 0.0,
    ) -> None:
        if discount is None:
            discount = _discount_for(spec.episode_steps)
        if max_shift is None:
            max_shift = min(spec.frame_shape[:2]) // _PIXELS_PER_SHIFT
        self._own_losses = model_losses, code_losses
        super().__init__(
            spec, encoder, objectives, model, discount, Needs(2), max_shift, (0, 0), reward_scale
        )
        if not (self.model.transition and self.model.reward_model):
            raise UserError(
                "WorldModelAgent needs a transition model and a reward model. Bind "
                "WorldModel.transition and WorldModel.reward."
            )
        self.starts = starts
        self.needs = dataclasses.replace(self.needs, steps=self.needs.steps + starts - 1)
        self.planner = planner or MPPI()
        kind = Discrete if spec.discrete else Continuous
        self._kind = kind(spec.actions, pessimism, temperature, cloning if spec.offline else 0.0)
        of_actor, of_critic = self._kind.outputs
        self.actor = ScaledMLP(hidden, of_actor, start=0.1)
        self.critic, self.target_critic = (
            ScaledMLP(hidden, of_critic, len(hidden), members=2, start=0.01) for _ in range(2)
        )
        self._plans = {False: plans_in_training, True: plans_in_evaluation}
        self._critic_weight, self._huber_limit, self._tau = critic_weight, huber_limit, critic_tau
        self._trace_decay, self._exploration = trace_decay, exploration
        self._compress = compress if compresses_values else tf.identity
        self._expand = expand if compresses_values else tf.identity
        self._learning_rates = encoder_learning_rate, learning_rate
        schedule = (lambda x: 1 / (1 + x / halving_frames)) if halving_frames else None
        self._group = functools.partial(
            Group, epsilon=1e-6, weight_decay=weight_decay, schedule=schedule, soap=soap
        )

    def own_objectives(self, given: Sequence[Objective]) -> list[Objective]:
        of_model, of_codes = self._own_losses
        wanted = {DeepMDP: of_model, FrameCodes: of_codes and self.model.codes_frames}
        missing = [kind for kind in wanted if not any(x.holds(kind) for x in given)]
        return [config.made(kind) for kind in missing if wanted[kind]]

    def initial_memory(self) -> dict[str, np.ndarray]:
        return {"plan": np.zeros((self.planner.horizon, self.spec.actions), np.float32)}

    def policy(self, step: Step, memory: Memory) -> tuple[tf.Tensor, Memory]:
        latent = self.model.encode(step.pixels, step.context).latent
        # Without exploration, an action depends on the state and the memory alone.
        seed = tf.zeros(2, tf.int32) if step.evaluating else step.seed
        search, draw, noise = tf.unstack(tf.random.split(seed, 3))
        std = 0.0
        if self._plans[step.evaluating]:
            previous = tf.transpose(memory["plan"], [1, 0, 2])
            plan = self._plan(latent, previous, search, alike=step.evaluating)
            action, std = plan.mean[0], plan.std[0]
            memory = {"plan": tf.transpose(plan.mean, [1, 0, 2])}
        elif step.evaluating:
            action = self.prior(latent)
        else:
            drawn = self._kind.noise([tf.shape(latent)[0], self.spec.actions], draw)
            action = self._kind.sample(self.actor(latent), drawn)
        if step.evaluating:
            return self._kind.played(action), memory
        return self._kind.explore(action, std, self._exploration, noise), memory

    def prior(self, latent: tf.Tensor) -> tf.Tensor:
        return self._kind.likeliest(self.actor(latent))

    def value(self, latent: tf.Tensor) -> tf.Tensor:
        return self._value(latent, self.prior(latent))

    def plan(self, latent: tf.Tensor, seed: tf.Tensor) -> list[tf.Tensor]:
        shape = [self.planner.horizon, tf.shape(latent)[0], self.spec.actions]
        plan = self._plan(latent, tf.zeros(shape), tf.random.split(seed, 3)[0], alike=True)
        return tf.unstack(self._kind.played(plan.mean), self.planner.horizon)

    def losses(self, batch: Batch) -> dict[str, Loss]:
        unit = batch.reward_unit()
        both, targets = range(2), batch.of_rows(self._returns(batch, unit), 2)
        target, taken = (
            tf.concat([x[:, i] for i in both], 0) for x in (targets, batch.window.action)
        )
        latent = tf.concat([batch.latent(), batch.imagined(1)], 0)
        q = self._kind.values(self.critic, latent, taken)
        batch.record("world_model/q", unit * tf.reduce_mean(self._expand(q)))
        inside = tf.concat([batch.mask[:, i] for i in both], 0)
        return {"critic": Loss(inside * huber(q - target, self._huber_limit), self._critic_weight)}

    def actor_loss(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        """The policy's loss, and its entropy."""
        latent = tf.stop_gradient(batch.latent())
        policy, seed = self.actor(latent), batch.seed("action")
        return self._kind.policy_loss(self.critic, latent, policy, batch.action, seed)

    def groups(self) -> dict[str, Group]:
        of_encoder, rate = self._learning_rates
        return {
            "encoder_adam": self._group([self.model.encoder], of_encoder),
            "adam": self._group([*self.model_parts(encoder=False), self.critic], rate),
            "actor_adam": self._group([self.actor], rate, losses=()),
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

    def _returns(self, batch: Batch, unit: tf.Tensor | float) -> tf.Tensor:
        """[stretches, steps]. The values are those of the last view, which the rows do not read."""
        whole, latents = batch.whole, batch.all_latents(self.needs.views - 1)[:, 1:]
        following = tf.stop_gradient(tf.reshape(latents, [-1, latents.shape[-1]]))
        policy, seed = self.actor(following), batch.seed("next_action")
        value = self._kind.policy_value(self.target_critic, following, policy, seed)
        value = tf.stop_gradient(tf.reshape(self._expand(value), whole.reward.shape))
        ends = whole.length, whole.terminal
        return self._compress(
            lambda_returns(whole.reward / unit, value, *ends, self.discount, self._trace_decay)
        )

    def _plan(self, latent: tf.Tensor, previous: tf.Tensor, seed: tf.Tensor, alike: bool) -> Plan:
        guide = Guide(self._kind, self.actor, self._value)
        return self.planner.plan(self.model, guide, self.discount, latent, previous, seed, alike)

    def _value(self, latent: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        """The critics' mean, in rewards."""
        assert self.model.reward_model
        mean = tf.reduce_mean(self._kind.values(self.critic, latent, action), 0)
        return self.model.reward_model.in_rewards(self._expand(mean))


def _discount_for(episode_steps: int | None) -> float:
    return float(np.clip(1 - 5 / episode_steps, 0.95, 0.995)) if episode_steps else 0.99
