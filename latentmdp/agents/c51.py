"""C51 (Bellemare et al. 2017), as in Dopamine and the DeepMDP paper's Appendix C."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

import gin
import keras
import numpy as np
import tensorflow as tf

from latentmdp.agents.base import Agent, Memory, ModelFactory, Scalars, Step
from latentmdp.agents.optimization import Group, follow, periodically
from latentmdp.core import categorical
from latentmdp.errors import UserError
from latentmdp.models.world_model import EncoderFactory
from latentmdp.networks.heads import CategoricalHead
from latentmdp.networks.rainbow import DuelingHead
from latentmdp.objectives import Batch, Loss, Objective
from latentmdp.objectives.augmentation import Augmentation
from latentmdp.ranges import Count, Discount, Fraction, Positive, Range, Size, Weight
from latentmdp.spec import ROW_ERRORS, Needs, Spec


@gin.configurable(denylist=["spec"])
class C51(Agent):
    """One Adam steps everything down the sum of the C51 loss and the objectives' losses.

    Args:
        spec: The experiment's shapes.
        encoder: Makes the encoder and its target. None gives `@Encoder`.
        objectives: The auxiliary losses.
        hidden: Widths of the head's hidden layers.
        atoms: Points in the support of the return.
        max_value: The support spans ± this, evenly. None gives ± 1 / (1 - γ), with the atoms evenly
            spaced in ln(1 + |x|), so that small returns and large ones can both be told apart.
        discount: γ for one agent step.
        n_step: Rewards summed before the target takes over.
        max_shift: Random shifts of the sampled images, in pixels.
        learning_rate: Adam's.
        adam_epsilon: Adam's.
        target_period: Updates between copies to the target network.
        epsilon_train: The chance of a random action, once it has decayed from 1.
        epsilon_eval: The chance of a random action in evaluation.
        epsilon_decay: The frames at which the linear decay starts and ends.
        encoder_loss: What trains the encoder: 'all', the 'objectives' alone, or 'none'.
        model: Makes the world model. None gives one with the parts that the objectives supply.
        cloning: On a `Dataset`, the weight of the cross-entropy between a softmax of the Q values
            and the data's action, as in conservative Q-learning (Kumar et al. 2020).
        dueling: Gives the head one stream for the state's value and one for the advantages.
        double: The online network chooses the target's action, and the target network values it.
        weight_noise: With `dueling`, σ₀ of noise on the head's weights. Evaluation has none.
        brightness: The standard deviation of a random factor on each sampled stack.
        clip_norm: The whole gradient is scaled down to this norm if it is longer.
        longest_hold: In training, a random action is held for up to this many steps, as in
            εz-greedy (Dabney et al. 2021). It lasts at least n steps with a chance of 1 / n.
    """

    gives_errors = True

    def __init__(
        self,
        spec: Spec,
        encoder: EncoderFactory | None = None,
        objectives: Sequence[Objective] = (),
        hidden: Sequence[Size] = (512,),
        atoms: Annotated[int, Range(2, 100_000)] = 51,
        max_value: Positive | None = None,
        discount: Discount = 0.99,
        n_step: Size = 3,
        max_shift: Count = 0,
        learning_rate: Positive = 5e-4,
        adam_epsilon: Positive = 3.125e-4,
        target_period: Size = 100,
        epsilon_train: Fraction = 0.01,
        epsilon_eval: Fraction = 0.001,
        epsilon_decay: tuple[Count, Count] = (2000, 20_000),
        encoder_loss: Literal["all", "objectives", "none"] = "all",
        model: ModelFactory | None = None,
        cloning: Weight = 1.0,
        dueling: bool = False,
        double: bool = False,
        weight_noise: Weight = 0.0,
        brightness: Weight = 0.0,
        clip_norm: Positive | None = None,
        longest_hold: Size = 1,
    ) -> None:
        if not spec.discrete:
            raise UserError("C51 needs discrete actions. For continuous ones, use @SAC.")
        if epsilon_decay[0] > epsilon_decay[1]:
            raise UserError(f"C51.epsilon_decay must be (start, end), not {epsilon_decay}.")
        if weight_noise and not dueling:
            raise UserError("C51.weight_noise needs C51.dueling = True.")
        super().__init__(spec, encoder, objectives, model, discount, Needs(n_step))
        self.n_step, self.augmentation = n_step, Augmentation(max_shift, brightness=brightness)
        sizes = hidden, spec.actions, atoms
        self.head, self.target_head = (
            DuelingHead(*sizes, weight_noise) if dueling else CategoricalHead(*sizes)
            for _ in range(2)
        )
        self._double, self._noisy, self._clip_norm = double, bool(weight_noise), clip_norm
        self.heads = {
            "logits": lambda features: self.head(features, frozen=True),
            "q": lambda features: self._q(self.head(features, frozen=True)),
        }
        if dueling:
            self.heads["projection"] = self.head.project
            self.heads["target_projection"] = self.target_head.project
        reach = max_value or math.log1p(1 / (1 - discount))
        even = tf.linspace(-reach, reach, atoms)
        self.support = even if max_value else tf.sign(even) * tf.math.expm1(tf.abs(even))
        self._learning_rate, self._adam_epsilon = learning_rate, adam_epsilon
        self._target_period, self._encoder_loss = target_period, encoder_loss
        self._epsilon_train, self._epsilon_eval = epsilon_train, epsilon_eval
        self._epsilon_decay, self._cloning = epsilon_decay, cloning if spec.offline else 0.0
        self._longest_hold = longest_hold

    def epsilon(self, frames: int | None) -> float:
        """The chance of a random action at `frames`, or in evaluation if None."""
        if frames is None:
            return self._epsilon_eval
        return float(np.interp(frames, self._epsilon_decay, (1.0, self._epsilon_train)))

    def noise(self, rng: np.random.Generator, count: int, frames: int | None) -> np.ndarray:
        """A random action for each environment that explores, and -1 for the others."""
        explore = rng.random(count) < self.epsilon(frames)
        return np.where(explore, rng.integers(self.spec.actions, size=count), -1)

    def policy(self, step: Step, memory: Memory) -> tuple[tf.Tensor, Memory]:
        features = self.model.encode(step.pixels, step.context).features
        noise = {"seed": step.seed} if self._noisy and not step.evaluating else {}
        best = tf.argmax(self._q(self.head(features, **noise)), -1)
        if step.noise is None:
            return best, memory
        random = step.noise
        if self._longest_hold > 1 and not step.evaluating:
            random, memory = self._hold(step, memory)
        return tf.where(random < 0, best, random), memory

    def initial_memory(self) -> dict[str, np.ndarray]:
        names = ("held", "steps_left") if self._longest_hold > 1 else ()
        return {name: np.zeros((), np.int64) for name in names}

    def losses(self, batch: Batch) -> dict[str, Loss]:
        loss, q = self.value_loss(batch)
        batch.record("c51/q", tf.reduce_mean(q))
        if not self._cloning:
            return {"c51": loss}
        gap = tf.reduce_logsumexp(self._q(self._logits(batch)), -1) - q
        return {"c51": loss, "cloning": Loss(gap, self._cloning)}

    def groups(self) -> dict[str, Group]:
        trained = [self.head, *self.model_parts(encoder=self._encoder_loss != "none")]
        rate, epsilon = self._learning_rate, self._adam_epsilon
        return {"adam": Group(trained, rate, epsilon=epsilon, clip_norm=self._clip_norm)}

    def targets(self) -> list[tuple[keras.layers.Layer, keras.layers.Layer]]:
        return [*super().targets(), (self.target_head, self.head)]

    def move_targets(self, count: tf.Tensor) -> None:
        def copy() -> None:
            for target, online in self.targets():
                follow(target, online)

        periodically(self._target_period, count, copy)

    def value_loss(self, batch: Batch) -> tuple[Loss, tf.Tensor]:
        """The cross-entropy against the projected Bellman target, and the taken action's Q."""
        target = tf.stop_gradient(categorical.project(*self._target(batch), self.support))
        logits = tf.reduce_sum(self._logits(batch) * batch.action[..., None], 1)
        loss = -tf.reduce_sum(target * tf.nn.log_softmax(logits), -1)
        if batch.window.weight.shape[0]:  # The error is the KL divergence, as in Rainbow.
            batch.record(ROW_ERRORS, loss + tf.reduce_sum(tf.math.xlogy(target, target), -1))
        return Loss(loss), self._q(logits)

    def diagnostics(self, batch: Batch) -> Scalars:
        atoms, probabilities = self._target(batch)
        beyond = tf.cast(tf.abs(atoms) > self.support[-1], tf.float32)
        return {"c51/clipped_mass": tf.reduce_mean(tf.reduce_sum(probabilities * beyond, -1))}

    def _hold(self, step: Step, memory: Memory) -> tuple[tf.Tensor, Memory]:
        """The random action that each environment is holding or has just drawn, or else -1."""
        holding = memory["steps_left"] > 0
        uniform = tf.random.stateless_uniform(tf.shape(holding), step.seed + 1)
        length = tf.cast(tf.minimum(1 / (1 - uniform), self._longest_hold), tf.int64)
        held = tf.where(holding, memory["held"], step.noise)
        left = tf.where(
            holding, memory["steps_left"], tf.where(held < 0, tf.ones_like(held), length)
        )
        return held, {"held": held, "steps_left": left - 1}

    def _logits(self, batch: Batch) -> tf.Tensor:
        features = batch.embedding().features
        if self._encoder_loss != "all":
            features = tf.stop_gradient(features)
        return batch.once(self, lambda: self.head(features, **self._noise(batch, "online")))

    def _noise(self, batch: Batch, name: str) -> dict[str, tf.Tensor]:
        return {"seed": batch.seed(f"noise/{name}")} if self._noisy else {}

    def _target(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        """The Bellman target's atoms and their probabilities, before the projection."""
        reward, bootstrap = batch.n_step_return(self.n_step)
        following = batch.embedding(self.n_step, target=True).features
        judged = next_logits = self.target_head(following, **self._noise(batch, "target"))
        if self._double:
            # A target encoder that is copied at every update has already done this encoding.
            seen = batch.embedding(self.n_step, target=self._target_period == 1).features
            judged = self.head(seen, **self._noise(batch, "online"))
        best = tf.gather(next_logits, tf.argmax(self._q(judged), -1), batch_dims=1)
        return reward[:, None] + bootstrap[:, None] * self.support, tf.nn.softmax(best)

    def _q(self, logits: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.nn.softmax(logits) * self.support, -1)
