"""A trained agent as TensorFlow functions, which are also what a SavedModel holds."""

import functools
from typing import Any

import numpy as np
import tensorflow as tf

from latentmdp.agents import Agent, Step
from latentmdp.envs.actions import Actions


def functions(agent: Agent, actions: Actions) -> dict[str, Any]:
    """`encode`, `act` if it has a policy, and `predict` if it has a latent model.

    They take batches of any size, and actions are the environment's own. An agent that carries
    memory also has `step`, and its `act` takes each state for the first of an episode. An
    agent with a planner also has `plan` and `value`, which take latents.
    """
    spec = agent.spec
    state = [
        tf.TensorSpec([None, spec.frame_stack, *spec.frame_shape], tf.uint8, "pixels"),
        tf.TensorSpec([None, spec.context_size], tf.float32, "context"),
    ]
    compiled = functools.partial(tf.function, autograph=False)

    model, initial = agent.model, agent.initial_memory()

    def encode(pixels: tf.Tensor, context: tf.Tensor) -> tf.Tensor:
        return model.encode(pixels, context).latent

    def step(
        pixels: tf.Tensor, context: tf.Tensor, first: tf.Tensor, memory: dict[str, tf.Tensor]
    ) -> dict[str, tf.Tensor]:
        memory = {
            name: tf.where(tf.reshape(first, [-1] + [1] * np.ndim(x)), x, memory[name])
            for name, x in initial.items()
        }
        given = Step(pixels, context, first, True, tf.zeros([]), tf.zeros(2, tf.int32))
        action, memory = agent.policy(given, memory)
        return {"action": _own(actions, action)} | {f"memory/{k}": x for k, x in memory.items()}

    def act(pixels: tf.Tensor, context: tf.Tensor) -> tf.Tensor:
        return step(pixels, context, tf.ones(tf.shape(pixels)[:1], tf.bool), initial)["action"]

    found = {"encode": compiled(encode, state)}
    if agent.acts:
        found["act"] = compiled(act, state)
    if agent.acts and initial:
        memory = {k: tf.TensorSpec([None, *x.shape], x.dtype, k) for k, x in initial.items()}
        found["step"] = compiled(step, [*state, tf.TensorSpec([None], tf.bool, "first"), memory])
    if model.transition:

        def predict(latent: tf.Tensor, action: tf.Tensor) -> dict[str, tf.Tensor]:
            imagined = model.roll_out(latent, _of_model(actions, action)[None])
            outputs = {"latent": imagined.latents[0]}
            if imagined.rewards is not None:
                outputs["reward"] = imagined.rewards[0] / agent.reward_scale
            if model.continuation:
                outputs["continues"] = imagined.continues[0]
            return outputs

        shape = found["encode"].get_concrete_function().output_shapes[1:]
        inputs = [
            tf.TensorSpec([None, *shape], tf.float32, "latent"),
            tf.TensorSpec(
                [None, *actions.shape], tf.int64 if spec.discrete else tf.float32, "action"
            ),
        ]
        found["predict"] = compiled(predict, inputs)
    if agent.has_planner:

        def plan(latent: tf.Tensor) -> tf.Tensor:
            steps = agent.plan(latent, tf.zeros(2, tf.int32))
            return tf.stack([_own(actions, action) for action in steps], 1)

        def value(latent: tf.Tensor) -> tf.Tensor:
            return agent.value(latent) / agent.reward_scale

        found |= {"plan": compiled(plan, inputs[:1]), "value": compiled(value, inputs[:1])}
    return found


def _own(actions: Actions, action: tf.Tensor) -> tf.Tensor:
    """As `Actions.own`, for a batch."""
    if actions.discrete:
        return tf.gather(
            actions.table.astype(np.int64), tf.reshape(tf.cast(action, tf.int64), [-1])
        )
    scale, offset, low, high = (x.astype(np.float32) for x in (*actions.line, *actions.bounds))
    unit = tf.reshape(tf.cast(action, tf.float32), [-1, *actions.shape])
    return tf.clip_by_value(offset + scale * unit, low, high)


def _of_model(actions: Actions, own: tf.Tensor) -> tf.Tensor:
    """A batch of the environment's actions as the world model takes them."""
    flat = tf.reshape(own, [-1, len(actions.low)])
    if actions.discrete:
        table = actions.table.astype(np.int64).reshape(actions.count, -1)
        return tf.cast(tf.reduce_all(flat[:, None] == table, -1), tf.float32)
    scale, offset = (x.astype(np.float32).ravel() for x in actions.line)
    return tf.math.divide_no_nan(flat - offset, scale)
