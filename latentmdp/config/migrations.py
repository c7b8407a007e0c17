"""Gives the settings that an earlier release stored the meaning that they had then.

A stored config spells out every setting of its day. So only a setting that it lacks, or one whose
meaning has changed, needs anything here.
"""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from latentmdp.config.statements import Binding, Reference, Statement

# How the code acted before each of these settings existed, where that is not today's default.
FORMER: dict[str, Any] = {
    "Dataset.action_bounds": (-1, 1),
    "Dataset.action_row": "before",
    "Dataset.check_env": False,
    "Dataset.split": "order",
    "Encoder.bfloat16": False,
    "Observations.stack_vectors": False,
    "RewardModel.normalized": False,
    "SAC.twins": "min",
    "SAC.views": 1,
    "Squares.standardize": False,
    "WorldModelAgent.code_losses": False,
    "WorldModelAgent.compresses_values": False,
    "WorldModelAgent.model_losses": False,
    "train.updates_per_call": 1,
}
# These values are what None stands for today.
_NOW_NONE = {
    "DeepMDP.next_latent": "stopped",  # Under a relative distance it meant 'trained'.
    **{f"{agent}.encoder": Reference("Encoder", False) for agent in ("SAC", "C51", "DrQV2")},
    **{f"{objective}.model": Reference("DeepMDP", True) for objective in ("RCB", "DBC")},
}
_OWN_ENVS = "ControlEnv", "AtariEnv", "DonutWorld"  # These give images, and count their frames.
_MARK = "# Parameters for train:"


def is_stored(file: Path | None) -> bool:
    """Whether a run or a study wrote this gin file."""
    return bool(file and _MARK in file.read_text("utf-8-sig", errors="replace"))


def upgraded(statements: Sequence[Statement]) -> Iterator[Statement]:
    """The statements, with those of each stored config brought up to date."""
    for file, group in itertools.groupby(statements, lambda x: getattr(x, "file", None)):
        if is_stored(file):
            own = {x.key: x for x in group if isinstance(x, Binding)}
            first = next(iter(own.values()))
            for key, value in current({key: x.value for key, x in own.items()}).items():
                name, _, parameter = key.rpartition(".") if "." in key else (key, "", "")
                binding = own.get(key, first)
                yield dataclasses.replace(binding, name=name, parameter=parameter, value=value)
        else:
            yield from group


def current(stored: Mapping[str, Any]) -> dict[str, Any]:
    """A stored config's values by key, as today's code must be given them."""
    values, formers, now_none = dict(stored), FORMER, _NOW_NONE
    env, data = (getattr(stored.get(f"train.{key}"), "name", "") for key in ("env", "data"))
    if env not in _OWN_ENVS or stored.get("train.wrappers"):
        formers = FORMER | {"Observations.count_skipped_frames": False}
    elif data != "Dataset" and not stored.get("ControlEnv.true_state"):
        now_none = _NOW_NONE | {"Encoder.layer_norm": True}
    for name in dict.fromkeys(key.rpartition(".")[0] for key in stored):
        scope, slash, selector = name.rpartition("/")
        for key, former in formers.items():
            if key.startswith(f"{selector}."):
                values.setdefault(scope + slash + key, former)
    for key, value in stored.items():
        if now_none.get(key.rpartition("/")[2]) == value:
            values[key] = None
    return values
