"""The baselines that decode pixels (RCB, Section 5; DeepMDP, Section 8.5)."""

import gin
import tensorflow as tf

from latentmdp.errors import UserError
from latentmdp.networks import images
from latentmdp.networks.decoders import Decoder
from latentmdp.objectives.base import Loss, Objective
from latentmdp.objectives.batch import Batch
from latentmdp.ranges import Size, Weight
from latentmdp.spec import Needs, Spec


@gin.configurable
class Reconstruction(Objective):
    """The mean squared error of the decoded frame stack, in [0, 1].

    Args:
        decoder: From the latent to the frames.
        weight: Of the loss.
        views: How many views it is averaged over.
    """

    def __init__(self, decoder: Decoder, weight: Weight = 1.0, views: Size = 1) -> None:
        self.decoder, self.weight, self.needs = decoder, weight, Needs(views=views)

    def build(self, spec: Spec) -> None:
        configure_decoder(self.decoder, spec)

    def losses(self, batch: Batch) -> dict[str, Loss]:
        errors = [
            pixel_error(self.decoder(batch.latent(view=view)), batch.pixels(view=view))
            for view in range(self.needs.views)
        ]
        return {"reconstruction": Loss(tf.stack(errors), self.weight)}


def configure_decoder(decoder: Decoder, spec: Spec) -> None:
    """Sizes a decoder for whole frame stacks."""
    if not spec.has_image:
        raise UserError("A decoder needs images, but these observations are only vectors.")
    height, width, channels = spec.frame_shape
    decoder.configure((height, width, spec.frame_stack * channels))


def pixel_error(decoded: tf.Tensor, pixels: tf.Tensor) -> tf.Tensor:
    """The mean squared error of each row, against a uint8 frame stack scaled to [0, 1]."""
    target = tf.cast(images.join_frames(pixels), tf.float32) / 255
    return tf.reduce_mean(tf.square(decoded - target), [1, 2, 3])
