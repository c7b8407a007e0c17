"""The run folder: who may write to it, and whether it holds this run."""

import contextlib
import importlib.metadata
import json
import platform
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import latentmdp
from latentmdp.errors import UserError
from latentmdp.runs import files

FORMAT = 1
_STAMP = "# latentmdp run folder, format "
_IMPORTS = "# Imports from "
_OUTPUTS = (
    "metrics.jsonl",
    "summary.json",
    "curve.png",
    "video.mp4",
    "checkpoints",
    "events.out.*",
)
_LIBRARIES = ("tensorflow", "keras", "numpy", "gymnasium", "mujoco", "dm_control", "ale-py")

Line = dict[str, float]


class RunFolder:
    """`summary.json` is written last, and marks the run as finished."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._config, self._summary = path / "config.gin", path / "summary.json"

    def settings(self) -> str | None:
        """The text of its config.gin, or None if this is not a run's folder."""
        stored = self._config.read_text("utf-8-sig", "replace") if self._config.is_file() else ""
        stamp = stored.partition("\n")[0].removeprefix(_STAMP)
        if not stamp.isdigit():
            return None
        if int(stamp) > FORMAT:
            raise UserError(f"{self.path} has format {stamp}. Upgrade latentmdp to open it.")
        return stored

    def import_folders(self) -> list[str]:
        """Where the user's own modules were when the run last started."""
        lines = (self.settings() or "").splitlines()
        return [json.loads(x.removeprefix(_IMPORTS)) for x in lines if x.startswith(_IMPORTS)]

    def check_empty(self) -> None:
        """Refuses a folder in which a new run would overwrite someone else's files."""
        for name in ("config.gin", *_OUTPUTS):
            for found in self.path.glob(name):
                raise UserError(
                    f"{self.path} is not a run folder, and a run would overwrite its "
                    f"{found.name}. Choose another --root_dir."
                )

    def lines(self) -> list[Line]:
        """The run's metrics, without a last line that a kill cut short."""
        path = self.path / "metrics.jsonl"
        text = path.read_text("utf-8") if path.exists() else ""
        return [json.loads(line) for line in text.split("\n")[:-1] if line.strip()]

    def summary(self) -> dict[str, Any] | None:
        """The summary of a finished run, or None."""
        with contextlib.suppress(FileNotFoundError, NotADirectoryError, json.JSONDecodeError):
            return json.loads(self._summary.read_text("utf-8"))
        return None

    def check_free(self) -> None:
        """Refuses a live or read-only run folder early, without creating a new one."""
        if self._config.exists():
            with self.locked():
                pass

    def locked(self) -> contextlib.AbstractContextManager[None]:
        return files.locked(self.path, "Another process is training")

    def begin(self, operative: str, import_folders: Sequence[str]) -> None:
        """Records the settings, and marks the run as unfinished."""
        notes = "".join(f"{_IMPORTS}{json.dumps(folder)}\n" for folder in import_folders)
        files.write_text(self._config, f"{_STAMP}{FORMAT}\n{notes}\n{operative}")
        self._summary.unlink(missing_ok=True)

    def finish(self, results: dict[str, Any]) -> dict[str, Any]:
        versions = {"latentmdp": latentmdp.__version__, "python": platform.python_version()}
        versions |= {name: importlib.metadata.version(name) for name in _LIBRARIES}
        summary = {"format": FORMAT} | results | {"versions": versions, "commit": _commit()}
        files.write_text(self._summary, json.dumps(summary, indent=2) + "\n")
        return summary


def _commit() -> str | None:
    """The checkout's commit, marked if it has changes. None outside a checkout."""
    root = Path(latentmdp.__file__).parents[1]
    if (root / ".git").exists():
        command = ["git", "-C", str(root), "describe", "--always", "--dirty", "--abbrev=40"]
        with contextlib.suppress(OSError, subprocess.CalledProcessError):
            return subprocess.run(
                command, capture_output=True, text=True, check=True
            ).stdout.strip()
    return None
