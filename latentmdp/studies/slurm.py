"""Submits a study's runs as one Slurm job array, and asks Slurm which of them it still holds."""

import hashlib
import math
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import submitit

from latentmdp.errors import RunError, UserError
from latentmdp.studies.jobs import Job
from latentmdp.studies.worker import Worker

if TYPE_CHECKING:  # The status view imports this module, and planning needs TensorFlow.
    from latentmdp.studies.plan import Plan, Run

_MOST_TIMEOUTS = 1000


def check_available() -> None:
    if not (shutil.which("sbatch") and shutil.which("srun")):
        raise UserError("--slurm needs Slurm, but sbatch and srun are not on the PATH.")


def job_name(root: Path) -> str:
    return f"latentmdp-{hashlib.sha256(bytes(root.resolve())).hexdigest()[:8]}"


def queued(root: Path, jobs: Sequence[Job]) -> set[str]:
    """The ids of this study that wait or run. squeue, unlike sacct, needs no accounting."""
    if not (any(job.slurm_id for job in jobs) and shutil.which("squeue")):
        return set()
    command = ["squeue", "--noheader", "--array", "--format=%i", f"--name={job_name(root)}"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise RunError(f"Cannot ask Slurm about this study: {result.stderr.strip()}")
    return set(result.stdout.split())


def submit(plan: "Plan", runs: Sequence["Run"], root: Path) -> None:
    settings = plan.slurm
    executor = submitit.SlurmExecutor(root / "logs", max_num_timeout=_MOST_TIMEOUTS)
    executor.update_parameters(
        job_name=job_name(root),
        partition=settings.partition,
        time=settings.minutes,
        signal_delay_s=settings.warning_seconds,
        cpus_per_task=plan.cpus,
        srun_args=[f"--cpus-per-task={plan.cpus}"],  # Some versions of srun do not inherit it.
        mem=f"{math.ceil(max(run.memory_bytes for run in runs) / 2**20)}M",
        gres=f"gpu:{settings.gpus}" if settings.gpus else None,
        array_parallelism=settings.max_runs,
        stderr_to_stdout=True,
        setup=list(settings.setup),
        additional_parameters={"requeue": True}
        | {key.lstrip("-"): x for key, x in (settings.options or {}).items() if x is not False},
    )
    try:
        submitted = executor.submit_array([Worker(run.job, run.import_folders) for run in runs])
    except submitit.core.utils.FailedJobError as error:
        raise UserError(f"Slurm refused the study: {str(error).strip()}") from None
    for run, handle in zip(runs, submitted, strict=True):
        run.job.slurm_id, run.job.log = handle.job_id, str(handle.paths.stdout.relative_to(root))
        run.job.save()
