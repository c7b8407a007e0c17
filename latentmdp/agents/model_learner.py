"""Learns a latent model and no policy."""

from collections.abc import Sequence

import gin
import tensorflow as tf

from latentmdp.agents.base import Agent, EncoderFactory, total
from latentmdp.agents.optimization import Adam, follow
from latentmdp.errors import UserError
from latentmdp.objectives import Batch, Objective
from latentmdp.ranges import Count, Discount, Fraction, Positive
from latentmdp.spec import Spec


@gin.configurable(denylist=["spec"])
class ModelLearner(Agent):
    """One Adam on the objectives' losses. The defaults are those of DeepMDP's Appendix B.3.

    Args:
        spec: The experiment's shapes.
        encoder: Makes the encoder and its target.
        objectives: The losses.
        discount: γ, for objectives and for the value bound.
        learning_rate: Adam's.
        decay_frames: Over these the learning rate falls in a line to a twentieth, where it stays.
            0 keeps it fixed.
        encoder_tau: The share by which the target encoder moves at each update.
    """

    acts = False

    def __init__(
        self,
        spec: Spec,
        encoder: EncoderFactory,
        objectives: Sequence[Objective],
        discount: Discount = 0.9,
        learning_rate: Positive = 3e-4,
        decay_frames: Count = 0,
        encoder_tau: Fraction = 0.01,
    ) -> None:
        if not objectives:
            raise UserError("ModelLearner.objectives is empty, so there is nothing to learn.")
        super().__init__(spec, encoder, objectives, discount)
        self._learning_rate, self._decay_frames = learning_rate, decay_frames
        self._encoder_tau = encoder_tau

    def _learn(self, batch: Batch, count: tf.Tensor) -> dict[str, tf.Tensor]:
        with tf.GradientTape() as tape:
            loss, scalars = total(self.objective_losses(batch))
        progress = tf.minimum(batch.frames / self._decay_frames, 1) if self._decay_frames else 0
        self.optimizers["adam"].minimize(tape, loss, scale=1 - 0.95 * progress)
        follow(self.target_encoder, self.encoder, self._encoder_tau)
        return scalars

    def _build_optimizers(self) -> None:
        weights = self.encoder.trainable_variables + self.objective_weights
        self.optimizers = {"adam": Adam(weights, self._learning_rate)}
