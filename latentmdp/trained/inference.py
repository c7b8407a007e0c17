"""A trained agent as TensorFlow functions, which are also what a SavedModel holds."""

import functools
from typing import Any

import numpy as np
import tensorflow as tf
from gymnasium import spaces

from latentmdp.agents import Agent, Step
from latentmdp.envs import slots


def functions(agent: Agent, action_space: spaces.Space) -> dict[str, Any]:
    """`encode`, `act` if it has a policy, and `predict` if it has a latent model.

    They take batches of any size, and actions are the environment's own. An agent that carries
    memory also has `step`, and its `act` takes each state for the first of an episode.
    """
    spec, (scale, offset) = agent.spec, slots.action_map(action_space)
    kind = tf.int64 if spec.discrete else tf.float32
    scale, offset = scale.astype(kind.as_numpy_dtype), offset.astype(kind.as_numpy_dtype)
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
        own = offset + scale * tf.reshape(tf.cast(action, kind), [-1, *scale.shape])
        if isinstance(action_space, spaces.Box):
            own = tf.clip_by_value(own, action_space.low, action_space.high)
        return {"action": own} | {f"memory/{name}": x for name, x in memory.items()}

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
            if spec.discrete:
                unit = tf.one_hot(action - offset, spec.actions)
            else:
                unit = tf.reshape(tf.math.divide_no_nan(action - offset, scale), [-1, spec.actions])
            imagined = model.roll_out(latent, unit[None])
            outputs = {"latent": imagined.latents[0]}
            if imagined.rewards is not None:
                outputs["reward"] = imagined.rewards[0] / agent.reward_scale
            if model.continuation:
                outputs["continues"] = imagined.continues[0]
            return outputs

        shape = found["encode"].get_concrete_function().output_shapes[1:]
        inputs = [
            tf.TensorSpec([None, *shape], tf.float32, "latent"),
            tf.TensorSpec([None, *scale.shape], kind, "action"),
        ]
        found["predict"] = compiled(predict, inputs)
    return found
