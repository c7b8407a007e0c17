"""A user's objective whose weights version 0.2 neither trained nor saved."""

import gin
import keras
import tensorflow as tf

from latentmdp.objectives import Loss, Objective


@gin.configurable
class Scattered(Objective):
    def __init__(self):
        self.heads = {"reward": keras.layers.Dense(1, name="dense")}
        self.scale = tf.Variable(1.0)

    def losses(self, batch):
        predicted = self.scale * self.heads["reward"](batch.latent())[:, 0]
        return {"scattered": Loss(tf.square(predicted - batch.reward))}
