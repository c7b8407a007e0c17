"""Finds an agent's weights by name, and has Keras make them."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from latentmdp.agents.base import Agent, Memory, Step
from latentmdp.agents.optimization import Optimizers
from latentmdp.errors import UserError
from latentmdp.networks import parts
from latentmdp.objectives import Batch
from latentmdp.spec import Needs, Spec, Window


def call_every_layer(agent: Agent, batch: Batch, memory: Memory) -> None:
    """Keras makes a layer's weights when it is first called. `memory` is for two rows."""
    batch.embedding(target=True)
    agent.all_losses(batch)
    # These reach the layers that no loss has called.
    model, latent = agent.model, batch.latent()
    calls = {"transition": model.step, "reward": model.reward, "continuation": model.continues}
    for name, call in calls.items():
        if name in model.parts():
            call(latent, batch.action)
    if agent.acts:
        state = batch.pixels()[:2], batch.window.context[:2, 0, 0]
        step = Step(*state, tf.ones(2, tf.bool), False, batch.frames, batch.seed("policy"))
        agent.policy(step, tf.nest.map_structure(tf.constant, memory))


def check_groups(optimizers: Optimizers, found: Mapping[str, parts.Part]) -> None:
    """Refuses an optimiser whose state could not be saved beside the `found` parts."""
    saved = set(map(id, parts.named_variables(found).values()))
    for name, adam in optimizers.items():
        if name in found:
            raise UserError(f"The optimiser group {name!r} has the name of a layer. Rename it.")
        if not saved.issuperset(map(id, adam.weights)):
            raise UserError(
                f"The optimiser group {name!r} has weights that would not be saved. Keep "
                "their layers in attributes of the agent."
            )


def find_parts(agent: Agent) -> dict[str, parts.Part]:
    """A part of the model keeps its name there, also where an objective or the agent holds it."""
    model = agent.model
    found = {"encoder": model.encoder, "target_encoder": model.target_encoder}
    found |= {f"model/{name}": part for name, part in model.parts().items() if name != "encoder"}
    of_model = set(map(id, found.values()))
    for index, objective in enumerate(agent.objectives):
        found |= {
            f"objective{index}/{k}": x for k, x in objective.layers() if id(x) not in of_model
        }
    known = set(map(id, found.values()))
    for name, part in parts.held_by(agent):
        if isinstance(part, parts.Part) and id(part) not in known:
            if found.setdefault(name, part) is not part:
                raise UserError(f"The name {name!r} is the world model's. Rename that attribute.")
            known.add(id(part))
    return found


def made_up_window(spec: Spec, needs: Needs, rows: int = 2) -> Window:
    steps = needs.steps
    shape = (rows, spec.frame_stack + steps, spec.views, *spec.frame_shape)
    return Window(
        pixels=np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8),
        context=np.zeros((rows, steps + 1, spec.views, spec.context_size), np.float32),
        action=np.zeros((rows, steps, spec.actions), np.float32),
        reward=np.zeros((rows, steps), np.float32),
        length=np.full(rows, steps, np.int32),
        terminal=np.zeros(rows, bool),
        partner=np.roll(np.arange(rows, dtype=np.int32), 1),
    )
