"""A latent that lies on a sphere, and the layers that make it and move it."""

from collections.abc import Sequence

import gin
import keras
import tensorflow as tf

from latentmdp.core.norms import flatten
from latentmdp.errors import UserError
from latentmdp.networks.dynamics import Prediction, Transition
from latentmdp.networks.encoders import Embedding
from latentmdp.networks.frame_readers import Squares
from latentmdp.networks.mlp import Dense
from latentmdp.ranges import Size, Weight


def on_sphere(x: tf.Tensor) -> tf.Tensor:
    """Scales the last axis to a root mean square of one."""
    return x * tf.math.rsqrt(tf.reduce_mean(tf.square(x), -1, keepdims=True) + 1e-5)


def in_ball(x: tf.Tensor) -> tf.Tensor:
    """As `on_sphere`, but what is shorter stays as it is."""
    return x * tf.math.rsqrt(tf.maximum(tf.reduce_mean(tf.square(x), -1, keepdims=True), 1.0))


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
        name: str = "mlp",
    ) -> None:
        super().__init__(name=name)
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
        reader: Finds the features of a frame that its code is made from: `@Squares()` or
            `@Waves()`. None gives `Squares` at its defaults.
        code_hidden: Widths of the hidden layers between the features and the code.
        code_size: Of a frame's code.
        code_noise: The standard deviation of the noise that is added to the codes before they are
            joined, in updates only.
        hidden: Widths of the hidden layers between the codes and the latent.
        latent_size: Of the latent.
    """

    def __init__(
        self,
        reader: keras.layers.Layer | None = None,
        code_hidden: Sequence[Size] = (),
        code_size: Size = 64,
        code_noise: Weight = 0.0,
        hidden: Sequence[Size] = (192,),
        latent_size: Size = 64,
    ) -> None:
        super().__init__(name="encoder")
        self.reader = reader or Squares()
        self.code_size, self.code_noise = code_size, code_noise
        self.coder = ScaledMLP(code_hidden, code_size, name="coder")
        self.joiner = ScaledMLP(hidden, latent_size)
        self.has_image, self._has_vectors = True, False

    def keep_context(self, has_image: bool) -> None:
        """Notes that the context holds the environment's own numbers, which may be large."""
        self.has_image, self._has_vectors = has_image, True
        if not has_image:
            self.reader = self.coder = None  # type: ignore[assignment]

    def build(self, pixels_shape: Sequence[int], context_shape: Sequence[int]) -> None:
        """The layers build themselves at the first call."""

    def call(self, pixels: tf.Tensor, context: tf.Tensor) -> Embedding:
        latent = self.join(flatten(self.codes(pixels)), context)
        return Embedding(latent, latent)

    def codes(self, pixels: tf.Tensor) -> tf.Tensor:
        """[batch, frames, code size], from uint8 [batch, frames, height, width, channels]."""
        count, *shape = pixels.shape[1:]
        if not self.has_image:
            return tf.zeros([tf.shape(pixels)[0], count, 0])
        features = self.reader(tf.reshape(pixels, [-1, *shape]))
        return tf.reshape(on_sphere(self.coder(features)), [-1, count, self.code_size])

    def join(self, codes: tf.Tensor, context: tf.Tensor) -> tf.Tensor:
        """The latents, from stacks of codes [batch, frames · code size] and their contexts."""
        if self._has_vectors:
            context = tf.sign(context) * tf.math.log1p(tf.abs(context))
        return on_sphere(self.joiner(tf.concat([codes, context], -1)))


@gin.register
class ResidualTransition(Transition):
    """Adds a perceptron's output to the latent, and scales the sum back onto the sphere.

    However far it is unrolled, its latents are never longer than a `FrameEncoder`'s.

    Args:
        hidden: Widths of the hidden layers.
        shrinks: Whether a prediction may lie inside the sphere. The mean of an uncertain latent
            does, and the squared error is least there.
    """

    def __init__(self, hidden: Sequence[Size] = (192, 192), shrinks: bool = False) -> None:
        super().__init__(name="transition")
        self.hidden, self.shrinks = hidden, shrinks

    def build(self, latent_shape: Sequence[int], action_shape: Sequence[int]) -> None:
        if len(latent_shape) != 2:
            raise UserError("ResidualTransition needs a latent that is a vector.")
        self.net = ScaledMLP(self.hidden, latent_shape[-1], start=0.3)

    def call(self, latent: tf.Tensor, action: tf.Tensor) -> Prediction:
        moved = latent + self.net(tf.concat([latent, action], -1))
        mean = (in_ball if self.shrinks else on_sphere)(moved)[None]
        return Prediction(mean, tf.zeros_like(mean))
