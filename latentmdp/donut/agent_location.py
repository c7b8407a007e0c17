"""DonutWorld's autoencoder baseline (DeepMDP, Appendix B.2)."""

from collections.abc import Sequence

import gin
import numpy as np
import tensorflow as tf

from latentmdp.core.norms import flatten
from latentmdp.envs import donut
from latentmdp.errors import UserError
from latentmdp.networks.mlp import MLP
from latentmdp.objectives.base import Loss, Objective
from latentmdp.objectives.batch import Batch
from latentmdp.ranges import Size
from latentmdp.spec import Spec


@gin.configurable
class AgentLocation(Objective):
    """A softmax over the pixels where the agent can be.

    Args:
        hidden: Widths of the hidden layers of the perceptron that gives it.
    """

    def __init__(self, hidden: Sequence[Size] = (32, 32)) -> None:
        self.hidden = hidden

    def build(self, spec: Spec) -> None:
        size = spec.frame_shape[0]
        if spec.frame_shape != (size, size, 1) or size % donut.TRACK_PIXELS or spec.frame_stack > 1:
            raise UserError("AgentLocation decodes single frames of DonutWorld only.")
        possible = donut.reachable(size).ravel()
        self._labels = tf.constant(np.cumsum(possible) - 1, tf.int32)
        self.decoder = MLP(self.hidden, int(possible.sum()), "decoder")

    def losses(self, batch: Batch) -> dict[str, Loss]:
        # The brightest pixel, as its row and then its column: far quicker than one long argmax.
        image = batch.pixels()[:, 0, :, :, 0]
        row, column = (tf.argmax(tf.cast(tf.reduce_max(image, a), tf.int32), 1) for a in (2, 1))
        labels = tf.gather(self._labels, row * image.shape[2] + column)
        logits = self.decoder(flatten(batch.latent()))
        return {"location": Loss(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))}
