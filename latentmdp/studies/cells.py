"""Checks one method of a study on one task, by making its experiment."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from latentmdp import config
from latentmdp.config import gin_files, reading
from latentmdp.config.statements import Binding, Statement
from latentmdp.envs.atari import find_game
from latentmdp.errors import UserError
from latentmdp.runs import machine, users_code
from latentmdp.runs.experiment import Experiment
from latentmdp.studies.settings import Study
from latentmdp.studies.tasks import TASK_BINDINGS

# TensorFlow and a simulator in the learner, and a simulator in each worker.
_LEARNER_BYTES, _WORKER_BYTES = 2e9, 0.4e9


class Cell(NamedTuple):
    """A method on a task.

    Attributes:
        task: Its name in reports.
        config: What was given. Cells of one method may share it.
        settings: What a run is to read, but for its seed.
        code: The user's own.
        memory_bytes: What to set aside for a run.
        mistakes: The study's shared bindings for things that this cell never names.
        fates: For each binding of the study, why it does not hold here. It is empty if it does.
    """

    task: str
    config: config.Config
    settings: str
    code: users_code.Code
    memory_bytes: float
    mistakes: list[Binding]
    fates: dict[str, str]


@dataclasses.dataclass
class Method:
    """Its runs read `base`, then what the study shares, then `alternative`, then their task."""

    study: Study
    base: list[Statement]
    shared: list[Statement]
    alternative: list[Statement]
    _first: Cell | None = None

    def check(self, task: str) -> Cell:
        first = self._first
        if (
            first
            and _env_name(first.config) == "AtariEnv"
            and self.study.tasks
            and not self.study.task_binding
        ):
            # Games are slow to load, and differ only in their number of actions.
            settings = f"{first.settings}\nAtariEnv.game = {task!r}"
            return first._replace(task=find_game(task), settings=settings)
        stored = users_code.runs_among([*self.base, *self.shared, *self.alternative])
        with users_code.importing_for(stored):
            cell = self._make(task)
        self._first = first or cell
        return cell

    def _make(self, task: str) -> Cell:
        study, statements = self.study, [*self.base, *self.shared, *self.alternative]
        given = config.resolve(statements)
        reading.refuse_idle_macros([*self.base, *self.alternative], statements, given)
        shared, varied = _among(given, self.shared), _among(given, self.alternative)
        fixed = {"train.seed": "Study.seeds"}
        if study.tasks:
            given = config.resolve([*statements, *self._task_binding(given, task)])
            fixed[given.history[-1].key] = "Study.tasks"
        for binding in (binding for binding in shared + varied if binding.key in fixed):
            raise UserError(
                f"{binding.where}: the study sets {binding.key} itself. Bind {fixed[binding.key]}."
            )

        with Experiment(given, set_threads=False) as experiment:
            settings, maker = experiment.settings, experiment.maker
            mistakes, operative = maker.mistakes(), maker.operative()
            config.refuse_unused(binding for binding in mistakes if binding not in shared)
            machine.check_possible(*experiment.memory_bytes(), experiment.source.memory_use)
            experiment.check_environments()
            if not self._first:  # The networks are much the same on every task.
                experiment.build()
        workers = min(settings.num_workers, study.cpus - 1)
        threads = min(settings.threads or study.cpus, study.cpus)
        estimate = sum(experiment.memory_bytes()) + _LEARNER_BYTES + workers * _WORKER_BYTES
        limits = {"train.num_workers": workers, "train.threads": threads}
        code = users_code.Code(experiment.config)
        return Cell(
            task if study.tasks and study.task_binding else experiment.title,
            given,
            gin_files.folder_notes(code.folders)
            + code.imports
            + operative
            + "".join(f"\n{key} = {value}" for key, value in limits.items()),
            code,
            study.memory_gb * 1e9 if study.memory_gb else estimate,
            mistakes,
            _fates(shared, varied, maker.unused(), limits),
        )

    def _task_binding(self, given: config.Config, task: str) -> list[Statement]:
        env = _env_name(given)
        key = self.study.task_binding or TASK_BINDINGS.get(env)
        if not key:
            raise UserError(f"Study.tasks needs Study.task_binding, to say what it sets on {env}.")
        return gin_files.read([], [f"{key} = {task!r}"])


def _env_name(given: config.Config) -> str:
    return getattr(given["train.env"], "name", "a run without an environment")


def _among(given: config.Config, statements: Sequence[Statement]) -> list[Binding]:
    """The checked bindings that came from these statements."""
    places = {statement.where for statement in statements if isinstance(statement, Binding)}
    return [binding for binding in given.history if binding.where in places]


def _fates(
    shared: list[Binding], varied: list[Binding], unused: list[Binding], limits: dict[str, int]
) -> dict[str, str]:
    fates = {}
    standing = {binding.key: binding for binding in shared + varied}
    for binding in [*{binding.key: binding for binding in shared}.values(), *varied]:
        key, fate = binding.key, ""
        if standing[key] != binding:
            fate = "has no effect, since Study.bindings sets it again"
        elif binding in unused:
            fate = f"has no effect, since {binding.name} is not built"
        elif key in limits and binding.value > limits[key]:
            fate = f"is lowered to {limits[key]}, to fit Study.cpus"
        fates[f"{binding.where}: {key}"] = fate
    return fates
