"""Submits a study's runs as one Slurm job array, and asks Slurm which of them it still holds."""

import contextlib
import hashlib
import math
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import submitit

from latentmdp.errors import RunError, UserError
from latentmdp.studies.jobs import Job

if TYPE_CHECKING:  # The status view imports this module, and planning needs TensorFlow.
    from latentmdp.studies.plan import Plan, PlannedRun

Options = dict[str, str | int | bool]  # sbatch's, by their long names.

_MOST_TIMEOUTS = 1000
# sbatch refuses each of our options beside these, or lets it override them.
_RIVALS = {
    "mem": ("mem-per-cpu", "mem-per-gpu"),
    "cpus-per-task": ("cpus-per-gpu",),
    "requeue": ("no-requeue",),
}
_GPU_COUNTS = ("gpus", "gpus-per-node", "gpus-per-socket", "gpus-per-task")
_RESOURCE_LISTS = ("gres", "tres-per-task")
# What srun and salloc tell a job about itself, and the variables among them that are settings.
_OF_A_JOB = re.compile(r"(SLURMD?|SRUN|PMIX?)_.*|CUDA_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL")
_OF_THE_USER = re.compile(r"SLURM_(CONF|CONF_SERVER|CLUSTERS|JWT|ACCOUNT)")


def check_available() -> None:
    if not (shutil.which("sbatch") and shutil.which("srun")):
        raise UserError("--slurm needs Slurm, but sbatch and srun are not on the PATH.")


def job_name(root: Path) -> str:
    return f"latentmdp-{hashlib.sha256(bytes(root.resolve())).hexdigest()[:8]}"


def queued(root: Path, jobs: Sequence[Job]) -> set[str]:
    """The ids of this study that wait or run. squeue, unlike sacct, needs no accounting."""
    ids = {job.slurm_id: job for job in jobs if job.slurm_id}
    if not (ids and shutil.which("squeue")):
        # With no Slurm to ask, a job that has not begun is taken to be waiting.
        return {slurm_id for slurm_id, job in ids.items() if not job.file(".state").exists()}
    arrays = ",".join(sorted({slurm_id.partition("_")[0] for slurm_id in ids}))
    command = ["squeue", "--noheader", "--array", "--format=%i %o", f"--jobs={arrays}"]
    # The user's defaults for squeue could hide some of the jobs.
    env = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    result = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    # It calls a lone id invalid once it has forgotten that job.
    if result.returncode and "Invalid job id" not in result.stderr:
        raise RunError(f"Cannot ask Slurm about this study: {result.stderr.strip()}")
    # Ids come round again, so a job is ours only if its script is in this study's folder.
    rows = (line.partition(" ") for line in result.stdout.splitlines())
    return {slurm_id for slurm_id, _, script in rows if Path(script).is_relative_to(root.resolve())}


def submit(plan: "Plan", runs: Sequence["PlannedRun"], root: Path) -> str:
    """Returns the name under which Slurm lists the jobs."""
    settings, options = plan.slurm, _options(plan, runs)
    name, cpus = str(options.pop("job-name", job_name(root))), options.get("cpus-per-task")
    executor = submitit.SlurmExecutor(root / "logs", max_num_timeout=_MOST_TIMEOUTS)
    executor.update_parameters(
        job_name=name,
        time=settings.minutes,
        signal_delay_s=settings.warning_seconds,
        srun_args=[f"--cpus-per-task={cpus}"] if cpus else [],  # Some versions do not inherit it.
        array_parallelism=settings.max_runs,
        stderr_to_stdout=True,
        setup=list(settings.setup),
        additional_parameters=options,
    )
    workers = [run.worker(needs_gpu=_needs_gpu(plan)) for run in runs]
    try:
        with _outside_any_job():
            submitted = executor.submit_array(workers)
    except submitit.core.utils.FailedJobError as error:
        raise UserError(f"Slurm refused the study: {str(error).strip()}") from None
    for run, handle in zip(runs, submitted, strict=True):
        run.job.slurm_id, run.job.log = handle.job_id, str(handle.paths.stdout.relative_to(root))
        run.job.save()
    return name


def _options(plan: "Plan", runs: Sequence["PlannedRun"]) -> Options:
    """Our options and the user's. Theirs win wherever the two clash, and False drops one."""
    settings, theirs = plan.slurm, _users_options(plan)
    memory = max(run.memory_bytes + run.cuda_bytes * _needs_gpu(plan) for run in runs)
    ours: Options = {
        "partition": settings.partition or False,
        "cpus-per-task": plan.cpus,
        "mem": f"{math.ceil(memory / 2**20)}M",
        "requeue": True,
    }
    for name, rivals in _RIVALS.items():
        if any(theirs.get(rival, False) is not False for rival in rivals):
            del ours[name]
    if settings.gpus and not _gpu_counts(theirs) and theirs.get("gres") is not False:
        # Their other generic resources, such as a scratch disk, share the option with our GPUs.
        theirs["gres"] = f"{theirs.get('gres', '')},gpu:{settings.gpus}".lstrip(",")
    return {name: value for name, value in (ours | theirs).items() if value is not False}


def _users_options(plan: "Plan") -> Options:
    """`Slurm.options`, with each name spelt as sbatch spells it."""
    given = plan.slurm.options or {}
    options = {name.lstrip("-").replace("_", "-"): value for name, value in given.items()}
    if "array" in options:
        raise UserError(
            "Slurm.options cannot set 'array', which numbers the study's runs. "
            "To limit how many run at once, set Slurm.max_runs."
        )
    return options


def _needs_gpu(plan: "Plan") -> bool:
    return any(_gpu_counts(_users_options(plan)) or [plan.slurm.gpus])


def _gpu_counts(options: Options) -> list[int]:
    """How many GPUs each request for them names, as in gpus=2 or gres=gpu:a100:2,scratch:10."""
    requests = [str(options[name]) for name in _GPU_COUNTS if options.get(name, False) is not False]
    for name in _RESOURCE_LISTS:
        items = str(options.get(name, "")).split(",")
        requests += [item for item in items if re.match(r"(gres[/:])?gpu\b", item)]
    counts = (re.split("[:=]", request)[-1] for request in requests)
    return [int(count) if count.isdecimal() else 1 for count in counts]


@contextlib.contextmanager
def _outside_any_job() -> Iterator[None]:
    """Hides the variables of the job that this process is in, if it is in one.

    New jobs would inherit them, and ask for its cores, memory and GPUs in place of their own.
    submitit's `clean_env` is not used, because it also hides SLURM_CONF and the user's defaults.
    """
    names = [x for x in os.environ if _OF_A_JOB.fullmatch(x) and not _OF_THE_USER.fullmatch(x)]
    hidden = {name: os.environ.pop(name) for name in names} if "SLURM_JOB_ID" in os.environ else {}
    try:
        yield
    finally:
        os.environ.update(hidden)
