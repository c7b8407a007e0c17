"""The embedding φ, from pixels and a context to a latent state."""

import functools
from collections.abc import Sequence
from typing import Literal, NamedTuple

import gin
import keras
import tensorflow as tf

from latentmdp.core import norms
from latentmdp.core.norms import flatten
from latentmdp.errors import UserError
from latentmdp.networks import images, initializers
from latentmdp.networks.first_convolution import FirstConvolution
from latentmdp.networks.initializers import Initializer
from latentmdp.networks.mlp import Activation, Dense
from latentmdp.networks.standardizing import Standardize
from latentmdp.ranges import Size, Weight

Convolution = tuple[Size, Size, Size]  # filters, kernel, stride
_SMALL = 32
_DBC = (32, 3, 2), (32, 3, 1), (32, 3, 1), (32, 3, 1)


class Embedding(NamedTuple):
    """What an encoder returns. The two may be the same tensor."""

    features: tf.Tensor  # The agent's input.
    latent: tf.Tensor  # The objectives' input.


def embed(encoder: keras.layers.Layer, pixels: tf.Tensor, context: tf.Tensor) -> Embedding:
    """Calls an encoder on a batch that may be a single state.

    oneDNN can convolve one image a hundred times as slowly as two, so a lone row is doubled.
    """
    if pixels.shape[0] not in (1, None):
        return encoder(pixels, context)
    count = tf.shape(pixels)[0]
    padded = (tf.concat([x, x[: tf.maximum(2 - count, 0)]], 0) for x in (pixels, context))
    return Embedding(*(x[:count] for x in encoder(*padded)))


@gin.register
class Encoder(keras.layers.Layer):
    """ReLU convolutions, then dense layers that also see the context. The default is DBC's.

    Where the observations have no image, the dense layers read the context alone.

    Args:
        convolutions: (filters, kernel, stride) of each. None gives DBC's four of 32 filters, the
            first with a stride of 2. An image under 32 pixels gets a stride of 1, so that none of
            its pixels is lost, and as many layers as it has room for.
        padding: Of the convolutions.
        patch: (filters, size) of a first layer on patches that do not overlap. It equals a
            convolution whose stride is its kernel, and runs as one matrix product.
        trunk: The width of a LayerNorm and ELU layer before the latent. The agent then reads the
            trunk, and the objectives read the latent.
        latent_size: None leaves the last feature map as the latent.
        layer_norm: Whether the latent is normalised. None means where there is an image, since it
            would hide the length of a lone vector.
        activation: Of the latent.
        context_scale: Multiplies the context, whose few numbers join hundreds of features.
            0 hides it.
        pixel_range: What black and white become. Centring the usual pixel speeds learning.
        context_to_agent: Joins the context to the agent's features instead, so that the latent
            depends on the pixels alone.
        bfloat16: Runs the patch layer and the convolutions in it. Weights and all else stay in
            float32. None means on a GPU that has it.
        initializer: How the weights start: 'glorot', 'orthogonal' as in DBC's code, or
            'full_orthogonal' as in DrQ-v2's.
        raw_features: Gives the agent the convolutions' own output, with the context, as its
            features. DBC's actor puts a layer of its own on that; see `SAC.actor_projection`.
        unit_range: Scales each state's last feature map so that it spans 0 to 1, as SPR does.
        standardize: Takes each pixel's running mean away and rescales the rest, so that only what
            moves excites the first layer. It suits a fixed camera and images that are not shifted.
    """

    def __init__(
        self,
        convolutions: Sequence[Convolution] | None = None,
        padding: Literal["valid", "same"] = "valid",
        patch: tuple[Size, Size] | None = None,
        trunk: Size | None = None,
        latent_size: Size | None = 50,
        layer_norm: bool | None = None,
        activation: Activation = "linear",
        context_scale: Weight = 1.0,
        pixel_range: tuple[float, float] = (0.0, 1.0),
        context_to_agent: bool = False,
        bfloat16: bool | None = None,
        initializer: Initializer = "glorot",
        raw_features: bool = False,
        unit_range: bool = False,
        standardize: bool = False,
    ) -> None:
        super().__init__(name="encoder")
        self.context_scale, self.pixel_range = context_scale, pixel_range
        self.context_to_agent, self.raw_features = context_to_agent, raw_features
        self.unit_range = unit_range
        self.standardize = Standardize() if standardize else None
        dense = functools.partial(Dense, initializer=initializer)
        self.patch_size = patch[1] if patch else None
        dtype = "mixed_bfloat16" if (_has_bfloat16() if bfloat16 is None else bfloat16) else None
        self.patch = dense(patch[0], "patch", "relu", dtype=dtype) if patch else None
        self.convolutions = [
            (keras.layers.Conv2D if index or patch else FirstConvolution)(
                *sizes,
                padding,
                activation="relu",
                kernel_initializer=initializers.convolution(initializer),
                dtype=dtype,
                name=f"conv{index}",
            )
            for index, sizes in enumerate(_DBC if convolutions is None else convolutions)
        ]
        self.trunk = dense(trunk, "trunk", "elu", layer_norm=True) if trunk else None
        normalized, self._layer_norm = layer_norm is not False, layer_norm
        self.head = dense(latent_size, "latent", activation, normalized) if latent_size else None
        self._has_image, self._trims = True, convolutions is None

    def keep_context(self, has_image: bool) -> None:
        """Makes sure that the context reaches the agent, and without an image the latent too."""
        self._has_image = has_image
        self.context_to_agent = has_image and (
            self.context_to_agent or not (self.trunk or self.head)
        )
        if not has_image:
            self.standardize, self.patch, self.convolutions = None, None, []
            if self.head:
                self.head.layer_norm = bool(self._layer_norm)

    def build(self, pixels_shape: Sequence[int], context_shape: Sequence[int]) -> None:
        if not self._has_image:
            return
        height, width = pixels_shape[2:4]
        if self.patch_size and (height % self.patch_size or width % self.patch_size):
            raise UserError(
                f"Encoder.patch of size {self.patch_size} does not tile a {height}×{width} image."
            )
        size = min(height, width) // (self.patch_size or 1)
        if self._trims and size < _SMALL:
            self.convolutions[0].strides = (1, 1)
        for index, layer in enumerate(self.convolutions):
            lost = layer.kernel_size[0] - 1 if layer.padding == "valid" else 0
            size = -((lost - size) // layer.strides[0])
            if size < 1 and self._trims:
                self.convolutions = self.convolutions[:index]
                return
            if size < 1:
                raise UserError(f"A {height}×{width} image is too small for Encoder.convolutions.")

    def call(self, pixels: tf.Tensor, context: tf.Tensor) -> Embedding:
        """`pixels` is uint8 [batch, frames, height, width, channels]; `context` is [batch, k]."""
        x = images.patches(pixels, self.patch_size) if self.patch else images.join_frames(pixels)
        x = images.scaled(x, *self.pixel_range)
        x = self.standardize(x) if self.standardize else x
        if self.patch:
            tiles = self.patch(tf.reshape(x, [-1, x.shape[-1]]))
            x = tf.reshape(tiles, [-1, *x.shape[1:3], self.patch.units])
        for layer in self.convolutions:
            x = layer(x)
        x, context = tf.cast(x, tf.float32), self.context_scale * context
        x = norms.unit_range(x) if self.unit_range else x
        if not self._has_image:
            x = context
        elif self.trunk or self.head:
            x = flatten(x) if self.context_to_agent else tf.concat([flatten(x), context], -1)
        trunk = self.trunk(x) if self.trunk else x
        latent = self.head(trunk) if self.head else trunk
        features = x if self.raw_features else trunk if self.trunk else latent
        if self.context_to_agent:
            features = tf.concat([flatten(features), context], -1)
        return Embedding(features, latent)


def _has_bfloat16() -> bool:
    """Whether the learner's device is a GPU that computes in it, as those since the A100 do."""
    cards = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU")[:1])
    return any(card.get("compute_capability", (0, 0)) >= (8, 0) for card in cards)
