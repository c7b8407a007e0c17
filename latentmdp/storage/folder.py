"""The run folder: what it holds, whether that is whole, and who may write to it."""

import contextlib
import functools
import importlib.metadata
import json
import logging
import math
import platform
import re
import subprocess
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from latentmdp import stops
from latentmdp.config import gin_files
from latentmdp.errors import DamagedError, UserError
from latentmdp.storage import files, kept_code, locks
from latentmdp.version import VERSION

# Format 1 differs in what its settings mean: its runs read only `pixels` and `context`.
FORMAT = 2
_SUMMARY_FORMAT = _CLIPS_FORMAT = 1
_STAMP = "# latentmdp run folder, format "
# The first announces the second, so that a config.gin that was cut short is known.
_BEGINNING, _END = "# The settings begin here.", "# The settings end here."
_CHECKSUM = " The CRC-32 of the lines above is "
_OUTPUTS = (
    "metrics.jsonl",
    "summary.json",
    "curve.png",
    "video.mp4",
    "checkpoints",
    "clips.json",
    "code/digests.json",
)
_LIBRARIES = ("tensorflow", "keras", "numpy", "gymnasium", "mujoco", "dm_control", "ale-py")
# A summary's scores, and their names in the metrics.
_SCORES = {"eval/return": "eval/return", "position_r2": "probe/position_r2"}

log = logging.getLogger(__name__)
Line = dict[str, float]


class RunFolder:
    """`summary.json` is written last, and marks the run as finished.

    A method that reads a file raises a `DamagedError`, which names it, if it cannot be trusted.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.config_path, self.metrics_path = path / "config.gin", path / "metrics.jsonl"
        self.summary_path, self._saved = path / "summary.json", path / ".saved"
        self.code_path, self._clips_path = path / "code", path / "clips.json"

    def settings(self) -> str | None:
        """The text of its config.gin, or None if this is not a run's folder."""
        stored = files.read(self.config_path).decode("utf-8-sig", "replace").replace("\r\n", "\n")
        stamp = re.match(rf"{_STAMP}(\d+)\n", stored)
        if not stamp:
            if self._has_trained():
                raise self.damaged_config("it is missing, or has lost its first line")
            return None
        if int(stamp[1]) > FORMAT:
            raise UserError(f"{self.path} has format {stamp[1]}. Upgrade latentmdp to open it.")
        # Version 0.2 wrote no last line, but it listed train.xla after all else of train's.
        if (_END if _BEGINNING in stored else "\ntrain.xla = ") not in stored:
            raise self.damaged_config("it was cut short")
        above, signed, rest = stored.partition(_END + _CHECKSUM)
        if signed and rest.strip() != _signature(above):
            _warn_once(f"{self.config_path} has been changed since the run wrote it.")
        return stored

    def has_first_format(self) -> bool:
        """Whether version 0.2 began the run. It keeps that format when it is extended."""
        return (self.settings() or "").startswith(f"{_STAMP}1\n")

    def damaged_config(self, fault: str = "it cannot be read as a run's settings") -> DamagedError:
        return DamagedError(self.config_path, fault, "Restore it, or start again in a new folder.")

    def raw_lines(self) -> list[bytes]:
        """The lines of metrics.jsonl, without a last one that a kill cut short."""
        return [line for line in self._metrics_text() if line]

    def lines(self) -> list[Line]:
        """The run's metrics."""
        lines = []
        for number, text in enumerate(self._metrics_text(), 1):
            if text:
                line = _record(text)
                if not (line and set(map(type, line.values())) <= {int, float}):
                    fault = f"line {number} is not a line of metrics"
                    raise DamagedError(self.metrics_path, fault, "Mend or delete that line.")
                lines.append(line)
        return lines

    def summary(self) -> dict[str, Any] | None:
        """The summary of a finished run, or None."""
        if not self.summary_path.is_file():
            return None
        if summary := _record(files.read(self.summary_path)):
            return summary
        remedy = "Delete it, and the command that trained the run will write it again."
        raise DamagedError(self.summary_path, "it is not a run's summary", remedy)

    def verified_lines(self) -> list[Line]:
        """The run's metrics. If it is finished, they must be those that it finished with."""
        summary, lines = self.summary(), self.lines()
        if summary is None:
            return lines
        last = int(lines[-1]["frames"]) if lines else 0
        if last != summary["frames"]:
            fault = f"it ends at {last:,} frames, but summary.json says {summary['frames']:,}"
        elif summary.get("metrics_crc32", crc := self._checksum()) != crc or any(
            summary[key] != next((line[name] for line in reversed(lines) if name in line), None)
            for key, name in _SCORES.items()
            if key in summary
        ):
            fault = "it does not match summary.json, so one of them changed after the run finished"
        else:
            return lines
        remedy = "Restore it, or delete summary.json and train again to score the run anew."
        raise DamagedError(self.metrics_path, fault, remedy)

    def code_digests(self) -> kept_code.Digests:
        """Those of the user's modules. A run that has none, or kept none, gives an empty dict."""
        return kept_code.read(self.code_path)

    def clips(self) -> dict[str, Any]:
        """The run's listing of each folder of backgrounds."""
        return files.read_record(self._clips_path, _CLIPS_FORMAT, "folders", dict)

    def keep_clips(self, listings: dict[str, Any]) -> None:
        if listings != self.clips():
            record = {"format": _CLIPS_FORMAT, "folders": listings}
            files.write_text(self._clips_path, json.dumps(record, indent=1) + "\n")

    def was_saved(self) -> bool:
        """Whether its history says that the run once had a checkpoint."""
        return self.summary_path.is_file() or any(
            self._saved.exists() or "perf/checkpoint_seconds" in line for line in self.lines()
        )

    def note_saved(self) -> None:
        with files.writing(self._saved):
            self._saved.open("a").close()

    def check_empty(self) -> None:
        """Refuses a folder in which a new run would overwrite someone else's files."""
        for name in (self.config_path.name, *_OUTPUTS):
            for found in self.path.glob(name):
                raise UserError(
                    f"{self.path} is not a run folder, and a run would overwrite its "
                    f"{found.relative_to(self.path)}. Choose another --root_dir."
                )

    def check_free(self) -> None:
        """Refuses a live run's folder early, without creating anything."""
        with files.explaining(self.path):
            if locks.is_held(self.path / ".lock"):
                raise UserError(self._busy + locks.advice(self.path / ".lock"))

    def locked(self) -> contextlib.AbstractContextManager[object]:
        return locks.holding(self.path / ".lock", self._busy)

    def begin(self, operative: str, import_folders: Sequence[str]) -> None:
        """Records the settings, and marks the run as unfinished."""
        own = self.code_path.resolve()
        notes = gin_files.folder_notes(x for x in import_folders if Path(x) != own)
        version = 1 if self.has_first_format() else FORMAT
        text = f"{_STAMP}{version}\n{notes}{_BEGINNING}\n\n{operative.rstrip()}\n\n"
        # The summary goes once the new settings are written, and before they take effect.
        with files.replacing(self.config_path) as partial:
            partial.write_text(f"{text}{_END}{_CHECKSUM}{_signature(text)}\n", "utf-8")
            self.summary_path.unlink(missing_ok=True)

    def finish(self, results: dict[str, Any]) -> dict[str, Any]:
        versions = {"latentmdp": VERSION, "python": platform.python_version()}
        versions |= {name: importlib.metadata.version(name) for name in _LIBRARIES}
        summary = {"format": _SUMMARY_FORMAT} | results | {"metrics_crc32": self._checksum()}
        summary |= {"versions": versions, "commit": _commit()}
        files.write_text(self.summary_path, json.dumps(summary, indent=2) + "\n")
        return summary

    @property
    def _busy(self) -> str:
        return f"Another process is training in {self.path}."

    def _metrics_text(self) -> list[bytes]:
        return [line.strip() for line in files.read(self.metrics_path).split(b"\n")[:-1]]

    def _checksum(self) -> int:
        return zlib.crc32(b"\n".join(self.raw_lines()))

    def _has_trained(self) -> bool:
        """Whether files other than config.gin show that this is a run's folder."""
        checkpoints = self.path.glob(f"checkpoints/checkpoint-{'[0-9]' * 12}.npz")
        return any(checkpoints) or b'"latentmdp": ' in files.read(self.summary_path)


def _signature(text: str) -> str:
    return f"{zlib.crc32(text.encode()):08x}."


@functools.cache
def _warn_once(message: str) -> None:
    log.warning("Warning: %s", message)


def _record(text: bytes) -> dict[str, Any] | None:
    """The JSON object in `text`, if there is one and it has a count of frames."""
    try:
        record = json.loads(text)
        return record if math.isfinite(record["frames"]) else None
    except (ValueError, TypeError, KeyError):
        return None


def _commit() -> str | None:
    """The checkout's commit, marked if it has changes. None outside a checkout."""
    root = Path(__file__).parents[2]
    if (root / ".git").exists():
        command = ["git", "-C", str(root), "describe", "--always", "--dirty", "--abbrev=40"]
        with stops.deferring_signals(), contextlib.suppress(OSError, subprocess.CalledProcessError):
            return subprocess.run(
                command, capture_output=True, text=True, check=True
            ).stdout.strip()
    return None
