"""The run folder: who may write to it, and whether it holds this run."""

import contextlib
import fcntl
import importlib.metadata
import json
import platform
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import latentmdp
from latentmdp.errors import UserError
from latentmdp.runs import config, files

FORMAT = 1
_STAMP = "# latentmdp run folder, format "
_OUTPUTS = (
    "metrics.jsonl",
    "summary.json",
    "curve.png",
    "video.mp4",
    "checkpoints",
    "events.out.*",
)
_LIBRARIES = ("tensorflow", "keras", "numpy", "gymnasium", "mujoco", "dm_control", "ale-py")


class RunFolder:
    """`summary.json` is written last, and marks the run as finished."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._config, self._summary = path / "config.gin", path / "summary.json"

    def check_settings(self, operative: str) -> None:
        """Refuses a folder that holds a different run, or someone else's files."""
        stored = self._config.read_text("utf-8-sig") if self._config.is_file() else ""
        stamp = stored.partition("\n")[0].removeprefix(_STAMP)
        if not stamp.isdigit():
            for name in ("config.gin", *_OUTPUTS):
                for found in self.path.glob(name):
                    raise UserError(
                        f"{self.path} is not a run folder, and a run would overwrite its "
                        f"{found.name}. Choose another --root_dir."
                    )
        elif int(stamp) > FORMAT:
            raise UserError(f"{self.path} has format {stamp}. Upgrade latentmdp to open it.")
        elif changed := config.differences(stored, operative):
            raise UserError(
                f"{self.path} holds a run with other settings (stored -> given):\n  "
                + "\n  ".join(changed)
                + "\nChoose another --root_dir, or resume with --gin_file on its config.gin."
            )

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

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Holds a lock that the system releases however the process ends."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = (self.path / ".lock").open("w")
        except OSError as error:
            raise UserError(f"Cannot write to {self.path}: {error.strerror}.") from None
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UserError(f"Another process is training in {self.path}.") from None
            yield

    def begin(self, operative: str) -> None:
        """Records the settings, and marks the run as unfinished."""
        files.write_text(self._config, f"{_STAMP}{FORMAT}\n\n{operative}")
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
