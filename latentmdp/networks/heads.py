"""The agents' heads: actors, twin critics, and C51's value distribution."""

from collections.abc import Sequence

import keras
import tensorflow as tf

from latentmdp.core.norms import flatten
from latentmdp.core.policies import split_gaussian
from latentmdp.networks.initializers import Initializer
from latentmdp.networks.mlp import MLP, Dense


def _bottleneck(units: int | None, initializer: Initializer) -> keras.layers.Layer:
    if units is None:
        return keras.layers.Identity(name="bottleneck")
    return Dense(units, "bottleneck", "tanh", layer_norm=True, initializer=initializer)


class Actor(keras.layers.Layer):
    """Maps features to the mean and log standard deviation of an unsquashed action."""

    def __init__(
        self,
        hidden: Sequence[int],
        bottleneck: int | None,
        actions: int,
        log_std_range: tuple[float, float],
        projection: int | None = None,
        initializer: Initializer = "glorot",
    ) -> None:
        super().__init__(name="actor")
        self.projection = (
            Dense(projection, "projection", layer_norm=True, initializer=initializer)
            if projection
            else None
        )
        self.bottleneck = _bottleneck(bottleneck, initializer)
        self.mlp = MLP(hidden, 2 * actions, initializer=initializer)
        self.log_std_range = log_std_range

    def call(self, features: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        x = self.projection(flatten(features)) if self.projection else flatten(features)
        return split_gaussian(self.mlp(self.bottleneck(x)), *self.log_std_range)


class DeterministicActor(keras.layers.Layer):
    """Maps features to an action in [-1, 1]."""

    def __init__(
        self, hidden: Sequence[int], bottleneck: int, actions: int, initializer: Initializer
    ) -> None:
        super().__init__(name="actor")
        self.bottleneck = _bottleneck(bottleneck, initializer)
        self.mlp = MLP(hidden, actions, initializer=initializer)

    def call(self, features: tf.Tensor) -> tf.Tensor:
        return tf.tanh(self.mlp(self.bottleneck(flatten(features))))


class TwinCritic(keras.layers.Layer):
    """Maps (features, action) to two Q values, as [2, batch]."""

    def __init__(
        self,
        hidden: Sequence[int],
        bottleneck: int | None,
        layer_norm: bool,
        initializer: Initializer = "glorot",
    ) -> None:
        super().__init__(name="critic")
        self.bottleneck = _bottleneck(bottleneck, initializer)
        self.mlp = MLP(hidden, 1, layer_norm=layer_norm, members=2, initializer=initializer)

    def call(self, features: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        return self.mlp(tf.concat([self.bottleneck(flatten(features)), action], -1))[..., 0]


class CategoricalHead(keras.layers.Layer):
    """Maps features to the logits of each action's return, as [batch, actions, atoms]."""

    def __init__(self, hidden: Sequence[int], actions: int, atoms: int) -> None:
        super().__init__(name="head")
        self.mlp, self.shape = MLP(hidden, actions * atoms), (actions, atoms)

    def call(self, features: tf.Tensor, frozen: bool = False) -> tf.Tensor:
        """If `frozen`, gradients pass through to the features but not to the head's weights."""
        return tf.reshape(self.mlp(flatten(features), frozen=frozen), [-1, *self.shape])
