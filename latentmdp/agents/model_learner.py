"""Learns a latent model and no policy."""

from collections.abc import Sequence

import gin
import tensorflow as tf

from latentmdp.agents.base import Agent, ModelFactory
from latentmdp.agents.optimization import Group, follow
from latentmdp.errors import UserError
from latentmdp.models.world_model import EncoderFactory
from latentmdp.objectives import Objective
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
        model: Makes the world model. None gives one with the parts that the objectives supply.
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
        model: ModelFactory | None = None,
    ) -> None:
        if not objectives:
            raise UserError("ModelLearner.objectives is empty, so there is nothing to learn.")
        super().__init__(spec, encoder, objectives, model, discount)
        self._learning_rate, self._decay_frames = learning_rate, decay_frames
        self._encoder_tau = encoder_tau

    def groups(self) -> dict[str, Group]:
        def decay(frames: tf.Tensor) -> tf.Tensor:
            return 1 - 0.95 * tf.minimum(frames / self._decay_frames, 1)

        schedule = decay if self._decay_frames else None
        return {"adam": Group(self.model_parts(), self._learning_rate, schedule=schedule)}

    def move_targets(self, count: tf.Tensor) -> None:
        follow(self.model.target_encoder, self.model.encoder, self._encoder_tau)
