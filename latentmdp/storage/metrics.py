"""Writes `metrics.jsonl`, and winds it back to a checkpoint when a run resumes."""

import itertools
import json
import logging
import os
from collections.abc import Mapping

from latentmdp.storage import files
from latentmdp.storage.events import Events
from latentmdp.storage.folder import Line, RunFolder

log = logging.getLogger(__name__)


class MetricsLog:
    """A run's lines of metrics. Nothing on disk changes before `open`.

    Args:
        folder: The run's.
        saved: The 'loop' group of the checkpoint that is being resumed, or nothing.
        frames: That checkpoint's.

    Attributes:
        lines: Those up to the checkpoint, and then those that were written since.
        lost_until: Lines that are gone from the file lay before this frame. 0 if none are.
    """

    def __init__(self, folder: RunFolder, saved: Mapping[str, int], frames: int) -> None:
        self._folder = folder
        self.lines = folder.lines()
        # A resumed run writes the lines after its checkpoint again.
        while self.lines and self.lines[-1]["frames"] > saved.get(_job(self.lines[-1]), -1):
            self.lines.pop()
        self.lost_until = saved.get("lost_until", 0)
        if (lost := saved.get("lines", 0) - len(self.lines)) > 0:
            self.lost_until = frames
            start, stop = self._gap(saved["log"], frames)
            log.warning(
                "Warning: %s has lost %d of its lines. Frames %s to %s have no metrics.",
                *(folder.metrics_path, lost, f"{start:,}", f"{stop:,}"),
            )

    def open(self) -> None:
        """Drops the later lines from the file, and rebuilds TensorBoard's events from the rest."""
        with files.writing(path := self._folder.metrics_path):
            kept = self._folder.raw_lines()[: len(self.lines)]
            with files.replacing(path) as partial, partial.open("wb") as file:
                file.writelines(line + b"\n" for line in kept)
            self._events = Events(self._folder.path, self.lines)

    def write(self, frames: int, scalars: Mapping[str, float]) -> Line:
        """Appends a line, and returns it."""
        line = {"frames": frames} | dict(sorted(scalars.items()))
        path = self._folder.metrics_path
        with files.writing(path), path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(line) + "\n")
            file.flush()
            os.fsync(file.fileno())
        self.lines.append(line)
        self._events.add([line])
        return line

    def latest(self, prefix: str) -> Line:
        """The values under `prefix` in the last line that has any."""
        for line in reversed(self.lines):
            if found := {name: value for name, value in line.items() if name.startswith(prefix)}:
                return found
        return {}

    def last_frames(self, job: str) -> float:
        """The frames of the last line that the job 'log' or 'eval' wrote, or -1."""
        return next((line["frames"] for line in reversed(self.lines) if _job(line) == job), -1)

    def state(self) -> dict[str, int]:
        """What a checkpoint needs, to notice later that lines are gone."""
        return {"lines": len(self.lines), "lost_until": self.lost_until}

    def close(self) -> None:
        self._events.close()

    def _gap(self, last_log: int, frames: int) -> tuple[int, int]:
        """Where lines are missing: at the end if the last is gone, or else in the widest gap."""
        marks = [0, *(int(line["frames"]) for line in self.lines), frames]
        if marks[-2] < last_log:
            return marks[-2], frames
        return max(itertools.pairwise(marks), key=lambda span: span[1] - span[0])


def _job(line: Line) -> str:
    return "log" if "updates" in line else "eval"
