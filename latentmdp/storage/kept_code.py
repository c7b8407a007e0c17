"""A run's `code/`: copies of the user's modules, and their digests."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from latentmdp.storage import files

FORMAT = 1
Digests = dict[str, str]  # By a file's path under `code/`.


def digest(text: bytes) -> str:
    """It is the same whichever way the lines end."""
    return hashlib.sha256(text.replace(b"\r\n", b"\n")).hexdigest()


def edited(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """The files that have changed or gone. One that was only added has changed no other."""
    return [name for name in before if now.get(name) != before[name]]


def read(folder: Path) -> Digests:
    return files.read_record(folder / "digests.json", FORMAT, "files", str)


def write(folder: Path, texts: Mapping[str, bytes]) -> None:
    """A file that this replaces stays, with the start of its digest after its name."""
    for name, text in texts.items():
        path = folder / name
        if path.exists() and digest(earlier := files.read(path)) == digest(text):
            continue
        with files.writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists():
            files.write_bytes(path.with_name(f"{path.name}.{digest(earlier)[:8]}"), earlier)
        files.write_bytes(path, text)
    if (digests := {name: digest(text) for name, text in texts.items()}) != read(folder):
        record = {"format": FORMAT, "files": digests}
        files.write_text(folder / "digests.json", json.dumps(record, indent=2) + "\n")
