"""The layers that SPR (Schwarzer et al. 2021) adds to C51: Rainbow's head, and its own model."""

from collections.abc import Sequence

import gin
import keras
import tensorflow as tf

from latentmdp.core.norms import flatten, unit_range
from latentmdp.errors import UserError
from latentmdp.networks.dynamics import Prediction, Transition


class NoisyDense(keras.layers.Layer):
    """A linear map with learned, factorised noise on its weights (Fortunato et al. 2018).

    `noise` is σ₀. At 0 the layer has no weights for noise.
    """

    def __init__(self, units: int, name: str, noise: float) -> None:
        super().__init__(name=name)
        self.units, self.noise = units, noise

    def build(self, shape: Sequence[int]) -> None:
        limit, both = shape[-1] ** -0.5, (shape[-1], self.units)
        uniform, constant = keras.initializers.RandomUniform, keras.initializers.Constant
        self.kernel = self.add_weight(both, uniform(-limit, limit), name="kernel")
        self.bias = self.add_weight(both[1:], uniform(-limit, limit), name="bias")
        if self.noise:
            of_bias = constant(self.noise / self.units**0.5)
            self.kernel_std = self.add_weight(both, constant(self.noise * limit), name="kernel_std")
            self.bias_std = self.add_weight(both[1:], of_bias, name="bias_std")

    def call(self, x: tf.Tensor, seed: tf.Tensor | None = None, frozen: bool = False) -> tf.Tensor:
        """All rows get the same noise, and none without a `seed`."""
        read = tf.stop_gradient if frozen else tf.convert_to_tensor
        y = x @ read(self.kernel) + read(self.bias)
        if seed is None or not self.noise:
            return y
        normal = tf.random.stateless_normal([x.shape[-1] + self.units], seed)
        before, after = tf.split(tf.sign(normal) * tf.sqrt(tf.abs(normal)), [-1, self.units])
        return y + after * ((before * x) @ read(self.kernel_std) + read(self.bias_std))


class DuelingHead(keras.layers.Layer):
    """As `CategoricalHead`, from a stream for the state's value and one for the advantages."""

    def __init__(self, hidden: Sequence[int], actions: int, atoms: int, noise: float) -> None:
        super().__init__(name="head")
        self.shape = actions, atoms
        self.streams = [
            [NoisyDense(units, f"{name}{i}", noise) for i, units in enumerate([*hidden, outputs])]
            for name, outputs in (("value", atoms), ("advantage", actions * atoms))
        ]

    def build(self, shape: Sequence[int]) -> None:
        """The layers build themselves at the first call."""

    def call(
        self, features: tf.Tensor, frozen: bool = False, seed: tf.Tensor | None = None
    ) -> tf.Tensor:
        # Two streams send gradients to the encoder, so each is scaled by 1/√2 (Wang et al. 2016).
        shared = flatten(features)
        shared = tf.stop_gradient(shared) + (shared - tf.stop_gradient(shared)) / 2**0.5
        outputs = []
        for number, stream in enumerate(self.streams):
            x = shared
            for depth, layer in enumerate(stream):
                own = None if seed is None else tf.random.fold_in(seed, 2 * depth + number)
                x = layer(tf.nn.relu(x) if depth else x, seed=own, frozen=frozen)
            outputs.append(x)
        advantage = tf.reshape(outputs[1], [-1, *self.shape])
        return outputs[0][:, None] + advantage - tf.reduce_mean(advantage, 1, keepdims=True)

    def project(self, features: tf.Tensor) -> tf.Tensor:
        """Both streams' first layers side by side, without noise or ReLU."""
        return tf.concat([stream[0](flatten(features)) for stream in self.streams], -1)


@gin.register
class SPRTransition(Transition):
    """Two 3×3 convolutions on a feature map and the action, with batch normalisation between.

    Its output spans 0 to 1, as the latent does under `Encoder.unit_range`.
    """

    def __init__(self) -> None:
        super().__init__(name="transition")

    def build(self, latent_shape: Sequence[int], action_shape: Sequence[int]) -> None:
        if len(latent_shape) != 4:
            raise UserError("SPRTransition needs a feature map: set Encoder.latent_size = None.")
        self.first, self.second = (
            keras.layers.Conv2D(latent_shape[-1], 3, padding="same", activation="relu", name=name)
            for name in ("first", "second")
        )
        self.norm = keras.layers.BatchNormalization(momentum=0.9, epsilon=1e-5, name="norm")

    def call(self, latent: tf.Tensor, action: tf.Tensor) -> Prediction:
        planes = tf.tile(action[:, None, None], [1, *latent.shape[1:3], 1])
        output = self.second(self.norm(self.first(tf.concat([latent, planes], -1))))
        mean = flatten(unit_range(output))[None]
        return Prediction(mean, tf.zeros_like(mean))
