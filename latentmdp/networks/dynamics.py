"""The world model's layers that read a latent and an action. Discrete actions are one-hot."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import gin
import keras
import numpy as np
import tensorflow as tf

from latentmdp.core.norms import flatten
from latentmdp.errors import UserError
from latentmdp.networks import kernels
from latentmdp.networks.mlp import ActionMLP, Activation
from latentmdp.networks.standardizing import RunningScale, Standardize
from latentmdp.ranges import Positive, Size


class Prediction(NamedTuple):
    """Diagonal Gaussians over the flattened next latent, each [members, batch, dim].

    A deterministic model's `std` is zero.
    """

    mean: tf.Tensor
    std: tf.Tensor

    def expected(self, shape: Sequence[int]) -> tf.Tensor:
        """The mean over the members, as [batch, *shape]."""
        return tf.reshape(tf.reduce_mean(self.mean, 0), [-1, *shape])


class Transition(keras.layers.Layer):
    """Maps (latent, action) to a `Prediction`."""

    gaussian = False
    per_action = False


@gin.register
class DenseTransition(Transition):
    """A perceptron, or an ensemble of them.

    Args:
        hidden: Widths of the hidden layers.
        members: The ensemble's size.
        gaussian: Whether it predicts a standard deviation too.
        layer_norm: Whether hidden layers are normalised.
        per_action: One prediction for each discrete action, instead of the action as an input.
        activation: Of the mean. It should match the latent's.
        max_std: The standard deviation is a sigmoid between 1e-4 and this.
    """

    def __init__(
        self,
        hidden: Sequence[Size] = (768,),
        members: Size = 5,
        gaussian: bool = True,
        layer_norm: bool = True,
        per_action: bool = False,
        activation: Activation = "linear",
        max_std: Positive = 10.0,
    ) -> None:
        super().__init__(name="transition")
        self.hidden, self.members, self.layer_norm = hidden, members, layer_norm
        self.gaussian, self.per_action, self.max_std = gaussian, per_action, max_std
        self.activation = keras.activations.get(activation)

    def build(self, latent_shape: Sequence[int], action_shape: Sequence[int]) -> None:
        outputs = math.prod(latent_shape[1:]) * (2 if self.gaussian else 1)
        self.net = ActionMLP(self.hidden, outputs, self.layer_norm, self.members, self.per_action)

    def call(self, latent: tf.Tensor, action: tf.Tensor) -> Prediction:
        output = self.net(latent, action)
        if not self.gaussian:
            return Prediction(self.activation(output), tf.zeros_like(output))
        mean, raw_std = tf.split(output, 2, -1)
        return Prediction(self.activation(mean), _std(raw_std, self.max_std))


@gin.register
class ConvTransition(Transition):
    """One convolution for each discrete action, on a feature map (DeepMDP, Appendix C.3.2).

    Only the taken action's convolution is computed.

    Args:
        kernel_size: Its height and width.
        gaussian: Whether it predicts a standard deviation too.
        activation: Of the mean. It should match the latent's.
        max_std: The standard deviation is a sigmoid between 1e-4 and this.
        start_as_identity: Whether the untrained model predicts no change.
        predicts_change: The convolution reads the standardised latent, and its output is added to
            the latent. It starts at zero, whatever `start_as_identity` is.
    """

    per_action = True

    def __init__(
        self,
        kernel_size: Size = 3,
        gaussian: bool = False,
        activation: Activation = "relu",
        max_std: Positive = 10.0,
        start_as_identity: bool = False,
        predicts_change: bool = False,
    ) -> None:
        super().__init__(name="transition")
        self.start_as_identity = start_as_identity
        self.standardize = Standardize() if predicts_change else None
        self.kernel_size, self.gaussian, self.max_std = kernel_size, gaussian, max_std
        self.activation = keras.activations.get(activation)

    def build(self, latent_shape: Sequence[int], action_shape: Sequence[int]) -> None:
        if len(latent_shape) != 4:
            raise UserError("ConvTransition needs a feature map: set Encoder.latent_size = None.")
        channels, actions = latent_shape[-1], action_shape[-1]
        inputs, outputs = self.kernel_size**2 * channels, channels * (2 if self.gaussian else 1)
        limit = (3 / inputs) ** 0.5
        start = keras.initializers.RandomUniform(-limit, limit)
        if self.standardize:
            start = keras.initializers.Zeros()
        elif self.start_as_identity:
            center = (self.kernel_size - 1) // 2 * (self.kernel_size + 1) * channels
            identity = np.eye(inputs, outputs, -center) * (np.arange(outputs) < channels)
            start = keras.initializers.Constant(identity)
        self.kernel = self.add_weight((actions, inputs, outputs), start, name="kernel")
        self.bias = self.add_weight((actions, outputs), "zeros", name="bias")

    def call(self, latent: tf.Tensor, action: tf.Tensor) -> Prediction:
        _, height, width, channels = latent.shape
        read = self.standardize(latent) if self.standardize else latent
        columns = _neighborhoods(read, self.kernel_size)
        output = columns @ tf.tensordot(action, self.kernel, 1) + (action @ self.bias)[:, None]
        mean, *raw_std = (
            tf.reshape(part, [1, -1, height * width * channels])
            for part in (tf.split(output, 2, -1) if self.gaussian else [output])
        )
        if self.standardize:
            mean += flatten(latent)
        std = _std(raw_std[0], self.max_std) if self.gaussian else tf.zeros_like(mean)
        return Prediction(self.activation(mean), std)


class _ScalarModel(keras.layers.Layer):
    def __init__(
        self, hidden: Sequence[Size] = (512,), layer_norm: bool = True, per_action: bool = False
    ) -> None:
        super().__init__(name="model")
        self.per_action = per_action
        self.net = ActionMLP(hidden, 1, layer_norm, per_action=per_action)

    def call(self, latent: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        return self.net(latent, action)[0, :, 0]


@gin.register
class RewardModel(_ScalarModel):
    """Maps (latent, action) to a reward [batch].

    Args:
        hidden: Widths of the hidden layers.
        layer_norm: Whether hidden layers are normalised.
        per_action: One prediction for each discrete action, instead of the action as an input.
        normalized: Whether it learns in units of the rewards' running root mean square, so that
            its loss does not depend on their scale. It still predicts the rewards themselves.
    """

    def __init__(
        self,
        hidden: Sequence[Size] = (512,),
        layer_norm: bool = True,
        per_action: bool = False,
        normalized: bool = True,
    ) -> None:
        super().__init__(hidden, layer_norm, per_action)
        self.running = RunningScale() if normalized else None

    def build(self, latent_shape: Sequence[int], action_shape: Sequence[int]) -> None:
        """The layers build themselves at the first call."""

    def in_rewards(self, x: tf.Tensor) -> tf.Tensor:
        """`x`, which is in the unit that it learns in."""
        return x * self.running.value if self.running else x

    def call(self, latent: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        return self.in_rewards(super().call(latent, action))


@gin.register
class ContinueModel(_ScalarModel):
    """Maps (latent, action) to the logit [batch] that the next state is not terminal.

    Args:
        hidden: Widths of the hidden layers.
        layer_norm: Whether hidden layers are normalised.
        per_action: One prediction for each discrete action, instead of the action as an input.
    """


def check_actions(model: Transition | RewardModel | ContinueModel, discrete: bool) -> None:
    if model.per_action and not discrete:
        raise UserError("A model with one prediction per action needs discrete actions.")


@kernels.compiled
def _neighborhoods(x: tf.Tensor, size: int) -> tf.Tensor:
    """[batch, positions, size² · channels]. Without XLA, the gradient is very slow."""
    _, height, width, channels = x.shape
    border = [(size - 1) // 2, size // 2]
    padded = tf.pad(x, [[0, 0], border, border, [0, 0]])
    windows = [padded[:, i : i + height, j : j + width] for i in range(size) for j in range(size)]
    return tf.reshape(tf.concat(windows, -1), [-1, height * width, size**2 * channels])


def _std(raw: tf.Tensor, highest: float) -> tf.Tensor:
    return 1e-4 + (highest - 1e-4) * tf.sigmoid(raw)
