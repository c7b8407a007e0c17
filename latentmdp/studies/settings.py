"""The bindings of a study file. Its other bindings and its imports go to every run."""

import dataclasses
from collections.abc import Sequence

import gin

from latentmdp.ranges import Count, Positive, Size


@gin.configurable
@dataclasses.dataclass(kw_only=True)
class Study:
    """A run for each of configs × bindings × tasks × seeds.

    Attributes:
        configs: Gin files, as a list or by the names that they should have in reports.
        bindings: The alternatives to try: a list of single bindings, or lists of them by name.
        tasks: Tasks, games or Gymnasium ids. Without any, each config keeps its own.
        task_binding: What a task is bound to, for an environment of your own.
        seeds: Values of `train.seed`.
        cpus: Cores for each run. They limit its workers and its threads.
        memory_gb: Memory for each run. None estimates it from the replay and the batch.
    """

    configs: Sequence[str] | dict[str, str]
    bindings: Sequence[str] | dict[str, Sequence[str]] = ()
    tasks: Sequence[str] = ()
    task_binding: str | None = None
    seeds: Sequence[Count] = (0, 1, 2)
    cpus: Size = 1
    memory_gb: Positive | None = None


@gin.configurable
@dataclasses.dataclass(kw_only=True)
class Local:
    """Limits on this machine, beyond those of its cores and its free memory.

    Attributes:
        max_runs: The most runs at one time.
        runs_per_gpu: How many runs share a GPU. 0 leaves the GPUs unused.
    """

    max_runs: Size | None = None
    runs_per_gpu: Count = 1


@gin.configurable
@dataclasses.dataclass(kw_only=True)
class Slurm:
    """What each job of the array asks for.

    Attributes:
        partition: The queue to submit to. None takes the cluster's default.
        minutes: The time limit. A run that nears it saves, and is queued again.
        warning_seconds: How long before the limit a run is told to save.
        gpus: GPUs for each run. It uses one at most.
        max_runs: The most runs at one time.
        options: Further options of sbatch, such as {'account': 'lab', 'qos': 'low'}. They
            replace ours where the two clash, and False drops one of ours.
        setup: Shell commands to run first, such as 'module load cuda'.
    """

    partition: str | None = None
    minutes: Size = 720
    warning_seconds: Size = 120
    gpus: Count = 0
    max_runs: Size = 256
    options: dict[str, str | int | bool] | None = None
    setup: Sequence[str] = ()
