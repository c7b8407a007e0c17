"""Fits the weights that an earlier release stored to today's agent."""

import re
from collections.abc import Mapping

import keras
import numpy as np

from latentmdp.agents.compiled import CompiledAgent

_PROJECTION = re.compile(r"(.*/)?objective\d+/(.*/)?projection/kernel(/[mv])?")
# Up to version 0.3, a part that DeepMDP brought was stored under that objective's name.
_BROUGHT = re.compile(r"objective\d+/(?:[^/]+/)*?(transition|reward)/")


def migrate(stored: Mapping[str, np.ndarray], compiled: CompiledAgent) -> dict[str, np.ndarray]:
    """`stored`, with the arrays that earlier versions named otherwise, left out or cut short."""
    variables = compiled.variables()
    arrays = {x if x in variables else _BROUGHT.sub(r"model/\1/", x, 1): stored[x] for x in stored}
    # Bare variables and layers in dicts were neither trained nor saved, so they are as they began.
    unsaved = [
        re.compile(rf"(.*/)?{re.escape(name)}(/.*)?")
        for name, part in compiled.parts.items()
        if name.startswith("objective")
        and ("[" in name or not isinstance(part, keras.layers.Layer))
    ]
    for name, variable in variables.items():
        if name not in arrays:
            if any(pattern.fullmatch(name) for pattern in unsaved):
                arrays[name] = variable.numpy()
        elif _PROJECTION.fullmatch(name) and stored[name].ndim == 2:
            # ViewContrast left out the last features even where they were not the context. Weights
            # of zero on those features give the same projection.
            missing = variable.shape[0] - len(stored[name])
            if missing == compiled.spec.context_size:
                arrays[name] = np.pad(stored[name], [(0, missing), (0, 0)])
    return arrays
