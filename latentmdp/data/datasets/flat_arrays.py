"""Opens .npz and HDF5 files as named arrays, and puts DreamerV3's chunks in their order."""

import contextlib
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

# DreamerV3 names a chunk by its time, its id, the id of the chunk that follows it, and its length.
_CHUNK = re.compile(r"\d{8}T\d{6}\w*-(?P<id>\w{22})-(?P<next>\w{22})-(?P<length>\d+)")


class Header(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype


def headers(path: Path) -> dict[str, Header]:
    """The shape and type of each array that has rows, without reading any."""
    found = {}
    if is_npz(path):
        with zipfile.ZipFile(path) as archive:
            for name in filter(lambda name: name.endswith(".npy"), archive.namelist()):
                with archive.open(name) as member:
                    major, _ = np.lib.format.read_magic(member)
                    read = getattr(np.lib.format, f"read_array_header_{min(major, 2)}_0")
                    shape, _, dtype = read(member)
                found[name.removesuffix(".npy")] = Header(shape, dtype)
    else:
        with h5py.File(path, "r") as file:
            arrays = {k: x for k, x in file.items() if isinstance(x, h5py.Dataset)}
            found = {name: Header(x.shape, x.dtype) for name, x in arrays.items()}
    return {
        name: Header((min(shape[0], _length(path) or shape[0]), *shape[1:]), dtype)
        for name, (shape, dtype) in found.items()
        if shape
    }


@contextlib.contextmanager
def opened(path: Path, names: Sequence[str]) -> Iterator[Mapping[str, Any]]:
    """Those of these arrays that it has. An HDF5 file's are read only as they are sliced."""
    if is_npz(path):
        with np.lib.npyio.NpzFile(path.open("rb"), own_fid=True, allow_pickle=False) as file:
            yield {name: file[name][: _length(path)] for name in names if name in file.files}
    else:
        with h5py.File(path, "r") as file:
            yield {name: file[name] for name in names if name in file}


def is_npz(path: Path) -> bool:
    return path.suffix.lower() == ".npz"


def is_chunk(path: Path, names: Mapping[str, Header]) -> bool:
    """Whether DreamerV3 wrote it. Its arrays show that even if it has been renamed."""
    return bool(_CHUNK.fullmatch(path.stem)) or "stepid" in names or {"id", "reset"} <= names.keys()


def streams(paths: Sequence[Path]) -> list[list[Path]]:
    """Runs of files in which an episode may go on from one to the next."""
    chunks: dict[str, tuple[Path, str]] = {}
    # A chunk may have been saved more than once as it filled, and the longest copy has it all.
    for path in sorted(paths, key=lambda path: (_length(path) or 0, path)):
        name = _CHUNK.fullmatch(path.stem)
        chunks[name["id"] if name else str(path)] = path, name["next"] if name else ""
    following, found = {successor for _, successor in chunks.values()}, []
    for key in sorted(chunks, key=lambda key: (key in following, chunks[key])):
        stream = []
        while key in chunks:
            path, key = chunks.pop(key)
            stream.append(path)
        found += [stream] * bool(stream)
    return found


def _length(path: Path) -> int | None:
    """The first DreamerV3 saved a chunk's unwritten rows too. Its name says how many are real."""
    name = _CHUNK.fullmatch(path.stem)
    return int(name["length"]) if name else None
