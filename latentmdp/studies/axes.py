"""The axes of a study: their checks, and the methods that its configs and bindings make."""

import collections
import logging
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

from latentmdp.errors import UserError
from latentmdp.studies.settings import Study

MAX_RUNS = 10_000  # The largest of the papers' studies has 360.

log = logging.getLogger(__name__)


def count(study: Study) -> int:
    """How many runs it has."""
    return math.prod(_sizes(study))


def check(study: Study) -> None:
    for name in ("configs", "seeds"):
        if not getattr(study, name):
            raise UserError(f"Study.{name} is empty.")
    if count(study) > MAX_RUNS:
        raise UserError(
            f"This study has {count(study):,} runs (configs × bindings × tasks × seeds = "
            f"{' × '.join(map(str, _sizes(study)))}), and the limit is {MAX_RUNS:,}. Split it."
        )
    check_distinct("Study.seeds", study.seeds)
    check_distinct("Study.tasks", study.tasks)
    if study.task_binding and not study.tasks:
        log.warning("Study.task_binding has no effect, since Study.tasks is empty.")


def methods(study: Study) -> dict[str, tuple[str, Sequence[str]]]:
    """Each config with each alternative of the bindings, by name."""
    configs, bindings = study.configs, study.bindings
    if not isinstance(configs, dict):
        check_distinct("Study.configs", (Path(file).stem for file in configs))
        configs = {Path(file).stem: file for file in configs}
    if not isinstance(bindings, dict):
        check_distinct("Study.bindings", bindings)
        bindings = {binding: [binding] for binding in bindings}
    if not bindings:
        return {name: (file, ()) for name, file in configs.items()}
    named = [
        (f"{name}, {label}" if len(configs) > 1 else label, (file, extra))
        for name, file in configs.items()
        for label, extra in bindings.items()
    ]
    check_distinct("The study", (f"the method {name!r}" for name, _ in named))
    return dict(named)


def check_distinct(name: str, items: Iterable[object]) -> None:
    for item, times in collections.Counter(items).items():
        if times > 1:
            raise UserError(f"{name} has {item} twice.")


def _sizes(study: Study) -> list[int]:
    return [len(axis) or 1 for axis in (study.configs, study.bindings, study.tasks, study.seeds)]
