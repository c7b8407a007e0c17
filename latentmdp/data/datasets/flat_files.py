"""Reads V-D4RL's HDF5 files and Dreamer's .npz episodes.

Both hold flat arrays, in which row t has the action and the reward that led to observation t.
Neither declares its spaces, so continuous actions are taken to lie in [-1, 1].
"""

import contextlib
import dataclasses
import itertools
import logging
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from gymnasium import spaces

from latentmdp.data.datasets import reader
from latentmdp.envs.actions import Actions
from latentmdp.envs.interface import Interface
from latentmdp.envs.layout import Layout
from latentmdp.envs.observations import Reading
from latentmdp.errors import UserError
from latentmdp.storage.ring import Rows

SUFFIXES = (".npz", ".hdf5", ".h5")
_FIRST, _LAST = 0, 2  # Of `step_type`.
_BOOKKEEPING = {"action", "reward", "discount", "step_type", "is_first", "is_last", "is_terminal"}

log = logging.getLogger(__name__)


class _Header(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype


class FlatFiles(reader.Reader):
    """One or more files, each of one or more episodes.

    Args:
        paths: The files, in order.
        title: The dataset's name.
        reading: How observations are read. Beside an image, vectors are read only if it names
            them, because they are the simulator's true state.
        actions: Those of the run's environment, if it has one.
    """

    def __init__(
        self, paths: Sequence[Path], title: str, reading: Reading, actions: Actions | None
    ) -> None:
        self._paths, self.rows = paths, 0
        for path in paths:
            with reader.naming(path):
                headers = _headers(path)
                if missing := {"action", "reward"} - headers.keys():
                    raise UserError(
                        f"it has no `{min(missing)}`, so it is neither V-D4RL's nor Dreamer's. "
                        f"It has {', '.join(headers) or 'no arrays'}."
                    )
                self.rows += reader.check_lengths({k: x.shape[0] for k, x in headers.items()})
                if path == paths[0]:
                    layout = _layout(headers, reading)
        self.interface = Interface(title, layout, self._find_actions(actions))

    def blocks(self) -> Iterator[Rows]:
        for path in self._paths:
            with reader.naming(path), _opened(path) as file:
                # An .npz array can only be read whole, and is read again at each use.
                arrays = dict(file) if path.suffix.lower() == ".npz" else file
                starts = _starts(arrays, path)
                for start, stop in itertools.pairwise([*starts, len(arrays["reward"])]):
                    yield self._episode(arrays, slice(start, stop))

    def _episode(self, arrays: Mapping[str, Any], rows: slice) -> Rows:
        layout, actions = self.interface.layout, self.interface.actions
        values = {part: arrays[str(part.key[0])][rows] for part in layout.parts}
        action, reward = arrays["action"][rows], arrays["reward"][rows]
        # The first row's action and reward lead nowhere, and may hold anything.
        action[0], reward[0] = 0, 0
        reader.check_finite("reward", reward)
        if actions.discrete and action[0].size > 1:
            action = action.argmax(-1)
        step, terminal = np.arange(len(reward)), np.zeros(len(reward), bool)
        if "is_terminal" in arrays:
            terminal = arrays["is_terminal"][rows] != 0
        elif "discount" in arrays:
            terminal = arrays["discount"][rows] == 0
        return reader.observations(layout, values) | {
            "action": reader.agents_actions(actions, action),
            "reward": reward.reshape(len(step)),
            "terminal": terminal.reshape(len(step)) & (step > 0),
            "last": step == step[-1],
        }

    def _find_actions(self, of_env: Actions | None) -> Actions:
        """Dreamer stores discrete actions as one-hot rows, or as integers."""
        with reader.naming(self._paths[0]), _opened(self._paths[0]) as file:
            action = file["action"][1:10_000]
        width = int(np.prod(action.shape[1:]))
        if action.dtype.kind in "iu" and width == 1:
            most = 0
            for path in self._paths:
                with reader.naming(path), _opened(path) as file:
                    most = max(most, int(file["action"][1:].max(initial=0)))
            known = of_env.count if of_env and of_env.discrete else 0
            return Actions.plain(True, max(most + 1, known))
        flat = action.reshape(len(action), width)
        one_hot = width > 1 and np.isin(flat, (0, 1)).all() and (flat.sum(1) <= 1).all()
        return Actions.plain(bool(one_hot and (of_env.discrete if of_env else flat.any())), width)


def _opened(path: Path) -> contextlib.AbstractContextManager[Any]:
    if path.suffix.lower() == ".npz":
        return np.lib.npyio.NpzFile(path.open("rb"), own_fid=True)
    return h5py.File(path, "r")


def _headers(path: Path) -> dict[str, _Header]:
    """The shape and type of each array that has rows, without reading any."""
    headers = {}
    if path.suffix.lower() == ".npz":
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                with archive.open(name) as member:
                    major, _ = np.lib.format.read_magic(member)
                    read = getattr(np.lib.format, f"read_array_header_{min(major, 2)}_0")
                    shape, _, dtype = read(member)
                headers[name.removesuffix(".npy")] = _Header(shape, dtype)
    else:
        with h5py.File(path, "r") as file:
            arrays = {k: x for k, x in file.items() if isinstance(x, h5py.Dataset)}
            headers = {name: _Header(x.shape, x.dtype) for name, x in arrays.items()}
    return {name: x for name, x in headers.items() if x.shape and x.dtype.kind in "biuf"}


def _layout(headers: Mapping[str, _Header], reading: Reading) -> Layout:
    parts: dict[str, spaces.Space] = {}
    for name, (shape, dtype) in headers.items():
        if name not in _BOOKKEEPING and not name.startswith(("log_", "log/", "logprob")):
            limits = {"f": (-np.inf, np.inf), "b": (0, 1)}.get(dtype.kind)
            low, high = limits or (np.iinfo(dtype).min, np.iinfo(dtype).max)
            parts[name] = spaces.Box(low, high, shape[1:], dtype.type)
    layout = reading.of_space(spaces.Dict(parts))
    if layout.images and reading.given and reading.given.vectors is None:
        unread = tuple((x.name, "it is not in Observations.vectors") for x in layout.vectors)
        return dataclasses.replace(layout, vectors=(), left_out=layout.left_out + unread)
    return layout


def _starts(arrays: Mapping[str, Any], path: Path) -> list[int]:
    """The first row of each episode."""
    rows = len(arrays["reward"])
    if not rows:
        return []
    if "step_type" in arrays:
        kind = np.reshape(arrays["step_type"], rows)
        first, last = kind == _FIRST, kind == _LAST
        if not last[-1]:
            log.warning("Warning: %s ends within an episode, which is taken as cut there.", path)
    elif "is_first" in arrays or path.suffix.lower() == ".npz":
        marks = (arrays.get(name, np.zeros(rows)) for name in ("is_first", "is_last"))
        first, last = (np.reshape(x, rows) != 0 for x in marks)
    else:
        raise UserError("it has no `step_type`, so its episodes cannot be told apart.")
    return np.flatnonzero(first | np.append(True, last[:-1])).tolist()
