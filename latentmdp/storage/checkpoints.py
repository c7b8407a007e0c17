"""Checkpoints: named arrays in .npz files, with replay in append-only parts beside them.

The zip format's CRC-32 of each array is the checksum. docs/formats.md has the layout.
"""

import dataclasses
import logging
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from latentmdp.envs.interface import Interface
from latentmdp.errors import RunError, UserError
from latentmdp.storage import files
from latentmdp.storage.folder import RunFolder
from latentmdp.storage.ring import Ring, Rows

FORMAT = 1
_HEADER = ("format", "count")
# The only names that are ever deleted. Anything else in the folder is someone else's.
_DISPOSABLE = re.compile(r"(checkpoint|replay-\d{12})-\d{12}\.npz")
_UNFINISHED = re.compile(
    rf"{re.escape(files.PARTIAL_PREFIX)}(checkpoint|weights|replay-\d{{12}})-\d{{12}}\.npz"
)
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

    @property
    def part_paths(self) -> list[Path]:
        return [_part_path(self.path.parent, span) for span in self.parts]

    @property
    def interface(self) -> Interface | None:
        """That of the data which it learned from. Version 0.2 did not record it."""
        text = self.arrays.get("data/interface")
        return None if text is None else Interface.from_json(text.item())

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

    def load(self, verify_replay: bool = True) -> Checkpoint | None:
        """The newest whole checkpoint, or None if there are none at all."""
        problems = []
        for path in self._newest_first("checkpoint"):
            reading = path
            try:
                checkpoint = _open(path)
                for part in checkpoint.part_paths if verify_replay else ():
                    _verify(reading := part)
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
        paths = self._newest_first("weights", "checkpoint")
        if not paths:
            raise UserError(f"The run has no checkpoint yet in {self._folder}.")
        held = ", ".join(map(str, sorted(set(map(_frames, paths)))))
        paths = [path for path in paths if frames in (None, _frames(path))]
        if not paths:
            raise UserError(
                f"{self._folder} has no checkpoint at {frames} frames, only at {held}. "
                "train.keep_weights keeps those of every checkpoint."
            )
        summary = None if frames is not None else RunFolder(self._folder.parent).summary()
        if summary and summary["frames"] > _frames(paths[0]):
            last = self._path("checkpoint", int(summary["frames"]))
            log.warning("Warning: the run's last checkpoint, %s, is gone.", last)
        for path in paths:
            try:
                return _open(path)
            except UserError:
                raise
            except _DAMAGE as error:
                log.warning("Warning: %s is damaged (%s).", path.name, error)
        raise RunError(f"No checkpoint that was asked for in {self._folder} is whole.")

    def newest_frames(self) -> int:
        """How far the run has been saved, going by the files' names."""
        return max(map(_frames, self._newest_first("checkpoint")), default=0)

    def keep_weights(self, frames: int, groups: Mapping[str, Mapping[str, Any]]) -> None:
        """Writes what it takes to load an agent to a file that is never deleted."""
        arrays = {f"{g}/{name}": x for g in ("agent", "data") for name, x in groups[g].items()}
        _write(self._path("weights", frames), arrays | {"frames": frames})

    def save(self, frames: int, groups: Mapping[str, Mapping[str, Any]], ring: Ring | None) -> None:
        """Writes the replay that is new, then the checkpoint, then deletes what is unneeded."""
        previous_parts = self._newest[1] if self._newest else []
        parts = []
        if ring:
            parts = [span for span in previous_parts if span[1] > ring.start]
            for start, stop, rows in ring.spans(parts[-1][1] if parts else 0, _PART_BYTES):
                _write(_part_path(self._folder, (start, stop)), rows)
                parts.append((start, stop))
        path = self._path("checkpoint", frames)
        arrays = {f"{g}/{name}": x for g, group in groups.items() for name, x in group.items()}
        arrays |= {"frames": frames, "replay_parts": np.array(parts, np.int64).reshape(-1, 2)}
        _write(path, arrays)
        if self._newest and self._newest[0] != path:
            keep = {path, self._newest[0]}
            keep |= {_part_path(self._folder, span) for span in parts + previous_parts}
            for file in filter(_is_disposable, set(self._folder.iterdir()) - keep):
                with files.writing(file):
                    file.unlink()
        self._newest = path, parts

    def _path(self, kind: str, frames: int) -> Path:
        return self._folder / f"{kind}-{frames:012d}.npz"

    def _newest_first(self, *kinds: str) -> list[Path]:
        paths = [p for kind in kinds for p in self._folder.glob(f"{kind}-{'[0-9]' * 12}.npz")]
        return sorted(paths, key=_frames, reverse=True)


def _is_disposable(path: Path) -> bool:
    """Whether a run wrote this file under this name. A damaged one may be anyone's, and stays."""
    if _UNFINISHED.fullmatch(path.name):
        return path.is_file()
    if not _DISPOSABLE.fullmatch(path.name):
        return False
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            _check_index(path, archive)
    except _DAMAGE:
        return False
    return True


def _frames(path: Path) -> int:
    return int(path.stem.partition("-")[2])


def _part_path(folder: Path, span: Span) -> Path:
    return folder / "replay-{:012d}-{:012d}.npz".format(*span)


def _write(path: Path, arrays: Mapping[str, Any]) -> None:
    with files.replacing(path) as partial:
        path.parent.mkdir(exist_ok=True)
        np.savez(partial, allow_pickle=False, format=FORMAT, count=len(arrays), **arrays)


def _verify(path: Path) -> None:
    with zipfile.ZipFile(path) as zipped:
        if damaged := zipped.testzip():
            raise zipfile.BadZipFile(f"bad checksum for {damaged}")
    with np.load(path, allow_pickle=False) as archive:
        _check_index(path, archive)


def _check_index(path: Path, archive: np.lib.npyio.NpzFile) -> None:
    if (version := int(archive["format"])) > FORMAT:
        raise UserError(f"{path} has format {version}. Upgrade latentmdp to open it.")
    # A zip's index has no checksum, and damage to it can hide whole arrays.
    if len(archive.files) != archive["count"] + len(_HEADER):
        raise zipfile.BadZipFile("arrays are missing")
    if "frames" in archive and (frames := int(archive["frames"])) != _frames(path):
        raise ValueError(f"it is a copy of the one at {frames:,} frames")


def _open(path: Path) -> Checkpoint:
    _verify(path)
    return Checkpoint(path, _read(path))


def _read(path: Path) -> dict[str, np.ndarray]:
    with np.load(path, allow_pickle=False) as archive:
        return {name: archive[name] for name in archive.files if name not in _HEADER}
