"""Reads the replay in another run's folder."""

import collections
import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from latentmdp.config import gin_files
from latentmdp.data.datasets import reader
from latentmdp.envs.actions import Actions
from latentmdp.envs.interface import Interface
from latentmdp.envs.layout import Image, Layout, Part, Vector
from latentmdp.errors import UserError
from latentmdp.storage.checkpoints import Checkpoints
from latentmdp.storage.folder import RunFolder
from latentmdp.storage.ring import Rows

_COLUMNS = ("pixels", "context", "action", "reward", "terminal", "last", "pose")


class RunReplay(reader.Reader):
    """What its newest checkpoint holds. `env` is the reading run's environment."""

    def __init__(self, folder: RunFolder, settings: str, env: Interface | None) -> None:
        checkpoint = Checkpoints(folder.path / "checkpoints").load(verify_replay=False)
        if not (checkpoint and checkpoint.parts):
            raise UserError(f"The run in {folder.path} has stored no replay to learn from.")
        self._checkpoint, self.files = checkpoint, [checkpoint.path]
        with reader.naming(folder.config_path):
            bound = gin_files.values(settings)
        self._block = bound.get("train.episodes_per_block", 1)
        experience = checkpoint.group("experience")
        self._streams = len(experience["episode"])
        self.rows = self._streams * sum(stop - start for start, stop in checkpoint.parts)
        interface = checkpoint.interface or self._infer_interface(folder, env)
        # Version 0.3 stored no action repeat, and counted a step as one frame if ALE skipped some.
        counted = checkpoint.frames // max(int(experience["steps"]), 1)
        sure = counted > 1 or bound.keys() & {"ControlEnv.action_repeat", "AtariEnv.action_repeat"}
        repeat = interface.action_repeat or (counted if sure or not env else env.action_repeat)
        self.interface = dataclasses.replace(interface, action_repeat=repeat)

    def blocks(self) -> Iterator[tuple[Path, Rows]]:
        return ((self._checkpoint.path, _joined(pieces)) for pieces in self._pieces())

    def _pieces(self) -> Iterator[list[Rows]]:
        begun: dict[tuple[int, int], list[Rows]] = collections.defaultdict(list)
        for part in self._parts():
            # Replay from version 0.2 may have no poses.
            if pose := self.interface.layout.pose:
                part.setdefault("pose", np.full((*part["last"].shape, *pose.shape), np.nan))
            for stream in range(self._streams):
                block = part["episode"][:, stream] // self._block
                for number in np.unique(block):
                    rows = {k: part[k][block == number, stream] for k in _COLUMNS if k in part}
                    begun[stream, number].append(rows)
                for key in [key for key in begun if key[0] == stream and key[1] < block[-1]]:
                    yield begun.pop(key)
        yield from begun.values()

    def _parts(self) -> Iterator[Rows]:
        parts = self._checkpoint.replay()
        for path in self._checkpoint.part_paths:
            with reader.naming(path):
                _, rows = next(parts)
            yield rows

    def _infer_interface(self, folder: RunFolder, env: Interface | None) -> Interface:
        """Version 0.2 stored none, and it knew only `pixels` and `context`."""
        most = 0
        for part in self._parts():
            if part["action"].dtype.kind == "f":
                actions = Actions.plain(False, part["action"].shape[-1])
                break
            most = max(most, int(part["action"].max()) + 1)
        else:
            actions = Actions.plain(True, max(most, env.actions.count if env else 0))
        arrays = {name: ((name,), x.shape[2:], str(x.dtype)) for name, x in part.items()}
        layout = Layout(
            (Image(*arrays["pixels"], "VHWC", 0, 255),),
            (Vector(*arrays["context"], per_view=True),) if part["context"].size else (),
            Part(*arrays["pose"]) if "pose" in arrays else None,
        )
        task = (folder.summary() or {}).get("environment")
        return Interface(task or folder.path.name, layout, reader.played_as(actions, env), task)


def _joined(pieces: list[Rows]) -> Rows:
    rows = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
    rows["last"][-1] = True  # The run may have stopped within an episode.
    return rows
