"""Checks and binds a run's gin settings, and compares them with a stored run's."""

import contextlib
import dataclasses
import hashlib
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import gin

from latentmdp.errors import UserError, suggest
from latentmdp.runs import gin_files, registry
from latentmdp.runs.gin_files import Binding, Import, Macro, Reference
from latentmdp.runs.settings import ADJUSTABLE


def bind(files: Sequence[str | Path], parameters: Sequence[str] = ()) -> list[Binding]:
    """Replaces gin's settings with those of `files`, then `parameters`. Returns the bindings."""
    statements = [statement for file in files for statement in gin_files.read_file(file)]
    statements += [statement for text in parameters for statement in gin_files.read_text(text)]
    gin.clear_config()
    registry.register_all()
    for statement in statements:
        if isinstance(statement, Import):
            _import(statement)
    given = [statement for statement in statements if isinstance(statement, Binding)]
    macros = _Macros(binding for binding in given if not binding.parameter)

    bindings = {}
    for binding in (binding for binding in given if binding.parameter):
        with _located(binding.where):
            name = registry.lookup(binding.name)[0]
            value = registry.check(name, binding.parameter, macros.expand(binding.value))
        checked = dataclasses.replace(binding, name=name, value=value)
        bindings[checked.key] = checked
    macros.check_used()
    _check_required("train", bindings)
    gin.parse_config([f"{key} = {binding.value!r}" for key, binding in bindings.items()])
    return list(bindings.values())


def check_used(bindings: Iterable[Binding]) -> None:
    """Refuses bindings for things that were not built.

    Shipped files are exempt, so that overriding a config's objective does not fault on the
    settings of the one that it replaced.
    """
    used = _values(gin.operative_config_str())
    for binding in bindings:
        scope = binding.key.rpartition("/")[0]
        is_used = binding.key in used or any(
            key.startswith(scope) and key.endswith("/" + binding.key.rpartition("/")[2])
            for key in used
        )
        if not is_used and not (binding.file and binding.file.is_relative_to(gin_files.SHIPPED)):
            raise UserError(
                f"{binding.where}: this run never builds {binding.name}, so {binding.key} "
                "would have no effect."
            )


def digest(operative: str) -> str:
    """Names a run's settings, other than its length. Values that are defaults do not count."""
    values = _values(operative)
    chosen = [
        (key, _plain(value))
        for key, value in sorted(values.items())
        if key != "train.num_frames" and _plain(value) != _plain(_default(key))
    ]
    return hashlib.sha256(repr(chosen).encode()).hexdigest()[:8]


def differences(stored: str, operative: str) -> list[str]:
    """A line for each setting that affects learning and differs between two configs.

    A parameter that the stored config lacks was added since, and it then had its default.
    """
    old, new = _values(stored), _values(operative)
    return [
        f"{key}: {old.get(key, _default(key))!r} -> {value!r}"
        for key, value in new.items()
        if key not in ADJUSTABLE and _plain(old.get(key, _default(key))) != _plain(value)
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
            leaves: list[Any] = []
            _map_leaves(leaves.append, binding.value)
            for leaf in leaves:
                if isinstance(leaf, Reference) and (leaf.called or name == "train"):
                    _check_required(leaf.name, bindings, [*inside, name])
        elif parameter.default is parameter.empty and parameter.kind in (
            parameter.POSITIONAL_OR_KEYWORD,
            parameter.KEYWORD_ONLY,
        ):
            raise UserError(f"{key} is not set. Bind it, or include a config that does.")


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


def _values(text: str) -> dict[str, Any]:
    return {s.key: s.value for s in gin_files.read_text(text) if isinstance(s, Binding)}


def _default(key: str) -> Any:
    name, _, parameter = key.rpartition(".")
    known = registry.parameters(name).get(parameter)
    return None if known is None or known.default is known.empty else known.default


def _plain(value: Any) -> Any:
    return tuple(map(_plain, value)) if isinstance(value, list | tuple) else value


def _map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _map_leaves(function, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_map_leaves(function, item) for item in value)
    return function(value)


@contextlib.contextmanager
def _located(where: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{where}: {error}") from None
