"""The table that shows where each run of a study stands."""

import collections
import contextlib
from collections.abc import Sequence
from pathlib import Path

from latentmdp.errors import DamagedError, UserError
from latentmdp.studies import jobs, slurm
from latentmdp.studies.jobs import Job


def show(root: Path) -> None:
    found = jobs.read(root)
    if not found:
        raise UserError(f"{root} holds no study. Start one with --gin_file.")
    print(table(found, slurm.queued(root, found)))


def table(listed: Sequence[Job], queued: set[str]) -> str:
    """A line for each job, then the causes of failures and of damage, then the counts."""
    rows, failures = [("method", "task", "seed", "state", "frames", "return")], []
    for job in listed:
        state, cause = job.status(queued)
        lines = []
        with contextlib.suppress(DamagedError):  # The job's status has said so.
            lines = job.folder.lines()
        done = int(lines[-1]["frames"]) if lines else 0
        scores = [x[key] for key in ("train/return", "eval/return") for x in lines if key in x]
        figures = f"{done:,}/{job.frames:,}", f"{scores[-1]:.4g}" if scores else ""
        if state == "damaged":
            figures = "", ""
        rows.append((job.method, job.task, str(job.seed), state, *figures))
        if state == "failed":
            failures.append(f"{job.name} failed: {cause}\n  Log: {job.root / (job.log or 'logs')}")
        elif cause:
            failures.append(f"{job.name}: {cause}")
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    text = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    counts = collections.Counter(row[3] for row in rows[1:])
    total = ", ".join(f"{count} {state}" for state, count in counts.items())
    return "\n\n".join(["\n".join(text), *failures, f"{len(listed)} runs: {total}."])
