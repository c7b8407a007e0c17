"""Losses that tie a `FrameEncoder`'s codes to the body, and its latent to those codes."""

import gin
import tensorflow as tf

from latentmdp.core.norms import norm
from latentmdp.core.similarity import unit
from latentmdp.errors import UserError
from latentmdp.models import WorldModel
from latentmdp.models.world_model import Encoded
from latentmdp.networks.mlp import MLP, Dense
from latentmdp.objectives.base import Loss, Objective
from latentmdp.objectives.batch import Batch
from latentmdp.ranges import Positive, Size, Weight
from latentmdp.spec import Needs

_PROJECTION = 32


@gin.configurable
class FrameCodes(Objective):
    """Three losses that give the encoder far more to learn from than rewards do.

    'code_contrast' asks that the codes of a frame's two views pick each other out of the batch.
    'code_action' asks that a latent and the next frame's code tell the action between them.
    'code_prediction' asks that a latent, whether encoded or imagined, give the code of its newest
    frame in the other view, and the action that led to it. No loss predicts pixels. Where the
    environment renders one view, the first loss is left out and the last uses that view. Without
    an image there are no losses.

    Args:
        contrast_weight: Of 'code_contrast'.
        action_weight: Of 'code_action'.
        prediction_weight: Of 'code_prediction'.
        temperature: Divides the cosine similarity of the contrast.
        hidden: The width of the layer that tells the action.
        steps: The last imagined step that must give its code. 1 asks it of no imagined latent.
    """

    def __init__(
        self,
        contrast_weight: Weight = 0.3,
        action_weight: Weight = 5.0,
        prediction_weight: Weight = 2.0,
        temperature: Positive = 0.1,
        hidden: Size = 128,
        steps: Size = 2,
    ) -> None:
        self._weights = contrast_weight, action_weight, prediction_weight
        self._temperature, self._hidden, self._steps = temperature, hidden, steps

    def attach(self, model: WorldModel) -> None:
        if not model.codes_frames:
            raise UserError("FrameCodes needs @FrameEncoder as the agent's encoder.")
        self.needs = Needs(self._steps, min(model.spec.views, 2))
        if model.spec.has_image:
            self.projection = Dense(_PROJECTION, "projection")
            self.inverse = MLP((self._hidden,), model.spec.actions, "inverse")
            self.decoder = Dense(model.encoder.code_size + model.spec.actions, "decoder")

    def losses(self, batch: Batch) -> dict[str, Loss]:
        if not batch.spec.has_image:
            return {}
        encoded, (contrast, action, prediction) = batch.encoded(), self._weights
        terms = {
            "code_action": Loss(self._action_error(batch, encoded), action),
            "code_prediction": Loss(self._prediction_error(batch), prediction),
        }
        if self.needs.views > 1:
            terms["code_contrast"] = Loss(
                self._contrast(encoded.codes, batch.whole.context.shape[2]), contrast
            )
        return terms

    def _contrast(self, codes: tf.Tensor, views: int) -> tf.Tensor:
        projected = unit(self.projection(tf.reshape(codes, [-1, codes.shape[-1]])))
        first, second = tf.split(projected, views)[:2]
        logits = tf.matmul(first / self._temperature, second, transpose_b=True)
        return tf.nn.sparse_softmax_cross_entropy_with_logits(tf.range(first.shape[0]), logits)

    def _action_error(self, batch: Batch, encoded: Encoded) -> tf.Tensor:
        """The next latent may hold the action itself, but the next frame's code cannot."""
        whole, after = batch.whole, encoded.noisy[:, batch.spec.frame_stack :]
        given = tf.concat([encoded.latents[:, :-1], after], -1)
        guess = self.inverse(tf.reshape(given, [-1, given.shape[-1]]))
        guess = tf.reshape(guess, [-1, *whole.action.shape])
        if batch.spec.discrete:
            error = -tf.reduce_sum(whole.action * tf.nn.log_softmax(guess), -1)
        else:
            error = norm(guess - whole.action, "mean_squared")
        return error * tf.sequence_mask(whole.length, whole.reward.shape[1], tf.float32)

    def _prediction_error(self, batch: Batch) -> tf.Tensor:
        imagined = range(1, self._steps + 1) if self._steps > 1 else ()
        pairs = [(1, batch.latent(1)), *((step, batch.imagined(step)) for step in imagined)]
        steps, latents = zip(*pairs, strict=True)
        view = self.needs.views - 1
        codes = tf.stop_gradient(tf.concat([batch.code(step, view) for step in steps], 0))
        actions = tf.concat([batch.window.action[:, step - 1] for step in steps], 0)
        inside = tf.concat([batch.inside(step - 1) for step in steps], 0)
        # Doubled, an action varies about as much as a code's coordinate.
        error = self.decoder(tf.concat(latents, 0)) - tf.concat([codes, 2 * actions], -1)
        return inside * norm(error, "mean_squared")
