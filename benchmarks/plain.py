"""DBC's update as its paper lays it out: each loss encodes for itself and has its own optimiser."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from latentmdp.agents.base import total
from latentmdp.agents.optimization import follow
from latentmdp.agents.sac import SAC
from latentmdp.objectives import Batch, Loss
from latentmdp.spec import Window

Terms = Callable[[Batch], dict[str, Loss]]


def separate_losses(agent: SAC) -> dict[str, Terms]:
    """The three losses that reach the encoder."""

    def only(*names: str) -> Terms:
        return lambda batch: {k: v for k, v in agent.objective_losses(batch).items() if k in names}

    return {
        "critic": lambda batch: {"critic": agent.critic_loss(batch)[0]},
        "bisimulation": only("bisimulation"),
        "model": only("reward", "transition"),
    }


class PlainUpdate:
    """It trains a `dbc_walker` agent's networks, with a compiled step for each loss."""

    def __init__(self, agent: SAC) -> None:
        self._agent, encoder = agent, agent.encoder.trainable_variables
        weights = {
            "critic": encoder + agent.critic.trainable_variables,
            "bisimulation": encoder,
            "model": encoder + agent.objective_weights,
        }
        self._steps = [self._step(f, weights[name]) for name, f in separate_losses(agent).items()]
        self._actor_step = self._step(self._actor_loss, agent.actor.trainable_variables)

    def __call__(self, window: Window, count: int) -> None:
        key = np.array([0, count], np.int32)
        for step in self._steps:
            step(window, key).numpy()
        if count % 2:
            self._actor_step(window, key).numpy()
            follow(self._agent.target_critic, self._agent.critic, 0.01)
            follow(self._agent.target_encoder, self._agent.encoder, 0.005)

    def _actor_loss(self, batch: Batch) -> dict[str, Loss]:
        agent, features = self._agent, tf.stop_gradient(batch.embedding().features)
        action, log_density = agent._sample(features, batch.seed("action"))
        q = tf.reduce_min(agent.critic(features, action), 0)
        return {"actor": Loss(agent.temperature.alpha * log_density - q)}

    def _step(self, terms: Terms, weights: list[keras.Variable]) -> Any:
        optimizer = keras.optimizers.Adam(1e-3)
        optimizer.build(weights)

        @tf.function(autograph=False)
        def step(window: Window, key: tf.Tensor) -> tf.Tensor:
            with tf.GradientTape() as tape:
                loss = total(terms(self._agent.batch(window, key, 0.0)))[0]
            optimizer.apply(tape.gradient(loss, weights))
            return loss

        return step
