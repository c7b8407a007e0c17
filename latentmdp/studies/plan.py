"""Expands a study file into runs, and checks every one of them before any starts."""

import contextlib
import hashlib
import itertools
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from latentmdp import config
from latentmdp.config import gin_files, reading, trust
from latentmdp.config.statements import Binding, Statement, located
from latentmdp.errors import DamagedError
from latentmdp.runs import gpus, lifecycle, users_code
from latentmdp.studies import axes
from latentmdp.studies.cells import Cell, Method
from latentmdp.studies.jobs import Job
from latentmdp.studies.settings import Local, Slurm
from latentmdp.studies.worker import Worker

_OWN = ("Study", "Local", "Slurm")

log = logging.getLogger(__name__)


class PlannedRun(NamedTuple):
    job: Job
    settings: str  # All of them, so that editing a config does not change a run that is waiting.
    import_folders: list[str]
    memory_bytes: float
    cuda_bytes: float = 0  # What it needs of the host's memory besides, if it gets a GPU.
    code: users_code.Code | None = None

    def worker(self, gpu: str | None = None, needs_gpu: bool = False) -> Worker:
        code = self.code
        digests = {path: code.digests[name] for name, path in code.paths.items()} if code else {}
        return Worker(self.job, self.import_folders, gpu, needs_gpu, digests, trust.rules().trusts)


class Plan(NamedTuple):
    runs: list[PlannedRun]  # A seed of everything comes before the next seed of anything.
    cpus: int
    local: Local
    slurm: Slurm


def make(
    files: Sequence[str | Path], parameters: Sequence[str], root: Path, accept_edits: bool = False
) -> Plan:
    """Nothing is written."""
    statements = gin_files.read(files, parameters)
    # Imports and macros serve both the study and its runs.
    shared = [s for s in statements if _bound_name(s) not in _OWN]
    with users_code.importing_for(users_code.runs_among(statements)):
        own = config.resolve([s for s in statements if _bound_name(s) in (*_OWN, None)], "Study")
    study, local, slurm = map(config.Maker(own).make, _OWN)
    axes.check(study)

    beside = own.bindings["Study.configs"].file
    methods, users = {}, list(statements)
    for method, (file, extra) in axes.methods(study).items():
        with located(method):
            base = gin_files.read([gin_files.find(file, beside)])
            alternative = gin_files.read([], extra)
        methods[method] = Method(study, base, shared, alternative)
        users += base + alternative
    pairs, cells = list(itertools.product(methods, study.tasks or [""])), {}
    log.info("Checking the settings of %s runs.", f"{len(pairs) * len(study.seeds):,}")
    for method, task in tqdm(pairs, "Checking", unit="config", leave=False, disable=None):
        with located(", ".join(filter(None, [method, task]))):
            cells[method, task] = methods[method].check(task)
    reading.refuse_idle_macros(shared, users, cells[pairs[0]].config)
    _check_effects(list(cells.values()))
    axes.check_distinct(
        "Study.tasks", (f"{x.task} for {method}" for (method, _), x in cells.items())
    )

    runs, cuda_bytes = [], 0 if study.memory_gb else gpus.HOST_BYTES
    for seed in study.seeds:
        for (method, _), cell in cells.items():
            name = f"{_folder_name(method)}/{_folder_name(cell.task)}/seed{seed}"
            job = Job(
                root,
                name,
                method,
                cell.task,
                seed,
                cell.config["train.num_updates"] or cell.config["train.num_frames"],
                place=list(methods).index(method),
            )
            settings = f"{cell.settings}\ntrain.seed = {seed}\n"
            with contextlib.suppress(DamagedError):  # It must not hold up the other runs.
                checked = None if accept_edits else cell.code
                lifecycle.check_folder(job.folder, settings, cell.config, checked)
            needs = cell.memory_bytes, cuda_bytes
            runs.append(PlannedRun(job, settings, cell.code.folders, *needs, cell.code))
    return Plan(runs, study.cpus, local, slurm)


def _bound_name(statement: Statement) -> str | None:
    return statement.name if isinstance(statement, Binding) and statement.parameter else None


def _check_effects(cells: Sequence[Cell]) -> None:
    """One of the study's own bindings may be meant for only some of its runs, but not for none."""
    config.refuse_unused(b for b in cells[0].mistakes if all(b in x.mistakes for x in cells))
    effective = {line for cell in cells for line, fate in cell.fates.items() if not fate}
    fates = {line: fate for cell in cells for line, fate in cell.fates.items()}
    for line in (line for line in fates if line not in effective):
        log.warning("%s %s.", line, fates[line])


def _folder_name(text: str) -> str:
    """Safe on any file system, and different for different texts even where case is ignored."""
    plain = re.sub(r"[^a-z0-9_]+", "-", text.lower()).strip("-")[:40]
    if plain and plain == text:
        return plain
    return f"{plain or 'x'}-{hashlib.sha256(text.encode()).hexdigest()[:6]}"
