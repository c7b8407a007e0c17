"""What a study's folder records about each of its runs. docs/formats.md has the layout."""

import contextlib
import dataclasses
import json
import re
import zlib
from collections.abc import Callable, Container, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from latentmdp.errors import DamagedError, UserError
from latentmdp.storage import files, locks
from latentmdp.storage.folder import RunFolder

FORMAT = 1
State = Literal["finished", "running", "queued", "failed", "stopped", "not started", "damaged"]
_KILLED = "Its process was killed or crashed. It may have lacked memory."
_NEVER_BEGAN = "Its Slurm job ended before the run began. It was cancelled, or its log says why."


class Status(NamedTuple):
    state: State
    cause: str = ""  # Of a failure, or what is wrong with its files.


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
    place: int = 0  # Of its method among the study's.
    damage: str = ""  # Why its record could not be read. Its other fields are then guesses.

    @property
    def folder(self) -> RunFolder:
        return RunFolder(self.root / "runs" / self.name)

    def file(self, suffix: Literal[".json", ".gin", ".state"]) -> Path:
        return self.root / "jobs" / (self.name + suffix)

    def checksum(self) -> int:
        """Of the fields that say which run this is."""
        return zlib.crc32(json.dumps([self.method, self.task, self.seed, self.frames]).encode())

    def save(self) -> None:
        record = {"format": FORMAT} | dataclasses.asdict(self) | {"crc32": self.checksum()}
        del record["root"], record["name"], record["damage"]
        self.file(".json").parent.mkdir(parents=True, exist_ok=True)
        files.write_text(self.file(".json"), json.dumps(record, indent=2) + "\n")

    def status(self, queued: Container[str | None] = ()) -> Status:
        """`queued` holds the ids that Slurm still lists."""
        if self.damage:
            return Status("damaged", self.damage)
        alive = self.is_running()  # Asked first, so that a run that ends now is seen as finished.
        try:
            begun, summary = self.folder.settings(), self.folder.summary()
            self.folder.verified_lines()
            self.folder.code_digests()
            noted = files.read(self.file(".state")).decode("utf-8", "replace")
        except DamagedError as error:
            return Status("running" if alive else "damaged", str(error))
        state, _, cause = noted.partition("\n")
        if summary and summary["frames"] >= self.frames:
            return Status("finished")
        if alive:
            return Status("running")
        if self.slurm_id in queued:
            return Status("queued")
        if state in ("started", "failed"):
            return Status("failed", cause or _KILLED)
        if self.slurm_id and not state:
            return Status("failed", _NEVER_BEGAN)
        if state == "finished" and not summary:
            return Status("stopped", f"It had finished, but {self.folder.summary_path} is gone.")
        return Status("stopped" if begun else "not started")

    def is_running(self) -> bool:
        return locks.is_held(self.file(".state"))

    @contextlib.contextmanager
    def claimed(self) -> Iterator[Callable[[str], None]]:
        """Marks this process as the job's until it ends. Yields a function that notes its state."""
        refusal = f"Another process is running {self.name}."
        # A status view holds the lock for a moment.
        with locks.holding(self.file(".state"), refusal, patience=2) as file:

            def note(state: str) -> None:
                file.truncate(0)
                file.write(state)
                file.flush()

            note("started")
            yield note


def read(root: Path) -> list[Job]:
    """Every job that was ever planned in a study's folder, with its `damage` if it has any."""
    names = {
        path.relative_to(root / "jobs").with_suffix("")
        for path in (root / "jobs").glob("*/*/seed*")
        if re.fullmatch(r"seed\d+\.(json|gin)", path.name)
    }
    # A run whose record is gone is still known by its settings and its folder.
    jobs = [
        _read_record(root, name)
        for name in names
        if (root / "jobs" / f"{name}.json").is_file() or (root / "runs" / name).is_dir()
    ]
    return sorted(jobs, key=lambda job: (job.method, job.task, job.seed, job.name))


def _read_record(root: Path, name: Path) -> Job:
    method, task, seed = name.parts
    guess = Job(root, str(name), method, task, int(seed.removeprefix("seed")), frames=0)
    path = guess.file(".json")
    unreadable = (json.JSONDecodeError, UnicodeError, TypeError, KeyError, AttributeError)
    with contextlib.suppress(*unreadable):
        record = json.loads(files.read(path))
        if (version := record.pop("format")) > FORMAT:
            raise UserError(f"{path} has format {version}. Upgrade latentmdp to open it.")
        checksum = record.pop("crc32", None)  # Version 0.2 wrote none.
        job = Job(root, str(name), **record)
        texts = (job.method, job.task, job.log or "", job.slurm_id or "")
        typed = type(job.frames) is type(job.place) is int and {*map(type, texts)} == {str}
        if typed and job.seed == guess.seed and checksum in (None, job.checksum()):
            return job
    fault = "it is not this run's record" if path.exists() else "it is missing"
    guess.damage = str(DamagedError(path, fault, "Running the sweep again writes it anew."))
    return guess
