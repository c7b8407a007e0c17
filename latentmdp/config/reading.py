"""From statements to a `Config`: expands macros, and checks names, values and references."""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import gin

from latentmdp.config import checks, gin_files, migrations
from latentmdp.config.names import Names
from latentmdp.config.statements import (
    Binding,
    Folder,
    Import,
    Macro,
    Reference,
    Statement,
    is_literal,
    leaves,
    located,
    map_leaves,
)
from latentmdp.config.value import Config
from latentmdp.errors import UserError, suggest

_REQUIRED = Macro("gin.REQUIRED")


def read(files: Sequence[str | Path], bindings: Sequence[str] = (), root: str = "train") -> Config:
    """The settings of `files`, then of `bindings`, for making the configurable named `root`."""
    statements = gin_files.read(files, bindings)
    config = resolve(statements, root)
    refuse_idle_macros(statements, statements, config)
    return config


def resolve(statements: Sequence[Statement], root: str = "train") -> Config:
    """As `read`, but a macro need not be used."""
    given = [x for x in migrations.upgraded(statements) if isinstance(x, Binding)]
    if root != "Study" and any(binding.name == "Study" for binding in given):
        raise UserError("This is a study of many runs. Give it to python -m latentmdp.sweep.")
    names = Names(statements)
    given = names.bindings + _recipe(given, names) + given
    macros = {binding.name: binding.value for binding in given if not binding.parameter}
    history = []
    for binding in (binding for binding in given if binding.parameter):
        with located(binding.where):
            name, value = names.shortest(binding.name), _expand(binding.value, macros, names)
            binding = dataclasses.replace(binding, name=name, value=value)
            if value != _REQUIRED:
                binding = dataclasses.replace(binding, value=checks.check(binding, names))
        history.append(binding)
    config = Config(tuple(history), names, root)
    _check_complete(config, [root])
    return config


def amend(config: Config, statements: Sequence[Statement]) -> Config:
    """`config` with further statements after its own."""
    names = config.names
    imports = [Import(module, "The run's settings") for module in names.modules]
    own = config.history[len(names.bindings) :]
    return resolve([*map(Folder, names.folders), *imports, *own, *statements], config.root)


def refuse_idle_macros(
    statements: Iterable[Statement], users: Iterable[Statement], config: Config
) -> None:
    """Refuses a macro that none of `users` names. It is usually a binding that lacks its class."""
    values = [user.value for user in users if isinstance(user, Binding)]
    named = {macro.name for macro in leaves(values, Macro)}
    for macro in statements:
        if isinstance(macro, Binding) and not macro.parameter and macro.name not in named:
            keys = (f"{config.root}.{name}" for name in config.names.parameters(config.root))
            raise UserError(
                f"{macro.where}: {macro.name!r} defines a macro that is not used. "
                + suggest(f"{config.root}.{macro.name}", keys)
            )


def _recipe(given: Sequence[Binding], names: Names) -> list[Binding]:
    """The bindings of the agent's `recipe` that are left open. A stored config leaves none."""
    chosen = [x for x in given if x.parameter == "agent" and isinstance(x.value, Reference)]
    if not chosen or any(map(migrations.is_stored, {x.file for x in given})):
        return []
    with located(chosen[-1].where):
        recipe = getattr(names.lookup(chosen[-1].value.name).wrapped, "recipe", None)
    statements = gin_files.read([gin_files.SHIPPED.parent / recipe]) if recipe else []
    bound = {binding.key for binding in given}
    return [x for x in statements if isinstance(x, Binding) and x.key not in bound]


def _expand(value: Any, macros: dict[str, Any], names: Names, inside: Sequence[str] = ()) -> Any:
    """Puts macros' and constants' values in place, so that they are checked like any other."""

    def leaf(item: Any) -> Any:
        if isinstance(item, Reference):
            return Reference(names.shortest(item.name), item.called)
        if not isinstance(item, Macro):
            return item
        if item.name in inside:
            raise UserError(f"{item} is defined in terms of itself.")
        if item.name in macros:
            return _expand(macros[item.name], macros, names, (*inside, item.name))
        constants = names.constants(item.name)
        if len(constants) > 1:
            raise UserError(f"{item} could be any of {', '.join(sorted(constants))}.")
        if not constants:
            raise UserError(f"{item} is not defined. {suggest(item.name, macros)}")
        [(name, constant)] = constants.items()
        return constant if is_literal(constant) else Macro(name)

    try:
        expanded = map_leaves(leaf, value)
    except TypeError:
        raise UserError(f"A key of {value!r} stands for a list or a dict.") from None
    if isinstance(value, dict) and len(expanded) < len(value):
        raise UserError(f"Two keys of {value!r} stand for the same value.")
    return expanded


def _check_complete(config: Config, path: Sequence[str]) -> None:
    """Follows references from the end of `path`, to find missing arguments and cycles."""
    *before, name = path
    if name in before:
        raise UserError(f"References form a cycle: {' -> '.join(path)}.")
    *scopes, selector = name.split("/")
    for parameter in config.names.parameters(name).values():
        # A binding in a scope overrides one in the scopes around it.
        keys = [
            "/".join([*scopes[:depth], f"{selector}.{parameter.name}"])
            for depth in range(len(scopes), -1, -1)
        ]
        values = [config.bindings[key].value for key in keys if key in config.bindings]
        if values and values[0] != _REQUIRED:
            for reference in leaves(values[0], Reference):
                # The run makes its environment and agent, but hands a wrapper its first argument.
                if reference.called or not (before or parameter.name == "wrappers"):
                    inherited = [] if "/" in reference.name else scopes
                    _check_complete(config, [*path, "/".join([*inherited, reference.name])])
        elif values or (
            (parameter.default is parameter.empty or parameter.default is gin.REQUIRED)
            and parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        ):
            raise UserError(f"{keys[0]} is not set. Bind it, or include a config that does.")
