"""Perceptrons, alone or as an ensemble with stacked weights."""

from collections.abc import Sequence
from typing import Literal

import keras
import tensorflow as tf

from latentmdp.core.norms import flatten
from latentmdp.networks import initializers
from latentmdp.networks.initializers import Initializer

Activation = Literal["relu", "elu", "silu", "tanh", "sigmoid", "linear"]


def normalize(x: tf.Tensor) -> tf.Tensor:
    """Zero mean and unit variance along the last axis."""
    centered = x - tf.reduce_mean(x, -1, keepdims=True)
    return centered * tf.math.rsqrt(tf.reduce_mean(tf.square(centered), -1, keepdims=True) + 1e-5)


class Dense(keras.layers.Layer):
    """A linear map, then optionally LayerNorm, then an activation.

    With `members`, it is that many independent layers run as one product: the input is
    [batch, features] or [members, batch, features] and the output [members, batch, units].
    `scale` multiplies its first weights.
    """

    def __init__(
        self,
        units: int,
        name: str,
        activation: Activation = "linear",
        layer_norm: bool = False,
        members: int | None = None,
        initializer: Initializer = "glorot",
        scale: float = 1.0,
        dtype: str | None = None,
    ) -> None:
        super().__init__(name=name, dtype=dtype)
        self.initializer, self.scale = initializer, scale
        self.units, self.layer_norm, self.members = units, layer_norm, members
        self.activation = keras.activations.get(activation)

    def build(self, shape: Sequence[int]) -> None:
        stack = (self.members,) if self.members else ()
        row = (*stack, 1, self.units) if self.members else (self.units,)
        start = initializers.dense(self.initializer, shape[-1], self.units, self.scale)
        self.kernel = self.add_weight((*stack, shape[-1], self.units), start, name="kernel")
        self.bias = self.add_weight(row, "zeros", name="bias")
        if self.layer_norm:
            self.gain = self.add_weight(row, "ones", name="gain")

    def call(self, x: tf.Tensor, frozen: bool = False) -> tf.Tensor:
        """If `frozen`, the weights get no gradient from this call."""
        read = tf.stop_gradient if frozen else tf.convert_to_tensor
        x = tf.matmul(x, read(self.kernel))
        if self.layer_norm:
            x = normalize(x) * read(self.gain)
        return self.activation(x + read(self.bias))


class MLP(keras.layers.Layer):
    """Hidden ReLU layers and a linear output. `members` is as in `Dense`."""

    def __init__(
        self,
        hidden: Sequence[int],
        outputs: int,
        name: str = "mlp",
        layer_norm: bool = False,
        members: int | None = None,
        initializer: Initializer = "glorot",
    ) -> None:
        super().__init__(name=name)
        self.stack = [
            Dense(units, f"hidden{index}", "relu", layer_norm, members, initializer)
            for index, units in enumerate(hidden)
        ] + [Dense(outputs, "output", members=members, initializer=initializer)]

    def call(self, x: tf.Tensor, frozen: bool = False) -> tf.Tensor:
        for layer in self.stack:
            x = layer(x, frozen=frozen)
        return x

    def build(self, shape: Sequence[int]) -> None:
        """The layers build themselves at the first call."""


class ActionMLP(keras.layers.Layer):
    """A function of a latent and an action, as [members, batch, outputs].

    The action joins the input or, with `per_action`, is one-hot and picks its own outputs.
    """

    def __init__(
        self,
        hidden: Sequence[int],
        outputs: int,
        layer_norm: bool = False,
        members: int = 1,
        per_action: bool = False,
    ) -> None:
        super().__init__(name="net")
        self.hidden, self.outputs, self.layer_norm = hidden, outputs, layer_norm
        self.members, self.per_action = members, per_action

    def build(self, latent_shape: Sequence[int], action_shape: Sequence[int]) -> None:
        outputs = self.outputs * (action_shape[-1] if self.per_action else 1)
        members = self.members if self.members > 1 else None
        self.mlp = MLP(self.hidden, outputs, layer_norm=self.layer_norm, members=members)

    def call(self, latent: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        if not self.per_action:
            output = self.mlp(tf.concat([flatten(latent), action], -1))
            return output if self.members > 1 else output[None]
        shape = [self.members, -1, action.shape[-1], self.outputs]
        return tf.reduce_sum(tf.reshape(self.mlp(flatten(latent)), shape) * action[..., None], 2)
