"""DBC's update as its paper lays it out: each loss encodes for itself and has its own optimiser."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from latentmdp.agents.compiled import CompiledAgent
from latentmdp.agents.sac import SAC
from latentmdp.networks import parts
from latentmdp.objectives import Batch, Loss
from latentmdp.spec import Window

Terms = Callable[[Batch], dict[str, Loss]]


def separate_losses(agent: SAC) -> dict[str, Terms]:
    """The three losses that reach the encoder."""

    def only(*names: str) -> Terms:
        return lambda batch: {k: v for k, v in agent.all_losses(batch).items() if k in names}

    return {
        "critic": agent.losses,
        "bisimulation": only("bisimulation"),
        "model": only("reward", "transition"),
    }


def total(terms: dict[str, Loss]) -> tf.Tensor:
    return tf.add_n([term.weight * tf.reduce_mean(term.value) for term in terms.values()])


class PlainUpdate:
    """It trains a `dbc_walker` agent's networks, with a compiled step for each loss."""

    def __init__(self, compiled: CompiledAgent) -> None:
        self._compiled, self._agent = compiled, compiled.agent
        agent, encoder = self._agent, compiled.agent.model.encoder
        trained = {
            "critic": [encoder, agent.critic],
            "bisimulation": [encoder],
            "model": agent.model_parts(),
        }
        self._steps = [self._step(f, trained[name]) for name, f in separate_losses(agent).items()]
        self._actor_step = self._step(self._actor_loss, [agent.actor])

    def __call__(self, window: Window, count: int) -> None:
        key = np.array([0, count], np.int32)
        for step in self._steps:
            step(window, key).numpy()
        if count % 2:
            self._actor_step(window, key).numpy()
            self._agent.move_targets(tf.constant(count))

    def _actor_loss(self, batch: Batch) -> dict[str, Loss]:
        state = tf.nest.map_structure(tf.stop_gradient, batch.embedding())
        return {"actor": Loss(self._agent.actor_loss(state, batch.seed("action"))[0])}

    def _step(self, terms: Terms, trained: list[keras.layers.Layer]) -> Any:
        optimizer, weights = keras.optimizers.Adam(1e-3), parts.trainable(trained)
        optimizer.build(weights)

        @tf.function(autograph=False)
        def step(window: Window, key: tf.Tensor) -> tf.Tensor:
            with tf.GradientTape() as tape:
                loss = total(terms(self._compiled.batch(window, key, 0.0)))
            optimizer.apply(tape.gradient(loss, weights))
            return loss

        return step
