"""From a study file to its runs, started or finished."""

import logging
import shlex
import time
from collections.abc import Sequence
from pathlib import Path

import tensorflow as tf

from latentmdp.errors import RunError, StoppedError, UserError
from latentmdp.runs import lifecycle
from latentmdp.storage import files, locks
from latentmdp.studies import jobs, local, plan, slurm, status

log = logging.getLogger(__name__)


def sweep(
    gin_files: Sequence[str | Path],
    gin_params: Sequence[str],
    root: Path,
    on_slurm: bool = False,
    dry_run: bool = False,
    accept_edits: bool = False,
) -> None:
    """Does what is unfinished: here, until it has ended, or by submitting it to Slurm."""
    root = root.resolve()
    if "%" in str(root):
        raise UserError(f"Slurm and submitit would read the % in {root} as a pattern. Rename it.")
    if on_slurm and not dry_run:
        slurm.check_available()
    tf.config.set_visible_devices([], "GPU")  # Checking settings must not hold a run's GPU.
    study = plan.make(gin_files, gin_params, root, accept_edits)
    listed = [run.job for run in study.runs]
    if dry_run:
        print(status.table(listed, _recall(listed, root)))
        return
    with locks.holding(root / ".lock", f"Another sweep is running in {root}."):
        queued = _recall(listed, root)
        if not on_slurm:
            _wait_for([job for job in listed if job.slurm_id not in queued])
        states = [job.status(queued).state for job in listed]
        due = [
            run
            for run, state in zip(study.runs, states, strict=True)
            if state not in ("finished", "running", "queued", "damaged")
        ]
        for run, state in zip(study.runs, states, strict=True):
            if accept_edits and run.code and state != "damaged":
                lifecycle.take_edits(run.job.folder, run.code)
        with files.explaining(root):
            _record(study, due, root)
        log.info("%d of %d runs to start or resume, in %s", len(due), len(listed), root)
        for job in (job for job, state in zip(listed, states, strict=True) if state == "damaged"):
            log.warning("Warning: %s is left as it is. %s", job.name, job.status().cause)
        if due and on_slurm:
            name = slurm.submit(study, due, root)
            log.info(
                "Submitted. Follow them with --status, or stop them with scancel --name=%s",
                shlex.quote(name),
            )
            return
        signal_number = local.run_all(due, local.capacity(study), root) if due else None
    print(status.table(listed, queued))
    if signal_number:
        raise StoppedError(signal_number, "Stopped and saved. The same command resumes the study.")
    if unfinished := sum(run.job.status().state != "finished" for run in due):
        raise RunError(f"{unfinished} of the runs did not finish. The same command tries again.")
    if damaged := states.count("damaged"):
        raise RunError(f"{damaged} of the runs have damaged files, and were left as they are.")


def _wait_for(listed: Sequence[jobs.Job]) -> None:
    """A sweep that is killed leaves its runs going. They take cores that new ones would need."""
    for job in filter(jobs.Job.is_running, listed):
        log.info("%s: waiting for it, since an earlier sweep left it running", job.name)
        while job.is_running():
            time.sleep(0.25)


def _recall(listed: Sequence[jobs.Job], root: Path) -> set[str]:
    """Gives the jobs what an earlier sweep recorded. Returns the ids that Slurm still holds."""
    earlier = {job.name: job for job in jobs.read(root)}
    for job in listed:
        if job.name in earlier:
            if earlier[job.name].damage:
                log.warning("Warning: %s", earlier[job.name].damage)
            job.log, job.slurm_id = earlier[job.name].log, earlier[job.name].slurm_id
    return slurm.queued(root, listed)


def _record(study: plan.Plan, due: Sequence[plan.PlannedRun], root: Path) -> None:
    earlier = {job.name: job for job in jobs.read(root)}
    for run in due:
        run.job.slurm_id = None
        run.job.save()
        run.job.file(".state").unlink(missing_ok=True)
        files.write_text(run.job.file(".gin"), run.settings)
    for run in study.runs:
        if earlier.pop(run.job.name, None) != run.job and run not in due:
            run.job.save()
    # Runs that have left the study file keep their records only if they were ever started.
    for job in earlier.values():
        if not (job.log or job.damage):
            job.file(".json").unlink()
            job.file(".gin").unlink(missing_ok=True)
