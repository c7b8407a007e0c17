"""What is measured of an agent each time that a line is logged. docs/metrics.md lists it."""

import tensorflow as tf

from latentmdp.agents.base import Agent, Scalars
from latentmdp.core import latent_losses
from latentmdp.core.norms import flatten
from latentmdp.objectives import Batch


def measure(agent: Agent, batch: Batch) -> Scalars:
    """The losses' gradients, the latent's health, the model's error, and each part's own."""
    scalars = _gradient_norms(agent, batch)
    latent = flatten(batch.latent())
    scalars["latent/spread"] = latent_losses.latent_spread(latent)
    if agent.spec.views > 1:
        other = flatten(batch.latent(view=1))
        scalars["latent/denoising_factor"] = latent_losses.denoising_factor(latent, other)
    if agent.model.transition:
        predicted = flatten(agent.model.step(batch.latent(), batch.action))
        observed = flatten(batch.latent(step=1))
        scalars["model/error_at_1"] = latent_losses.relative_error(predicted, observed)
        scalars["model/no_change_error_at_1"] = latent_losses.relative_error(latent, observed)
    scalars |= agent.diagnostics(batch)
    for objective in agent.objectives:
        scalars |= objective.diagnostics(batch)
    return scalars


def _gradient_norms(agent: Agent, batch: Batch) -> Scalars:
    """The norm of each weighted term's gradient on the encoder, for the terms that reach it."""
    with tf.GradientTape(persistent=True) as tape:
        losses = agent.all_losses(batch)
        weighted = {name: x.weight * tf.reduce_mean(x.value) for name, x in losses.items()}
    norms = {}
    for name, loss in weighted.items():
        gradients = tape.gradient(loss, agent.model.encoder.trainable_variables)
        if reached := [gradient for gradient in gradients if gradient is not None]:
            norms[f"gradient/{name}"] = tf.linalg.global_norm(reached)
    return norms
