"""What a study's folder records about each of its runs. docs/formats.md has the layout."""

import contextlib
import dataclasses
import fcntl
import json
import time
from collections.abc import Callable, Container, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from latentmdp.errors import UserError
from latentmdp.runs import files
from latentmdp.runs.folder import RunFolder

FORMAT = 1
State = Literal["finished", "running", "queued", "failed", "stopped", "not started"]


class Status(NamedTuple):
    state: State
    cause: str = ""  # Of a failure.


@dataclasses.dataclass
class Job:
    """One run of a study. The sweep writes its record, and its own process writes its state."""

    root: Path
    name: str  # A relative path, made of the next three.
    method: str
    task: str
    seed: int
    frames: int
    log: str | None = None  # Relative to `root`.
    slurm_id: str | None = None

    @property
    def folder(self) -> RunFolder:
        return RunFolder(self.root / "runs" / self.name)

    def file(self, suffix: Literal[".json", ".gin", ".state"]) -> Path:
        return self.root / "jobs" / (self.name + suffix)

    def save(self) -> None:
        record = {"format": FORMAT} | dataclasses.asdict(self)
        del record["root"], record["name"]
        self.file(".json").parent.mkdir(parents=True, exist_ok=True)
        files.write_text(self.file(".json"), json.dumps(record, indent=2) + "\n")

    def status(self, queued: Container[str | None] = ()) -> Status:
        """`queued` holds the ids that Slurm still lists."""
        alive, state, cause = self._read_state()
        summary = self.folder.summary()
        if summary and summary["frames"] >= self.frames:
            return Status("finished")
        if alive:
            return Status("running")
        if self.slurm_id in queued:
            return Status("queued")
        if state == "started":
            return Status("failed", "Its process was killed or crashed. It may have lacked memory.")
        if state == "failed":
            return Status("failed", cause)
        return Status("stopped" if self.folder.settings() else "not started")

    @contextlib.contextmanager
    def claimed(self) -> Iterator[Callable[[str], None]]:
        """Marks this process as the job's until it ends. Yields a function that notes its state."""
        with self.file(".state").open("a", encoding="utf-8") as file:
            for _ in range(20):  # A status view holds the lock for a moment.
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                time.sleep(0.1)
            else:
                raise UserError(f"Another process is running {self.name}.")

            def note(state: str) -> None:
                file.truncate(0)
                file.write(state)
                file.flush()

            note("started")
            yield note

    def _read_state(self) -> tuple[bool, str, str]:
        if not self.file(".state").exists():
            return False, "", ""
        with self.file(".state").open(encoding="utf-8") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True, "", ""
            state, _, cause = file.read().partition("\n")
        return False, state, cause


def read(root: Path) -> list[Job]:
    """Every job that was ever planned in a study's folder."""
    jobs = []
    for path in sorted((root / "jobs").glob("*/*/seed*.json")):
        record = json.loads(path.read_text("utf-8"))
        if (version := record.pop("format")) > FORMAT:
            raise UserError(f"{path} has format {version}. Upgrade latentmdp to open it.")
        jobs.append(Job(root, str(path.relative_to(root / "jobs").with_suffix("")), **record))
    return sorted(jobs, key=lambda job: (job.method, job.task, job.seed))
