"""`metrics.jsonl`, and the TensorBoard events that mirror it."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

import tensorflow as tf

from latentmdp.runs import files
from latentmdp.runs.folder import Line, RunFolder


class MetricsLog:
    """Appends lines to both. The JSON lines are the record; events are rebuilt from them."""

    def __init__(self, folder: Path, keep: int) -> None:
        """Keeps the first `keep` lines. A resumed run writes the later ones again."""
        self._path = folder / "metrics.jsonl"
        self.lines = RunFolder(folder).lines()[:keep] if keep else []
        files.write_text(self._path, "".join(json.dumps(line) + "\n" for line in self.lines))
        for old in folder.glob("events.out.tfevents.*"):
            old.unlink()
        self._events = tf.summary.create_file_writer(str(folder), max_queue=10_000)
        for line in self.lines:
            self._mirror(line)
        self._events.flush()

    def write(self, frames: int, scalars: Mapping[str, float]) -> None:
        line = {"frames": frames} | dict(sorted(scalars.items()))
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(line) + "\n")
            file.flush()
            os.fsync(file.fileno())
        self.lines.append(line)
        self._mirror(line)
        self._events.flush()

    def latest(self, prefix: str) -> Line:
        """The values under `prefix` in the last line that has any."""
        for line in reversed(self.lines):
            if found := {name: value for name, value in line.items() if name.startswith(prefix)}:
                return found
        return {}

    def close(self) -> None:
        self._events.close()

    def _mirror(self, line: Line) -> None:
        with self._events.as_default(step=int(line["frames"])):
            for name in line.keys() - {"frames"}:
                tf.summary.scalar(name, line[name])
