"""Writes a trained agent's functions as a SavedModel. docs/formats.md describes it."""

import logging
import re
from pathlib import Path
from typing import Any

import tensorflow as tf

from latentmdp.errors import UserError
from latentmdp.networks import kernels
from latentmdp.storage import files

FORMAT = 1

log = logging.getLogger(__name__)


@kernels.without_xla()
def write(named: dict[str, Any], path: Path) -> None:
    """Writes `inference.functions`' result as a SavedModel, with only the weights that they read.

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
        raise UserError(f"{path} already exists. Choose a new or empty folder.")
