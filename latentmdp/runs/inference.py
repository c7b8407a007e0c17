"""A trained agent as TensorFlow functions, which are also what a SavedModel holds."""

import functools
import logging
import re
from pathlib import Path
from typing import Any

import tensorflow as tf
from gymnasium import spaces

from latentmdp.agents.base import Agent
from latentmdp.envs import slots
from latentmdp.errors import UserError
from latentmdp.networks import kernels
from latentmdp.networks.encoders import embed
from latentmdp.objectives.deepmdp import find_model
from latentmdp.runs import files

FORMAT = 1

log = logging.getLogger(__name__)


def functions(agent: Agent, action_space: spaces.Space) -> dict[str, Any]:
    """`encode`, `act` if it has a policy, and `predict` if it has a latent model.

    They take batches of any size, and actions are the environment's own.
    """
    spec, (scale, offset) = agent.spec, slots.action_map(action_space)
    kind = tf.int64 if spec.discrete else tf.float32
    scale, offset = scale.astype(kind.as_numpy_dtype), offset.astype(kind.as_numpy_dtype)
    state = [
        tf.TensorSpec([None, spec.frame_stack, *spec.frame_shape], tf.uint8, "pixels"),
        tf.TensorSpec([None, spec.context_size], tf.float32, "context"),
    ]
    compiled = functools.partial(tf.function, autograph=False)

    def encode(pixels: tf.Tensor, context: tf.Tensor) -> tf.Tensor:
        return embed(agent.encoder, pixels, context).latent

    def act(pixels: tf.Tensor, context: tf.Tensor) -> tf.Tensor:
        action = agent.best_action(embed(agent.encoder, pixels, context).features)
        own = offset + scale * tf.reshape(action, [-1, *scale.shape])
        if isinstance(action_space, spaces.Box):
            return tf.clip_by_value(own, action_space.low, action_space.high)
        return own

    found = {"encode": compiled(encode, state)}
    if agent.acts:
        found["act"] = compiled(act, state)
    if model := find_model(agent.objectives):

        def predict(latent: tf.Tensor, action: tf.Tensor) -> dict[str, tf.Tensor]:
            if spec.discrete:
                return model.imagine(latent, tf.one_hot(action - offset, spec.actions))
            unit = tf.math.divide_no_nan(action - offset, scale)
            return model.imagine(latent, tf.reshape(unit, [-1, spec.actions]))

        shape = found["encode"].get_concrete_function().output_shapes[1:]
        step = [
            tf.TensorSpec([None, *shape], tf.float32, "latent"),
            tf.TensorSpec([None, *scale.shape], kind, "action"),
        ]
        found["predict"] = compiled(predict, step)
    return found


@kernels.without_xla()
def export(named: dict[str, Any], path: Path) -> None:
    """Writes `functions`' result as a SavedModel, with only the weights that they read.

    It holds plain operations only, because not every program that serves models has XLA.
    """
    check_destination(path)
    plain = {name: function.python_function for name, function in named.items()}

    def serving_default(pixels: tf.Tensor, context: tf.Tensor) -> dict[str, tf.Tensor]:
        outputs = {"latent": "encode", "action": "act"}
        return {key: plain[name](pixels, context) for key, name in outputs.items() if name in plain}

    module, signatures = tf.Module(), {}
    for name, function in named.items():  # Anew, since the graphs that they hold may need XLA.
        traced = tf.function(plain[name], function.input_signature, autograph=False)
        setattr(module, name, traced)
        signatures[name] = traced.get_concrete_function()
    default = tf.function(serving_default, named["encode"].input_signature, autograph=False)
    signatures["serving_default"] = default.get_concrete_function()
    module.weights = [x for function in signatures.values() for x in function.variables]
    module.format = tf.Variable(FORMAT, trainable=False)
    with files.explaining(path), files.new_folder(path) as partial:
        tf.saved_model.save(module, str(partial), signatures)
    if re.search(r"\[.*\]|\\", str(path)):
        log.warning(
            "The export is whole, but tf.saved_model.load would read %s as a pattern and find "
            "nothing. Load it through a link with a plain name, or from inside that folder as '.'.",
            path,
        )


def check_destination(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise UserError(f"{path} already exists. Export to a new or empty folder.")
