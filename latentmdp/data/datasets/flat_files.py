"""Reads files of flat arrays: V-D4RL's HDF5, and the .npz of Dreamer and of DrQ-v2.

Row t has observation t and the reward that came with it. It has the action that led there, except
in DreamerV3's chunks, where it has the one that was taken next.
"""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from latentmdp.data.datasets import flat_arrays, flat_layout, reader
from latentmdp.data.datasets.flat_actions import Conventions, FlatActions
from latentmdp.data.datasets.flat_arrays import Header
from latentmdp.envs.interface import Interface
from latentmdp.envs.layout import Layout
from latentmdp.envs.observations import Reading
from latentmdp.errors import UserError
from latentmdp.storage.ring import Rows

_FIRST, _LAST = 0, 2  # Of `step_type`.
_MARKS = ("step_type", "is_first", "is_last", "is_terminal", "discount")
_FOREIGN_MARKS = ("done", "terminal", "terminated", "termination", "timeout", "truncated")
_LOGS = ("log_", "log/", "logprob")
# What DreamerV3 keeps beside the observations: its replay's ids and its model's states.
_OF_CHUNKS, _OF_MODELS = ("stepid", "id", "reset", "deter", "stoch"), ("dyn/", "enc/", "dec/")
_SAMPLE = 200  # The rows in which a stack of frames is looked for.


class FlatFiles(reader.Reader):
    """One or more files, each of one or more episodes.

    Args:
        paths: The files, in order.
        title: The dataset's name.
        reading: How observations are read.
        env: The run's environment, if it has one.
        told: What the user says of the actions.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        title: str,
        reading: Reading,
        env: Interface | None,
        told: Conventions,
    ) -> None:
        self._streams, self._reading, self.rows = flat_arrays.streams(paths), reading, 0
        self.files = [path for stream in self._streams for path in stream]
        self._newest: dict[str, tuple[slice, ...]] = {}
        with reader.naming(first := self.files[0]):
            headers = flat_arrays.headers(first)
            _count_rows(headers, ["action", "reward"])
            chunks = flat_arrays.is_chunk(first, headers)
            layout = self._find_layout(_observed(headers, chunks), env)
        self._names = ["action", "reward", *(part.name for part in layout.parts)]
        for path in self.files:
            with reader.naming(path):
                self.rows += _count_rows(headers := flat_arrays.headers(path), self._names)
                if flat_arrays.is_chunk(path, headers) != chunks:
                    raise UserError(f"only one of it and {first.name} is a chunk of DreamerV3's.")
        if chunks:  # It leaves the clipping of its actions to the environment.
            told = Conventions(told.row or "after", told.bounds or (-1, 1))
        with reader.naming(first):
            self._actions = FlatActions(self._stored_actions(), env.actions if env else None, told)
        self.interface = Interface(title, layout, reader.played_as(self._actions.stored, env))

    def blocks(self) -> Iterator[tuple[Path, Rows]]:
        for stream in self._streams:
            carried: Mapping[str, np.ndarray] = {}  # An episode that may go on in the next file.
            for path in stream:
                with reader.naming(path), flat_arrays.opened(path, [*self._names, *_MARKS]) as read:
                    arrays = {**read} | {
                        k: np.concatenate([x, read[k]]) for k, x in carried.items()
                    }
                    for start, stop in itertools.pairwise(edges := _edges(arrays, path)):
                        episode = {name: x[start:stop] for name, x in arrays.items()}
                        if stop == edges[-1] and path != stream[-1]:
                            carried = episode
                        else:
                            yield path, self._rows(episode)

    def _rows(self, episode: Mapping[str, np.ndarray]) -> Rows:
        layout, step = self.interface.layout, np.arange(len(episode["reward"]))
        values = {x: episode[x.name][:, *self._newest.get(x.name, ())] for x in layout.parts}
        reward = np.where(step > 0, episode["reward"].reshape(len(step)), 0)  # None led there.
        reader.check_finite("reward", reward)
        first = _marked(episode, "is_first", _FIRST)
        return reader.observations(layout, self._reading, values) | {
            "action": self._actions.read(episode["action"], first is None or first[0]),
            "reward": reward,
            "terminal": _terminals(episode),
            "last": step == step[-1],
        }

    def _find_layout(self, headers: Mapping[str, Header], env: Interface | None) -> Layout:
        if env and (layout := flat_layout.as_environment(headers, env.layout)):
            return layout
        layout, images = flat_layout.by_itself(headers, self._reading), []
        names = ["reward", *_MARKS, *(image.name for image in layout.images)]
        with flat_arrays.opened(self.files[0], names) as arrays:
            rows = min([*_edges(arrays, self.files[0])[1:2], _SAMPLE])
            for image in layout.images:
                frame, newest = flat_layout.newest_frame(image, arrays[image.name][:rows])
                images.append(frame)
                self._newest[image.name] = newest
        return dataclasses.replace(layout, images=tuple(images))

    def _stored_actions(self) -> Iterator[np.ndarray]:
        for path in self.files:
            with reader.naming(path), flat_arrays.opened(path, ["action"]) as arrays:
                action = arrays["action"][:]
            yield action


def _count_rows(headers: Mapping[str, Header], needed: Sequence[str]) -> int:
    """Only the arrays that will be read have to be sound."""
    used = [*needed, *(name for name in _MARKS if name in headers)]
    for name in used:
        if name not in headers:
            raise UserError(f"it has no `{name}`. It has {', '.join(headers) or 'no arrays'}.")
        if (dtype := headers[name].dtype).kind not in "biuf":
            raise UserError(f"its `{name}` holds {dtype}, not an array of numbers.")
    for name in headers:
        unmarked = _is_foreign_mark(name) and not headers.keys() & {"is_terminal", "discount"}
        if unmarked or name.startswith("next_obs"):
            raise UserError(
                f"it has `{name}`, so it is not in a layout that can be read. Each episode needs a "
                "row for its last observation too, marked by `is_last` and any `is_terminal`."
            )
    return reader.check_lengths({name: headers[name].shape[0] for name in used})


def _is_foreign_mark(name: str) -> bool:
    return name.removesuffix("s") in _FOREIGN_MARKS


def _observed(headers: Mapping[str, Header], chunks: bool) -> dict[str, Header]:
    names, prefixes = ("action", "reward", *_MARKS, *_OF_CHUNKS * chunks), _LOGS + _OF_MODELS
    return {
        name: header
        for name, header in headers.items()
        if header.dtype.kind in "biuf"
        and not (name in names or name.startswith(prefixes) or _is_foreign_mark(name))
    }


def _column(arrays: Mapping[str, Any], name: str) -> np.ndarray:
    return np.reshape(arrays[name], len(arrays["reward"]))


def _marked(arrays: Mapping[str, Any], name: str, step_type: int) -> np.ndarray | None:
    """The rows that have a flag, or its `step_type`. None if the file has neither."""
    if "step_type" in arrays:
        return _column(arrays, "step_type") == step_type
    return _column(arrays, name) != 0 if name in arrays else None


def _terminals(arrays: Mapping[str, Any]) -> np.ndarray:
    later = np.arange(len(arrays["reward"])) > 0
    if "is_terminal" in arrays:
        return later & (_column(arrays, "is_terminal") != 0)
    return later & ("discount" in arrays and _column(arrays, "discount") == 0)


def _edges(arrays: Mapping[str, Any], path: Path) -> list[int]:
    """The first row of each episode, and then the number of rows."""
    first, last = _marked(arrays, "is_first", _FIRST), _marked(arrays, "is_last", _LAST)
    if first is None and last is None:  # Beside those, a terminal state may be just a lost life.
        if not (flat_arrays.is_npz(path) or "is_terminal" in arrays):
            raise UserError("it has no `step_type`, so its episodes cannot be told apart.")
        last = _terminals(arrays)
    edges = {0, len(arrays["reward"])}
    for marks, offset in ((first, 0), (last, 1)):
        edges |= set() if marks is None else set((np.flatnonzero(marks) + offset).tolist())
    return sorted(edges)
