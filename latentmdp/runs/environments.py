"""The environments that a config describes: that of training, and one for each test condition."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

from latentmdp import config
from latentmdp.config import gin_files, trust
from latentmdp.config.statements import Binding, Folder, Import, Statement, located
from latentmdp.envs.control.distractors import catalog
from latentmdp.envs.observations import Reading
from latentmdp.envs.recipe import Recipe
from latentmdp.errors import UserError


@dataclasses.dataclass(frozen=True, eq=False)
class _Factory(config.Factory):
    """Makes an environment with its run's clips and rules of import, later or in a worker too."""

    clips: catalog.Catalog
    rules: trust.Rules

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with self.clips.in_use(), self.rules.applied():
            return super().__call__(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return _of_run, (config.Factory(self.maker, self.name), self.clips, self.rules)


def _of_run(plain: config.Factory, clips: catalog.Catalog, rules: trust.Rules) -> _Factory:
    return _Factory(plain.maker, plain.name, clips, rules)


def recipe(maker: config.Maker, reading: Reading, workers: int) -> Recipe:
    given = maker.config
    named = [given["train.env"], *given["train.wrappers"]]
    clips, rules = catalog.current(), trust.rules()
    first, *wrappers = factories = [_Factory(maker, x.name, clips, rules) for x in named]
    if workers and (names := [name for x in factories for name in x.from_script()]):
        raise UserError(
            f"Workers cannot import {names[0]} from the running script. Move it into a module, or "
            "set train.num_workers = 0."
        )
    return Recipe(first, reading, tuple(wrappers))


def selectors(given: config.Config) -> set[str]:
    """The configurables that the environment of training is made of."""
    named = filter(None, [given["train.env"], *given["train.wrappers"]])
    return {selector for reference in named for selector in given.reached(reference.name)}


def conditions(given: config.Config) -> dict[str, config.Config]:
    """The settings of each test condition of a `spelled_out` config."""
    named = given["train.conditions"] or {}
    return {name: config.amend(given, gin_files.read([], x)) for name, x in named.items()}


def spelled_out(given: config.Config) -> config.Config:
    """`given`, with each condition checked and as plain bindings, so a run needs no other file."""
    if not given["train.conditions"]:
        return given
    source, spelled = given.bindings["train.conditions"], {}
    imports: list[Statement] = []
    for name, lines in source.value.items():
        with located(f"train.conditions[{name!r}]"):
            if not name.strip() or re.match(r"angle_[+-]", name):
                raise UserError("That cannot be a condition's name.")
            if isinstance(lines, str):
                statements = gin_files.read([gin_files.find(lines, source.file)])
            else:
                statements = gin_files.read([], lines)
            beside = [Folder(str(source.file.parent))] if source.file else []
            changed = config.amend(given, [*beside, *statements])
            spelled[name] = _checked_lines(changed, statements)
        imports += map(Folder, changed.names.folders)
        imports += [Import(module, source.where) for module in changed.names.modules]
    return config.amend(given, [*imports, dataclasses.replace(source, value=spelled)])


def _checked_lines(changed: config.Config, statements: Sequence[Statement]) -> list[str]:
    allowed = {"train.env", "train.wrappers", *selectors(changed)}
    places, values = {x.where for x in statements if isinstance(x, Binding)}, {}
    for binding in (x for x in changed.history if x.where in places):
        if {binding.key, binding.selector} & allowed:
            values[binding.key] = binding.value
        elif not _is_shipped(binding):
            raise UserError(f"{binding.key} is no part of that condition's environment.")
    return [f"{key} = {value!r}" for key, value in values.items()]


def _is_shipped(binding: Binding) -> bool:
    """A preset may bind parts that a later line has replaced."""
    return bool(binding.file and binding.file.is_relative_to(gin_files.SHIPPED / "include"))
