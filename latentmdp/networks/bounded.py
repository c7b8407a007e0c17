"""A latent that lies on a sphere, and the layers that make it and move it."""

from collections.abc import Sequence

import gin
import keras
import tensorflow as tf

from latentmdp.core.norms import flatten
from latentmdp.errors import UserError
from latentmdp.networks import images
from latentmdp.networks.dynamics import Prediction, Transition
from latentmdp.networks.encoders import Embedding
from latentmdp.networks.mlp import Dense
from latentmdp.ranges import Size


def on_sphere(x: tf.Tensor) -> tf.Tensor:
    """Scales the last axis to a root mean square of one."""
    return x * tf.math.rsqrt(tf.reduce_mean(tf.square(x), -1, keepdims=True) + 1e-5)


class ScaledMLP(keras.layers.Layer):
    """As `MLP`, but the first `scaled` hidden layers are put on a sphere before their ReLU.

    That steadies learning as LayerNorm does, in half the operations. `start` scales the first
    weights of the output layer.
    """

    def __init__(
        self,
        hidden: Sequence[int],
        outputs: int,
        scaled: int = 1,
        members: int | None = None,
        start: float = 1.0,
    ) -> None:
        super().__init__(name="mlp")
        self.stack = [
            Dense(units, f"hidden{index}", "linear" if index < scaled else "relu", members=members)
            for index, units in enumerate(hidden)
        ]
        self.last, self.scaled = Dense(outputs, "output", members=members, scale=start), scaled

    def build(self, shape: Sequence[int]) -> None:
        """The layers build themselves at the first call."""

    def call(self, x: tf.Tensor) -> tf.Tensor:
        for index, layer in enumerate(self.stack):
            x = tf.nn.relu(on_sphere(layer(x))) if index < self.scaled else layer(x)
        return self.last(x)


@gin.register
class FrameEncoder(keras.layers.Layer):
    """Gives each frame a code of its own, and joins a stack's codes and its context into a latent.

    States that share a frame share its code, so a stretch of an episode costs one pass for each of
    its frames. Codes and latents have a root mean square of one. The agent reads the latent.

    Args:
        patch_size: The side of the squares of pixels that the first layer reads.
        filters: The first layer's width, and that of each further one. Each further layer merges
            squares of two by two.
        code_size: Of a frame's code.
        hidden: Widths of the hidden layers between the codes and the latent.
        latent_size: Of the latent.
        pixel_range: What black and white become. Centring the usual pixel speeds learning.
    """

    def __init__(
        self,
        patch_size: Size = 4,
        filters: Sequence[Size] = (24, 48),
        code_size: Size = 64,
        hidden: Sequence[Size] = (192,),
        latent_size: Size = 64,
        pixel_range: tuple[float, float] = (-1.2, 2.8),
    ) -> None:
        super().__init__(name="encoder")
        if not filters:
            raise UserError("FrameEncoder.filters needs at least one width.")
        self.patch_size, self.pixel_range = patch_size, pixel_range
        self.levels = [Dense(units, f"level{i}", "relu") for i, units in enumerate(filters)]
        self.code, self.joiner = Dense(code_size, "code"), ScaledMLP(hidden, latent_size)
        self.has_image, self._has_vectors = True, False

    def keep_context(self, has_image: bool) -> None:
        """Notes that the context holds the environment's own numbers, which may be large."""
        self.has_image, self._has_vectors = has_image, True
        if not has_image:
            self.levels, self.code = [], None  # type: ignore[assignment]

    def build(self, pixels_shape: Sequence[int], context_shape: Sequence[int]) -> None:
        height, width = pixels_shape[2:4]
        side = self.patch_size * 2 ** (len(self.levels) - 1)
        if self.has_image and (height % side or width % side):
            raise UserError(
                f"FrameEncoder.patch_size and FrameEncoder.filters need an image whose sides are "
                f"multiples of {side}, not {height}×{width}."
            )

    def call(self, pixels: tf.Tensor, context: tf.Tensor) -> Embedding:
        latent = self.join(flatten(self.codes(pixels)), context)
        return Embedding(latent, latent)

    def codes(self, pixels: tf.Tensor) -> tf.Tensor:
        """[batch, frames, code size], from uint8 [batch, frames, height, width, channels]."""
        frames, *shape = pixels.shape[1:]
        if not self.has_image:
            return tf.zeros([tf.shape(pixels)[0], frames, 0])
        tiles = images.nested_patches(
            tf.reshape(pixels, [-1, *shape]), self.patch_size, len(self.levels) - 1
        )
        count, size = tiles.shape[1:]
        x = self.levels[0](images.scaled(tf.reshape(tiles, [-1, size]), *self.pixel_range))
        for level in self.levels[1:]:
            x, count = level(tf.reshape(x, [-1, 4 * x.shape[-1]])), count // 4
        code = on_sphere(self.code(tf.reshape(x, [-1, count * x.shape[-1]])))
        return tf.reshape(code, [-1, frames, code.shape[-1]])

    def join(self, codes: tf.Tensor, context: tf.Tensor) -> tf.Tensor:
        """The latents, from stacks of codes [batch, frames · code size] and their contexts."""
        if self._has_vectors:
            context = tf.sign(context) * tf.math.log1p(tf.abs(context))
        return on_sphere(self.joiner(tf.concat([codes, context], -1)))


@gin.register
class ResidualTransition(Transition):
    """Adds a perceptron's output to the latent, and scales the sum back onto the sphere.

    However far it is unrolled, its latents stay as long as a `FrameEncoder`'s.

    Args:
        hidden: Widths of the hidden layers.
    """

    def __init__(self, hidden: Sequence[Size] = (192, 192)) -> None:
        super().__init__(name="transition")
        self.hidden = hidden

    def build(self, latent_shape: Sequence[int], action_shape: Sequence[int]) -> None:
        if len(latent_shape) != 2:
            raise UserError("ResidualTransition needs a latent that is a vector.")
        self.net = ScaledMLP(self.hidden, latent_shape[-1], start=0.3)

    def call(self, latent: tf.Tensor, action: tf.Tensor) -> Prediction:
        mean = on_sphere(latent + self.net(tf.concat([latent, action], -1)))[None]
        return Prediction(mean, tf.zeros_like(mean))
