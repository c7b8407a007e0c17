"""Locks folders, and writes files so that a kill or a full disk leaves the old version whole."""

import contextlib
import fcntl
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from latentmdp.errors import UserError

PARTIAL_PREFIX = ".partial-"


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which takes `path`'s place once it is safely on disk."""
    partial = path.with_name(PARTIAL_PREFIX + path.name)
    try:
        yield partial
        _sync(partial)
        partial.replace(path)
        _sync(path.parent)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


@contextlib.contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yields a temporary folder, which becomes `path` once it is whole."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=path.parent) as temporary:
        (partial := Path(temporary, path.name)).mkdir()
        yield partial
        partial.replace(path)


@contextlib.contextmanager
def explaining(folder: Path) -> Iterator[None]:
    """Reports a failure to write to a folder that the user chose."""
    try:
        yield
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}.") from None


@contextlib.contextmanager
def locked(folder: Path, refusal: str) -> Iterator[None]:
    """Holds a lock on a folder, which the system releases however the process ends."""
    with explaining(folder):
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / ".lock").open("w")
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"{refusal} in {folder}.") from None
        yield


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, "utf-8")


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
