"""Expands a study file into runs, and checks every one of them before any starts."""

import collections
import contextlib
import hashlib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import gin

from latentmdp.errors import UserError
from latentmdp.runs import config, gin_files, gpus, lifecycle, machine
from latentmdp.runs.experiment import Experiment
from latentmdp.runs.gin_files import Binding, Import
from latentmdp.studies.jobs import Job
from latentmdp.studies.settings import Local, Slurm, Study
from latentmdp.studies.tasks import TASK_BINDINGS

# TensorFlow and a simulator in the learner, and a simulator in each worker.
_LEARNER_BYTES, _WORKER_BYTES = 2e9, 0.4e9
_OWN = ("Study", "Local", "Slurm")

Statements = list[Binding | Import]


class Run(NamedTuple):
    job: Job
    settings: str  # All of them, so that editing a config does not change a run that is waiting.
    import_folders: list[str]
    memory_bytes: float
    cuda_bytes: float = 0  # What it takes of the host's memory besides, if it is given a GPU.


class Plan(NamedTuple):
    runs: list[Run]  # A seed of everything comes before the next seed of anything.
    cpus: int
    local: Local
    slurm: Slurm


class _Cell(NamedTuple):
    """A method on a task."""

    task: str
    frames: int
    settings: str
    import_folders: list[str]
    memory_bytes: float
    unused: list[Binding]


def make(files: Sequence[str | Path], parameters: Sequence[str], root: Path) -> Plan:
    """Nothing is written."""
    statements = gin_files.read(files, parameters)
    own: Statements = [s for s in statements if isinstance(s, Binding) and s.name in _OWN]
    shared = [s for s in statements if s not in own]
    # Macros are expanded where they are used, so each side gets only those that it names.
    bindings = config.bind_statements(_with_macros(own, shared), root="Study")
    study, local, slurm = Study(), Local(), Slurm()  # type: ignore[call-arg]  # gin gives them.
    for name in ("configs", "seeds"):
        if not getattr(study, name):
            raise UserError(f"Study.{name} is empty.")
    _check_distinct("Study.seeds", study.seeds)
    beside = next(binding.file for binding in bindings if binding.key == "Study.configs")
    shared = _without_macros_of(own, shared)

    cells: list[tuple[str, _Cell]] = []
    for method, (file, extra) in _methods(study).items():
        added = shared + gin_files.read([], extra)
        if any(isinstance(s, Binding) and s.key == "train.seed" for s in added):
            raise UserError("A study sets train.seed itself. Bind Study.seeds.")
        given = gin_files.read([gin_files.find(file, beside)]) + added
        for task in list(study.tasks) or [""]:
            with config.located(", ".join(filter(None, [method, task]))):
                cell = _check(study, given, task)
                config.refuse_unused(
                    binding for binding in cell.unused if not _among(binding, shared)
                )
            cells.append((method, cell))
    # One of the study's own bindings may be meant for only some of its methods.
    config.refuse_unused(b for b in cells[0][1].unused if all(b in c.unused for _, c in cells))
    _check_distinct("Study.tasks", (f"{cell.task} for {method}" for method, cell in cells))

    runs, cuda_bytes = [], 0 if study.memory_gb else gpus.HOST_BYTES
    for seed in study.seeds:
        for method, cell in cells:
            name = f"{_folder_name(method)}/{_folder_name(cell.task)}/seed{seed}"
            job = Job(root, name, method, cell.task, seed, cell.frames)
            settings = f"{cell.settings}\ntrain.seed = {seed}\n"
            lifecycle.check_folder(job.folder, settings)
            runs.append(Run(job, settings, cell.import_folders, cell.memory_bytes, cuda_bytes))
    return Plan(runs, study.cpus, local, slurm)


def _methods(study: Study) -> dict[str, tuple[str, Sequence[str]]]:
    """Each config with each alternative of the bindings, by name."""
    configs, bindings = study.configs, study.bindings
    if not isinstance(configs, dict):
        _check_distinct("Study.configs", (Path(file).stem for file in configs))
        configs = {Path(file).stem: file for file in configs}
    if not isinstance(bindings, dict):
        _check_distinct("Study.bindings", bindings)
        bindings = {binding: [binding] for binding in bindings}
    if not bindings:
        return {name: (file, ()) for name, file in configs.items()}
    return {
        f"{name}, {label}" if len(configs) > 1 else label: (file, extra)
        for name, file in configs.items()
        for label, extra in bindings.items()
    }


def _check(study: Study, statements: Statements, task: str) -> _Cell:
    bindings = config.bind_statements(statements)
    if study.tasks:
        env = config.env_recipe().name
        key = study.task_binding or TASK_BINDINGS.get(env)
        if not key:
            raise UserError(f"Study.tasks needs Study.task_binding, to say what it sets on {env}.")
        bindings = config.bind_statements(statements + gin_files.read([], [f"{key} = {task!r}"]))
    with contextlib.closing(Experiment(set_threads=False)) as experiment:
        settings = experiment.settings
        workers = min(settings.num_workers, study.cpus - 1)
        threads = min(settings.threads or study.cpus, study.cpus)
        machine.check_possible(*experiment.memory_bytes())
        estimate = sum(experiment.memory_bytes()) + _LEARNER_BYTES + workers * _WORKER_BYTES
        limits = f"\ntrain.num_workers = {workers}\ntrain.threads = {threads}"
        return _Cell(
            task if study.tasks and study.task_binding else experiment.title,
            settings.num_frames,
            gin.operative_config_str() + limits,
            config.import_folders(),
            study.memory_gb * 1e9 if study.memory_gb else estimate,
            config.unused(bindings),
        )


def _among(binding: Binding, statements: Statements) -> bool:
    return any(statement.where == binding.where for statement in statements)


def _with_macros(statements: Statements, others: Statements) -> Statements:
    """`statements`, after the definitions among `others` of the macros that they use."""
    text = " ".join(repr(s.value) for s in statements if isinstance(s, Binding))
    named = set(re.findall(r"%([\w/.]+)", text))
    used: Statements = [s for s in others if isinstance(s, Binding) and s.key in named]
    rest = [s for s in others if s not in used]
    return (_with_macros(used, rest) if used else []) + statements


def _without_macros_of(own: Statements, shared: Statements) -> Statements:
    """`shared`, without the macros that only `own` uses."""
    theirs = _with_macros(own, shared)
    rest = [s for s in shared if s not in theirs]
    return _with_macros(rest, [s for s in shared if s in theirs])


def _check_distinct(name: str, items: Iterable[object]) -> None:
    for item, count in collections.Counter(items).items():
        if count > 1:
            raise UserError(f"{name} has {item} twice.")


def _folder_name(text: str) -> str:
    """Safe on any file system, and different for different texts even where case is ignored."""
    plain = re.sub(r"[^a-z0-9_]+", "-", text.lower()).strip("-")[:40]
    if plain and plain == text:
        return plain
    return f"{plain or 'x'}-{hashlib.sha256(text.encode()).hexdigest()[:6]}"
