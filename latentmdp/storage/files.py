"""Reads stored files, and writes them so that a kill or a full disk leaves the old one whole."""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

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


def read_record(path: Path, newest: int, key: str, kind: type) -> dict[str, Any]:
    """The dict of `kind` under `key` in a stored JSON file. It is empty without such a file."""
    if not path.is_file():
        return {}
    text = read(path)
    with contextlib.suppress(json.JSONDecodeError, UnicodeError, TypeError, LookupError):
        record = json.loads(text)
        if record["format"] > newest:
            raise UserError(f"{path} has format {record['format']}. Upgrade latentmdp to open it.")
        if isinstance(record[key], dict) and {*map(type, record[key].values())} <= {kind}:
            return record[key]
    raise DamagedError(path, "it is not what a run writes there", "Restore it.")


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
