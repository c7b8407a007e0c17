"""Decides which of a dataset's episodes are held out, and keeps the record of it."""

import json
import os
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from latentmdp import seeds
from latentmdp.storage.ring import Rows


class Split:
    """It is shown each block of episodes in turn.

    Unless it goes `in_order`, a block's side is drawn from its own content. So no other file, name
    or seed can move it, and a copy of it lands on the same side.
    """

    def __init__(self, files: Sequence[Path], share: float, in_order: bool) -> None:
        self._share, self._in_order = share, in_order
        self._folder = Path(os.path.commonpath([x.parent for x in files]))
        self._files: dict[str, dict[str, Any]] = {
            self._name(x): {"episodes": 0, "steps": 0, "held_out": []} for x in files
        }
        self._blocks, self._reward, self._draws = 0, 0.0, set[float]()

    def assign(self, file: Path, block: Rows, kept: Rows) -> bool:
        """Whether the block is held out. Only its start is `kept` if the dataset is cut there."""
        last, record = kept["last"], self._files[self._name(file)]
        if self._in_order:
            held = int((self._blocks + 1) * self._share) > int(self._blocks * self._share)
        elif last.all():  # It has no step.
            held = False
        else:
            self._draws.add(draw := _draw(block))
            held = draw < self._share
        first, self._blocks = record["episodes"], self._blocks + 1
        record["episodes"] += int(last.sum())
        record["steps"] += int(np.sum(~last))
        record["held_out"] += range(first, record["episodes"]) if held else ()
        self._reward += kept["reward"][1:][~last[:-1]].sum(dtype=float)
        return held

    def share_for_both_sides(self) -> float:
        """Its own, unless the draws of a few episodes have all fallen on one side of that."""
        draws = sorted(self._draws)
        if not (self._share and draws) or draws[0] < self._share <= draws[-1]:
            return self._share
        if len(draws) == 1:
            return min(self._share, draws[0])  # It is trained on.
        return draws[1] if self._share <= draws[0] else draws[-1]

    def describe(self) -> str:
        steps, episodes = (sum(x[k] for x in self._files.values()) for k in ("steps", "episodes"))
        held = sum(len(x["held_out"]) for x in self._files.values())
        text = (
            f"Read {steps:,} steps in {episodes:,} episodes from {_listed(list(self._files))} in "
            f"{self._folder}. Their mean return is {self._reward / episodes:.4g}."
        )
        if not held:
            return f"{text} None is held out, so every figure is measured on the training data."
        return f"{text} It trains on {episodes - held:,}, and measures on the other {held:,}."

    def to_json(self) -> str:
        return json.dumps(self._files)

    def changes(self, stored: str) -> str:
        """A clause that names the files in which it differs from an earlier `to_json`."""
        old, new = json.loads(stored), self._files
        kinds = {"new": new.keys() - old.keys(), "gone": old.keys() - new.keys()}
        if not any(kinds.values()):
            kinds = {"changed": {name for name in old if old[name] != new[name]}}
        named = [f"{kind}: {_listed(sorted(names))}" for kind, names in kinds.items() if names]
        return f" ({'; '.join(named)})" if named else ""

    def _name(self, file: Path) -> str:
        return str(file.relative_to(self._folder))


def _draw(block: Rows) -> float:
    checksum = 0
    for x in (block["action"][1:], block["reward"][1:], block["pixels"][-1], block["context"][-1]):
        checksum = zlib.crc32(np.asarray(x, np.float32).tobytes(), checksum)
    return seeds.generator(checksum, "held out").random()


def _listed(names: Sequence[str]) -> str:
    if len(names) > 4:
        return f"{len(names):,} files, {names[0]} to {names[-1]}"
    return ", ".join(names)
