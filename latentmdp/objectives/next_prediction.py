"""Auxiliary tasks that predict something other than the next latent (DeepMDP, Section 8.5)."""

import gin
import tensorflow as tf

from latentmdp.errors import UserError
from latentmdp.networks.decoders import Decoder
from latentmdp.networks.dynamics import Transition
from latentmdp.objectives.base import Loss
from latentmdp.objectives.batch import Batch
from latentmdp.objectives.predicting import Predicting
from latentmdp.objectives.reconstruction import configure_decoder, pixel_error
from latentmdp.ranges import Weight
from latentmdp.spec import Spec


class _ThroughTransition(Predicting):
    """Reads its prediction off the output of a deterministic transition model."""

    def __init__(self, transition: Transition | None, weight: float) -> None:
        super().__init__(transition)
        self.weight = weight

    def build(self, spec: Spec) -> None:
        super().build(spec)
        if self.predictor.gaussian:
            raise UserError(f"{type(self).__name__} needs a deterministic transition model.")

    def _next_latent(self, batch: Batch) -> tf.Tensor:
        return self.predictor(batch.latent(), batch.action).expected(batch.latent().shape[1:])


@gin.configurable
class NextObservation(_ThroughTransition):
    """The mean squared error of the next frame stack, decoded from the predicted latent.

    Args:
        transition: A deterministic model of its own. None trains the world model's instead.
        decoder: From the predicted latent to the frames.
        weight: Of the loss.
    """

    def __init__(
        self, transition: Transition | None, decoder: Decoder, weight: Weight = 1.0
    ) -> None:
        super().__init__(transition, weight)
        self.decoder = decoder

    def build(self, spec: Spec) -> None:
        super().build(spec)
        configure_decoder(self.decoder, spec)

    def losses(self, batch: Batch) -> dict[str, Loss]:
        error = pixel_error(self.decoder(self._next_latent(batch)), batch.pixels(step=1))
        return {"next_observation": Loss(error, self.weight)}


@gin.configurable
class NextLogits(_ThroughTransition):
    """The cross-entropy between C51's distributions at the predicted and the true next latent.

    Both are for the true next state's greedy action. It does not train the Q head.

    Args:
        transition: A deterministic model of its own. None trains the world model's instead.
        weight: Of the loss.
    """

    def __init__(self, transition: Transition | None, weight: Weight = 1.0) -> None:
        super().__init__(transition, weight)

    def losses(self, batch: Batch) -> dict[str, Loss]:
        features, latent = batch.embedding(step=1)
        if "logits" not in batch.heads or features.shape != latent.shape:
            raise UserError("NextLogits needs the C51 agent, and an encoder without a trunk.")
        logits = batch.heads["logits"]
        greedy = tf.one_hot(tf.argmax(batch.heads["q"](latent), -1), batch.spec.actions)[..., None]
        target = tf.stop_gradient(tf.nn.softmax(tf.reduce_sum(logits(latent) * greedy, 1)))
        predicted = tf.nn.log_softmax(tf.reduce_sum(logits(self._next_latent(batch)) * greedy, 1))
        return {"next_logits": Loss(-tf.reduce_sum(target * predicted, -1), self.weight)}
