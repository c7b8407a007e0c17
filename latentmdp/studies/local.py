"""Runs a study on this machine, as many runs at once as its cores, memory and GPUs allow."""

import collections
import dataclasses
import logging
import os
import signal
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import submitit
import tensorflow as tf

from latentmdp import stops
from latentmdp.runs import gpus, machine
from latentmdp.studies.plan import Plan, PlannedRun

_NO_TIME_LIMIT = 10**7  # Minutes.

log = logging.getLogger(__name__)


class Started(NamedTuple):
    run: PlannedRun
    gpu: str
    handle: submitit.Job


@dataclasses.dataclass
class Capacity:
    runs: int
    memory_bytes: float
    gpus: list[str]  # A device once for each run that it may hold. Empty to use the CPU.

    def place(self, run: PlannedRun, running: Sequence[Started]) -> str | None:
        """The GPU on which the run can start now, '' for the CPU, or None if it has to wait."""
        together = [run, *(other.run for other in running)]
        memory = sum(x.memory_bytes + x.cuda_bytes * bool(self.gpus) for x in together)
        # Alone, a run starts whatever the estimate: it makes a closer check of its own.
        if running and (len(running) >= self.runs or memory > self.memory_bytes):
            return None
        if not self.gpus:
            return ""
        free = collections.Counter(self.gpus) - collections.Counter(x.gpu for x in running)
        return free.most_common(1)[0][0] if free else None


def capacity(plan: Plan) -> Capacity:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    runs = max((cores or 1) // plan.cpus, 1)
    if plan.local.runs_per_gpu:
        gpus.warn_if_unused()
    count = len(tf.config.list_physical_devices("GPU"))
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    devices = visible.split(",")[:count] if visible else list(map(str, range(count)))
    return Capacity(
        min(runs, plan.local.max_runs or runs),
        machine.free_memory(),
        devices * plan.local.runs_per_gpu,
    )


def run_all(runs: Sequence[PlannedRun], limits: Capacity, root: Path) -> int | None:
    """Returns when all have ended, or with a signal's number once those running have saved."""
    executor = submitit.LocalExecutor(root / "logs")
    executor.update_parameters(timeout_min=_NO_TIME_LIMIT, stderr_to_stdout=True)
    waiting = collections.deque(runs)
    running: list[Started] = []
    with stops.catching_signals() as signals:
        while running or (waiting and not signals):
            while (
                waiting and not signals and (gpu := limits.place(waiting[0], running)) is not None
            ):
                running.append(_start(executor, waiting.popleft(), gpu, root))
            time.sleep(0.25)
            for started in list(running):
                if started.handle.done():
                    running.remove(started)
                    job = started.run.job
                    if not (signals or job.file(".state").exists()):
                        with job.claimed() as note:
                            note("failed\nIts process ended before the run began.")
                    log.info("%s: %s", job.name, " ".join(job.status()).strip())
                elif signals:
                    os.kill(int(started.handle.job_id), signal.SIGTERM)
    return signals[0] if signals else None


def _start(executor: submitit.LocalExecutor, run: PlannedRun, gpu: str, root: Path) -> Started:
    # Ctrl-C or a closed terminal would end submitit's controller before its run has saved. The
    # controller inherits this, and `run_all` stops the run with SIGTERM.
    handlers = {x: signal.signal(x, signal.SIG_IGN) for x in (signal.SIGINT, signal.SIGHUP)}
    try:
        handle = executor.submit(run.worker(gpu, needs_gpu=bool(gpu)))
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    run.job.log = str(handle.paths.stdout.relative_to(root))
    run.job.save()
    log.info("%s: started, with its log in %s", run.job.name, handle.paths.stdout)
    return Started(run, gpu, handle)
