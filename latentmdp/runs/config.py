"""Checks and binds a run's gin settings, and compares them with a stored run's."""

import contextlib
import dataclasses
import hashlib
import site
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import gin

from latentmdp.envs.recipe import Recipe
from latentmdp.errors import UserError, suggest
from latentmdp.runs import gin_files, registry
from latentmdp.runs.gin_files import Binding, Import, Macro, Reference
from latentmdp.runs.settings import ADJUSTABLE


def bind(files: Sequence[str | Path], parameters: Sequence[str] = ()) -> list[Binding]:
    """Replaces gin's settings with those of `files`, then `parameters`. Returns the bindings."""
    return bind_statements(gin_files.read(files, parameters))


def bind_statements(statements: Sequence[Binding | Import], root: str = "train") -> list[Binding]:
    """As `bind`. `root` is the configurable that is about to be called."""
    gin.clear_config()
    registry.register_all()
    for statement in statements:
        if isinstance(statement, Import):
            _import(statement)
        else:
            _import_named(statement)
    given = [statement for statement in statements if isinstance(statement, Binding)]
    macros = _Macros(binding for binding in given if not binding.parameter)

    bindings = {}
    for binding in (binding for binding in given if binding.parameter):
        with located(binding.where):
            name = registry.lookup(binding.name)[0]
            value = registry.check(name, binding.parameter, macros.expand(binding.value))
        checked = dataclasses.replace(binding, name=name, value=value)
        bindings[checked.key] = checked
    macros.check_used()
    if root == "train" and any(binding.name == "Study" for binding in bindings.values()):
        raise UserError("This is a study of many runs. Give it to python -m latentmdp.sweep.")
    _check_required(root, bindings)
    gin.parse_config([f"{key} = {binding.value!r}" for key, binding in bindings.items()])
    return list(bindings.values())


def unused(bindings: Iterable[Binding]) -> list[Binding]:
    """The bindings for things that were not built.

    Shipped files are exempt, so that overriding a config's objective does not fault on the
    settings of the one that it replaced.
    """
    used = gin_files.values(gin.operative_config_str())

    def is_used(binding: Binding) -> bool:
        scope, _, bare = binding.key.rpartition("/")
        return binding.key in used or any(
            key.startswith(scope) and key.endswith("/" + bare) for key in used
        )

    return [
        binding
        for binding in bindings
        if not is_used(binding)
        and not (binding.file and binding.file.is_relative_to(gin_files.SHIPPED))
    ]


def check_used(bindings: Iterable[Binding]) -> None:
    refuse_unused(unused(bindings))


def refuse_unused(bindings: Iterable[Binding]) -> None:
    for binding in bindings:
        raise UserError(
            f"{binding.where}: this run never builds {binding.name}, so {binding.key} "
            "would have no effect."
        )


def env_recipe(for_workers: bool = False) -> Recipe:
    """`train.env`, with the bindings of everything that it refers to."""
    statements = list(gin_files.read_text(gin.config_str()))
    given = [statement for statement in statements if isinstance(statement, Binding)]
    name = next(binding.value.name for binding in given if binding.key == "train.env")
    selectors, bindings = [name.rpartition("/")[2]], []
    for selector in selectors:  # It grows as references are found.
        for binding in (b for b in given if b.name.rpartition("/")[2] == selector):
            bindings.append(f"{binding.key} = {binding.value!r}")
            found = {leaf.name.rpartition("/")[2] for leaf in _references(binding.value)}
            selectors += sorted(found - set(selectors))
    modules = [registry.lookup(selector)[1].__module__ for selector in selectors]
    if for_workers and "__main__" in modules:
        raise UserError(
            f"Workers cannot import {selectors[modules.index('__main__')]} from the running "
            "script. Move it into a module, or set train.num_workers = 0."
        )
    if not all(module.startswith("latentmdp.") for module in modules):
        # A user's module may register a class that another one defines.
        modules += [statement.module for statement in statements if isinstance(statement, Import)]
    return Recipe(name, modules, bindings)


def import_folders() -> list[str]:
    """The folders in which the gin files' imports were found, unless they are installed."""
    folders = []
    for statement in gin_files.read_text(gin.config_str()):
        if isinstance(statement, Import):
            top = sys.modules[statement.module.partition(".")[0]]
            places = getattr(top, "__path__", None) or [getattr(top, "__file__", "")]
            folders += [str(Path(place).parent.resolve()) for place in places if place]
    return sorted(set(folders) - set(site.getsitepackages()) - {sysconfig.get_path("stdlib")})


def digest(operative: str) -> str:
    """Names a run's settings, other than its length. Values that are defaults do not count."""
    values = gin_files.values(operative)
    chosen = [
        (key, gin_files.plain(value))
        for key, value in sorted(values.items())
        if key != "train.num_frames" and gin_files.plain(value) != gin_files.plain(default(key))
    ]
    return hashlib.sha256(repr(chosen).encode()).hexdigest()[:8]


def differences(stored: str, operative: str) -> list[str]:
    """A line for each setting that affects learning and differs between two configs.

    A parameter that the stored config lacks was added since, and it then had its default.
    """
    old, new = gin_files.values(stored), gin_files.values(operative)
    return [
        f"{key}: {old.get(key, default(key))!r} -> {value!r}"
        for key, value in new.items()
        if key not in ADJUSTABLE
        and gin_files.plain(old.get(key, default(key))) != gin_files.plain(value)
    ]


class _Macros:
    """Expands macros in place, so that their values are checked like any other."""

    def __init__(self, definitions: Iterable[Binding]) -> None:
        self._definitions = {binding.name: binding for binding in definitions}
        self._unused = dict(self._definitions)

    def expand(self, value: Any, inside: tuple[str, ...] = ()) -> Any:
        def leaf(item: Any) -> Any:
            if isinstance(item, Reference):
                return Reference(registry.lookup(item.name)[0], item.called)
            if not isinstance(item, Macro):
                return item
            if item.name in inside:
                raise UserError(f"{item} is defined in terms of itself.")
            if item.name not in self._definitions:
                raise UserError(f"{item} is not defined. {suggest(item.name, self._definitions)}")
            self._unused.pop(item.name, None)
            return self.expand(self._definitions[item.name].value, (*inside, item.name))

        return _map_leaves(leaf, value)

    def check_used(self) -> None:
        for name, binding in self._unused.items():
            nearest = suggest(f"train.{name}", (f"train.{p}" for p in registry.parameters("train")))
            raise UserError(
                f"{binding.where}: {name!r} defines a macro that is not used. {nearest}"
            )


def _check_required(name: str, bindings: Mapping[str, Binding], inside: Sequence[str] = ()) -> None:
    """Follows references from `name`, to find missing arguments and cycles before gin does."""
    if name in inside:
        raise UserError(f"References form a cycle: {' -> '.join([*inside, name])}.")
    for parameter in registry.parameters(name).values():
        key = f"{name}.{parameter.name}"
        binding = bindings.get(key) or bindings.get(key.rpartition("/")[2])
        if binding:
            for leaf in _references(binding.value):
                if leaf.called or name == "train":
                    _check_required(leaf.name, bindings, [*inside, name])
        elif parameter.default is parameter.empty and parameter.kind in (
            parameter.POSITIONAL_OR_KEYWORD,
            parameter.KEYWORD_ONLY,
        ):
            raise UserError(f"{key} is not set. Bind it, or include a config that does.")


def _import_named(binding: Binding) -> None:
    """`@module.Name` imports its module."""
    for reference in _references(binding.value):
        selector = reference.name.rpartition("/")[2]
        module = selector.rpartition(".")[0]
        # One that is already loaded is imported again, for gin to note it in the run's config.
        if module and (module in sys.modules or not registry.matches(selector)):
            _import(Import(module, binding.where, binding.file))


def _import(statement: Import) -> None:
    # The folder stays on the path: environment workers import the module too.
    folder = str(statement.file.parent if statement.file else Path.cwd())
    if folder not in sys.path:
        sys.path.append(folder)
    try:
        gin.parse_config(f"import {statement.module}")
    except ImportError as error:
        cause = str(error).splitlines()[0]
        raise UserError(f"{statement.where}: cannot import {statement.module}: {cause}.") from None


def default(key: str) -> Any:
    """What a binding's parameter is when it is not bound."""
    name, _, parameter = key.rpartition(".")
    known = registry.parameters(name).get(parameter)
    return None if known is None or known.default is known.empty else known.default


def _references(value: Any) -> list[Reference]:
    leaves: list[Any] = []
    _map_leaves(leaves.append, value)
    return [leaf for leaf in leaves if isinstance(leaf, Reference)]


def _map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _map_leaves(function, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_map_leaves(function, item) for item in value)
    return function(value)


@contextlib.contextmanager
def located(where: str) -> Iterator[None]:
    """Says where a fault in the user's input lies."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{where}: {error}") from None
