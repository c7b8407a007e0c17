"""Reads stored files, and writes them so that a kill or a full disk leaves the old one whole."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from latentmdp.errors import DamagedError, UserError

PARTIAL_PREFIX = ".partial-"


class WriteError(OSError):
    """One of our own writes failed. Any other `OSError`, such as an environment's, is not one."""


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns a failure within it into a `WriteError` that names `path`."""
    try:
        yield
    except OSError as error:
        cause = error.strerror or str(error).strip()[-300:]
        raise WriteError(error.errno, cause, str(path)) from error


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which takes `path`'s place once it is safely on disk."""
    partial = path.with_name(PARTIAL_PREFIX + path.name)
    try:
        with writing(path):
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
        place = error.filename if isinstance(error, WriteError) else folder
        raise UserError(f"Cannot write to {place}: {error.strerror}.") from None


def read(path: Path) -> bytes:
    """A stored file's bytes, or none if there is no such file."""
    try:
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return b""
    except OSError as error:
        raise DamagedError(path, f"it cannot be read ({error.strerror})", "Mend that.") from None


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, "utf-8")


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
