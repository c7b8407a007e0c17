"""An agent that plans in the world model. It tries random plans, and begins the best of them."""

import gin
import numpy as np
import tensorflow as tf

from latentmdp.agents import Agent, Group, Step


@gin.configurable(denylist=["spec"])
class RandomShooting(Agent):
    """It has no network of its own. Its objectives train the model that it plans in."""

    def __init__(
        self,
        spec,
        encoder,
        objectives,
        model,
        horizon: int = 7,
        plans: int = 64,
        exploration: float = 0.3,
        learning_rate: float = 2e-3,
    ) -> None:
        super().__init__(spec, encoder, objectives, model, discount=0.95)
        self.horizon, self.plans = horizon, plans
        self.exploration, self.learning_rate = exploration, learning_rate

    def groups(self) -> dict[str, Group]:
        return {"adam": Group(self.model_parts(), self.learning_rate, clip_norm=10.0)}

    def initial_memory(self) -> dict[str, np.ndarray]:
        """What is left of the last step's best plan. It competes with the new ones."""
        return {"plan": np.zeros((self.horizon, self.spec.actions), np.float32)}

    def policy(self, step: Step, memory: dict) -> tuple[tf.Tensor, dict]:
        count, seeds = tf.shape(step.first)[0], tf.random.split(step.seed, 3)
        plans = self.random_actions([count, self.plans, self.horizon], seeds[0])
        kept = tf.where(step.first[:, None, None], plans[:, 0], memory["plan"])
        plans = tf.concat([kept[:, None], plans[:, 1:]], 1)

        # Each environment's latent is rolled out under each of its plans, as one batch.
        latent = tf.repeat(self.model.encode(step.pixels, step.context).latent, self.plans, 0)
        actions = tf.reshape(plans, [-1, self.horizon, self.spec.actions])
        imagined = self.model.roll_out(latent, tf.transpose(actions, [1, 0, 2]))
        weights = tf.math.cumprod(self.discount * imagined.continues, exclusive=True)
        returns = tf.reshape(tf.reduce_sum(weights * imagined.rewards, 0), [-1, self.plans])
        best = tf.gather(plans, tf.argmax(returns, 1), batch_dims=1)

        action = best[:, 0]
        if not step.evaluating:
            explores = tf.random.stateless_uniform([count, 1], seeds[1]) < self.exploration
            action = tf.where(explores, self.random_actions([count], seeds[2]), action)
        action = tf.argmax(action, -1) if self.spec.discrete else action
        return action, {"plan": tf.roll(best, -1, 1)}

    def random_actions(self, shape: list, seed: tf.Tensor) -> tf.Tensor:
        """Actions as the model reads them: one-hot if discrete, and within [-1, 1] otherwise."""
        noise = tf.random.stateless_uniform([*shape, self.spec.actions], seed, -1, 1)
        return tf.one_hot(tf.argmax(noise, -1), self.spec.actions) if self.spec.discrete else noise
