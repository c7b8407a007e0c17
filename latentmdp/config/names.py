"""What each name in one config stands for.

gin has one registry for the whole process. A config sees its own selection from it, so that what
was imported for another config makes no name ambiguous and replaces no class.
"""

import dataclasses
import inspect
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import gin
from gin.config import Configurable
from gin.selector_map import SelectorMap

from latentmdp.config import gin_files, gin_state, modules, trust
from latentmdp.config.statements import Binding, Folder, Import, Reference, Statement, leaves
from latentmdp.errors import UserError, suggest


@dataclasses.dataclass
class _Added:
    """What importing a module told gin."""

    folder: str | None
    selectors: set[str]
    clashing: dict[str, Configurable]  # gin's registry holds something else under these names.
    constants: SelectorMap
    bindings: list[Binding]


_added: dict[ModuleType, _Added] = {}


class Names:
    """Imports the modules that the statements name, and then looks up names among them.

    Attributes:
        modules: The imported modules' names.
        folders: Where they were found, unless they are installed.
        bindings: Those that the modules made themselves as they were imported.
    """

    def __init__(self, statements: Sequence[Statement]) -> None:
        own: dict[str, _Added] = {}
        searched: list[str] = []
        with gin_state.registering():
            for statement in statements:
                for step in _with_implied_imports(statement):
                    if isinstance(step, Folder) and step.path not in searched:
                        searched.append(step.path)
                    elif isinstance(step, Import) and step.module not in own:
                        own[step.module] = _import(step, searched)
            self.modules = sorted(own)
            self.folders = sorted({added.folder for added in own.values() if added.folder})
            self.bindings = [binding for added in own.values() for binding in added.bindings]
            # A module may share a sibling with one that was imported earlier from its folder.
            near = [added for added in _added.values() if added.folder in self.folders]
            configurables = dict(gin.config._REGISTRY.items())
            for added in [*near, *own.values()]:
                configurables |= added.clashing
            self._registry = _select(configurables, own)
            self._constants = [  # In order of preference.
                *(_merged(added.constants for added in group) for group in (own.values(), near)),
                _merged([gin.config._CONSTANTS]),
            ]

    def lookup(self, name: str) -> Configurable:
        """What a name stands for, whether or not it has a scope."""
        selector = name.rpartition("/")[2]
        found = self._registry.matching_selectors(selector)
        if len(found) > 1:
            raise UserError(f"{selector!r} could be any of {', '.join(sorted(found))}.")
        if not found:
            known = [entry.name for _, entry in self._registry.items() if entry.module != "gin"]
            raise UserError(f"Nothing is named {selector!r}. {suggest(selector, known)}")
        return self._registry[found[0]]

    def shortest(self, name: str) -> str:
        """The shortest name that means the same, with the scope that it was given."""
        scope, slash, _ = name.rpartition("/")
        entry = self.lookup(name)
        short = self._registry.minimal_selector(entry.selector)
        if entry.is_method and "." not in short:
            short = ".".join(entry.selector.split(".")[-2:])
        return scope + slash + short

    def all(self) -> dict[str, Configurable]:
        """Every configurable, by its full name."""
        return dict(self._registry.items())

    def parameters(self, name: str) -> dict[str, inspect.Parameter]:
        """Those that can be bound. The experiment itself supplies `spec`."""
        entry = self.lookup(name)
        try:
            signature = inspect.signature(entry.wrapped, eval_str=True)
        except NameError:  # An annotation names something that only type checkers import.
            signature = inspect.signature(entry.wrapped)
        return {
            key: parameter
            for key, parameter in signature.parameters.items()
            if key not in ("spec", *(entry.denylist or ())) and key in (entry.allowlist or [key])
        }

    def default(self, key: str) -> Any:
        """What a binding's parameter is when it is not bound."""
        name, _, parameter = key.rpartition(".")
        known = self.parameters(name).get(parameter)
        return None if known is None or known.default is known.empty else known.default

    def constants(self, name: str) -> dict[str, Any]:
        """Each `gin.constant` that the name could mean."""
        for constants in self._constants:
            if found := constants.matching_selectors(name):
                return {full: constants[full] for full in found}
        return {}


def is_shipped(entry: Configurable) -> bool:
    """Whether the configurable is one of this package's."""
    return entry.selector.startswith("latentmdp.")


def _merged(maps: Iterable[SelectorMap]) -> SelectorMap:
    merged = SelectorMap()
    for name, value in (item for each in maps for item in each.items()):
        merged[name] = value
    return merged


def _select(configurables: dict[str, Configurable], own: dict[str, _Added]) -> SelectorMap:
    """Of those that share a name: the config's own, else the program's, else another config's."""
    ours = {selector for added in own.values() for selector in added.selectors}
    others = {selector for added in _added.values() for selector in added.selectors}
    prefixes = ("latentmdp.", "gin.", *(f"{module}." for module in own))

    def rank(selector: str) -> int:
        return 0 if selector in ours or selector.startswith(prefixes) else 1 + (selector in others)

    registry, best = SelectorMap(), dict[str, int]()
    for selector in sorted(configurables, key=rank):
        if best.setdefault(configurables[selector].name, rank(selector)) == rank(selector):
            registry[selector] = configurables[selector]
    return registry


def _with_implied_imports(statement: Statement) -> list[Statement]:
    """`@module.Name` imports its module."""
    steps = [statement]
    if isinstance(statement, Binding):
        for reference in leaves(statement.value, Reference):
            selector = reference.name.rpartition("/")[2]
            module = selector.rpartition(".")[0]
            known = gin.config._REGISTRY.matching_selectors(selector)
            if module and (module in sys.modules or not known):
                folder = statement.file.parent if statement.file else Path.cwd()
                steps += [Folder(str(folder)), Import(module, statement.where)]
    return steps


def _import(statement: Import, folders: Sequence[str]) -> _Added:
    """gin keeps what the module registers, as after any import, except where names are taken."""
    registry, constants = gin.config._REGISTRY, SelectorMap()
    before = dict(registry.items())
    try:
        with (
            gin_state.registering(_INTERACTIVE_MODE=True, _CONSTANTS=constants, _IMPORTS=set()),
            gin_state.entered(gin_state.State()),
        ):
            module, folder = modules.load(statement.module, folders)
            bound = [s for s in gin_files.read_text(gin.config_str()) if isinstance(s, Binding)]
    except ImportError as error:
        cause = ". ".join(filter(None, [str(error).partition("\n")[0], trust.rules().refusal()]))
        raise UserError(f"{statement.where}: cannot import {statement.module}: {cause}.") from None
    finally:
        new = {name: entry for name, entry in registry.items() if before.get(name) is not entry}
        clashing = {name: entry for name, entry in new.items() if name in before}
        for name in clashing:
            registry[name] = before[name]
        for name, value in constants.items():
            if not gin.config._CONSTANTS.matching_selectors(name):
                gin.constant(name, value)
    bound = [dataclasses.replace(binding, where=f"Module {statement.module}") for binding in bound]
    return _added.setdefault(module, _Added(folder, set(new), clashing, constants, bound))
