"""An objective: predict the target encoder's next latent. It works under SAC and under C51."""

import gin
import keras
import tensorflow as tf

from latentmdp.core.norms import flatten
from latentmdp.objectives import Batch, Loss, Objective


@gin.configurable
class SelfPrediction(Objective):
    def __init__(self, hidden: int = 128, weight: float = 1.0) -> None:
        self.weight = weight
        # Layers in attributes are trained and saved with the agent.
        self.head = Predictor(hidden)

    def losses(self, batch: Batch) -> dict[str, Loss]:
        predicted = self.head(flatten(batch.latent()), batch.action)
        observed = flatten(batch.latent(step=1, target=True))
        unit = [tf.math.l2_normalize(x, -1) for x in (predicted, observed)]
        return {"self_prediction": Loss(1 - tf.reduce_sum(unit[0] * unit[1], -1), self.weight)}


class Predictor(keras.layers.Layer):
    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.hidden = keras.layers.Dense(hidden, "relu", name="hidden")

    def build(self, latent_shape: tuple[int, ...], action_shape: tuple[int, ...]) -> None:
        self.last = keras.layers.Dense(latent_shape[-1], name="last")

    def call(self, latent: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        return self.last(self.hidden(tf.concat([latent, action], -1)))
