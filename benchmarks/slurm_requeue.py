"""Checks that a study that Slurm interrupts ends as it does locally.

    tools/one-node-slurm .venv/bin/python -m benchmarks.slurm_requeue

In mid-run, one job is requeued as pre-emption does it, and the other gets the time limit's warning.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from latentmdp.storage.checkpoints import Checkpoints
from latentmdp.studies import jobs, slurm
from latentmdp.studies.jobs import Job

_SWEEP = [
    *(sys.executable, "-m", "latentmdp.sweep", "--gin_file=gin_configs/smoke.gin"),
    *("--gin_param=Study.seeds = [0]", "--gin_param=train.num_frames = 3200"),
]
_INTERRUPTIONS = [["scontrol", "requeue"], ["scancel", "--signal=USR2"]]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        here, there = Path(folder, "local"), Path(folder, "slurm")
        submit = [*_SWEEP, f"--root_dir={there}", "--slurm"]
        subprocess.run(submit, check=True)
        submitted = jobs.read(there)
        pending = list(zip(submitted, _INTERRUPTIONS, strict=True))

        def interrupt_those_that_learn() -> bool:
            for job, command in list(pending):
                if any(line.get("updates") for line in job.folder.lines()):
                    subprocess.run([*command, str(job.slurm_id)], check=True)
                    pending.remove((job, command))
            return not pending

        _wait(interrupt_those_that_learn)
        subprocess.run(submit, check=True)
        assert jobs.read(there) == submitted, "Jobs that were queued have been submitted again."
        _wait(lambda: not slurm.queued(there, jobs.read(there)))
        subprocess.run([*_SWEEP, f"--root_dir={there}", "--status"], check=True)
        subprocess.run([*_SWEEP, f"--root_dir={here}"], check=True)
        for local, requeued in zip(jobs.read(here), jobs.read(there), strict=True):
            log = (there / str(requeued.log)).read_text("utf-8")
            assert "Stopped and saved" in log and "Resuming from" in log, log
            np.testing.assert_equal(_outcome(requeued), _outcome(local))
            print(f"{local.name}: requeued, resumed, and identical to the local run.")


def _wait(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 900
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("Slurm's jobs have not got there in 15 minutes.")
        time.sleep(0.5)


def _outcome(job: Job) -> object:
    assert job.status().state == "finished", job.status()
    lines = [{k: v for k, v in x.items() if "perf/" not in k} for x in job.folder.lines()]
    return lines, Checkpoints(job.folder.path / "checkpoints").load_weights().group("agent")


if __name__ == "__main__":
    main()
