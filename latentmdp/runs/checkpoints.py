"""Checkpoints: named arrays in .npz files, with replay in append-only parts beside them.

The zip format's CRC-32 of each array is the checksum. docs/formats.md has the layout.
"""

import dataclasses
import logging
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from latentmdp.errors import RunError, UserError
from latentmdp.replay.ring import Ring, Rows
from latentmdp.runs import files

FORMAT = 1
_HEADER = ("format", "count")
_NUMBERED = f"-{'[0-9]' * 12}.npz"
_PART_BYTES = 256 * 2**20
# What zipfile raises on a file that is cut short or has changed bytes.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OSError, KeyError)

log = logging.getLogger(__name__)
Span = tuple[int, int]


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """One checkpoint whose files have all passed their checksums."""

    path: Path
    arrays: dict[str, np.ndarray]

    @property
    def frames(self) -> int:
        return _frames(self.path)

    @property
    def parts(self) -> list[Span]:
        return [(int(start), int(stop)) for start, stop in self.arrays["replay_parts"]]

    def group(self, name: str) -> dict[str, np.ndarray]:
        """The arrays that were saved under `name`."""
        prefix = name + "/"
        return {k.removeprefix(prefix): v for k, v in self.arrays.items() if k.startswith(prefix)}

    def replay(self) -> Iterator[tuple[int, Rows]]:
        """Each part's first tick and rows, oldest first."""
        for span in self.parts:
            yield span[0], _read(_part_path(self.path.parent, span))


class Checkpoints:
    """A run's `checkpoints/` folder. It keeps the newest two, and the parts that they name."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._newest: tuple[Path, list[Span]] | None = None

    def load(self) -> Checkpoint | None:
        """The newest whole checkpoint, or None if there are none at all."""
        problems = []
        for path in sorted(self._folder.glob("checkpoint-*.npz"), reverse=True):
            reading = path
            try:
                _verify(path)
                checkpoint = Checkpoint(path, _read(path))
                for span in checkpoint.parts:
                    _verify(reading := _part_path(self._folder, span))
            except UserError:
                raise
            except _DAMAGE as error:
                problems.append(f"{reading.name} is damaged ({error})")
                continue
            if problems:
                log.warning("Warning: %s. Falling back to %s.", "; ".join(problems), path.name)
            self._newest = path, checkpoint.parts
            return checkpoint
        if problems:
            raise RunError(
                f"No checkpoint in {self._folder} is whole: {'; '.join(problems)}. Nothing was "
                "changed. Restore the files, or start again in another folder."
            )
        return None

    def load_weights(self, frames: int | None = None) -> Checkpoint:
        """The weights at `frames`, or the newest whole ones. Replay is not read."""
        paths = [
            p for kind in ("weights", "checkpoint") for p in self._folder.glob(kind + _NUMBERED)
        ]
        if not paths:
            raise UserError(f"The run in {self._folder.parent} has no checkpoint yet.")
        held = ", ".join(map(str, sorted(set(map(_frames, paths)))))
        paths = [path for path in paths if frames in (None, _frames(path))]
        if not paths:
            raise UserError(
                f"{self._folder} has no checkpoint at {frames} frames, only at {held}. "
                "train.keep_weights keeps those of every checkpoint."
            )
        for path in sorted(paths, key=_frames, reverse=True):
            try:
                _verify(path)
                return Checkpoint(path, _read(path))
            except UserError:
                raise
            except _DAMAGE as error:
                log.warning("Warning: %s is damaged (%s).", path.name, error)
        raise RunError(f"No checkpoint that was asked for in {self._folder} is whole.")

    def keep_weights(self, frames: int, weights: Mapping[str, Any]) -> None:
        """Writes an agent's arrays to a file that is never deleted."""
        self._folder.mkdir(exist_ok=True)
        arrays = {f"agent/{name}": array for name, array in weights.items()}
        _write(self._folder / f"weights-{frames:012d}.npz", arrays)

    def save(self, frames: int, groups: Mapping[str, Mapping[str, Any]], ring: Ring | None) -> None:
        """Writes the replay that is new, then the checkpoint, then deletes what is unneeded."""
        self._folder.mkdir(exist_ok=True)
        previous_parts = self._newest[1] if self._newest else []
        parts = []
        if ring:
            parts = [span for span in previous_parts if span[1] > ring.start]
            for start, stop, rows in ring.spans(parts[-1][1] if parts else 0, _PART_BYTES):
                _write(_part_path(self._folder, (start, stop)), rows)
                parts.append((start, stop))
        path = self._folder / f"checkpoint-{frames:012d}.npz"
        arrays = {f"{g}/{name}": x for g, group in groups.items() for name, x in group.items()}
        _write(path, arrays | {"replay_parts": np.array(parts, np.int64).reshape(-1, 2)})
        if self._newest and self._newest[0] != path:
            keep = {path, self._newest[0]}
            keep |= {_part_path(self._folder, span) for span in parts + previous_parts}
            for pattern in ("checkpoint-*.npz", "replay-*.npz", f"{files.PARTIAL_PREFIX}*"):
                for file in set(self._folder.glob(pattern)) - keep:
                    file.unlink()
        self._newest = path, parts


def _frames(path: Path) -> int:
    return int(path.stem.partition("-")[2])


def _part_path(folder: Path, span: Span) -> Path:
    return folder / "replay-{:012d}-{:012d}.npz".format(*span)


def _write(path: Path, arrays: Mapping[str, Any]) -> None:
    with files.replacing(path) as partial:
        np.savez(partial, allow_pickle=False, format=FORMAT, count=len(arrays), **arrays)


def _verify(path: Path) -> None:
    with zipfile.ZipFile(path) as zipped:
        if damaged := zipped.testzip():
            raise zipfile.BadZipFile(f"bad checksum for {damaged}")
    with np.load(path, allow_pickle=False) as archive:
        if (version := int(archive["format"])) > FORMAT:
            raise UserError(f"{path} has format {version}. Upgrade latentmdp to open it.")
        # A zip's index has no checksum, and damage to it can hide whole arrays.
        if len(archive.files) != archive["count"] + len(_HEADER):
            raise zipfile.BadZipFile("arrays are missing")


def _read(path: Path) -> dict[str, np.ndarray]:
    with np.load(path, allow_pickle=False) as archive:
        return {name: archive[name] for name in archive.files if name not in _HEADER}
