"""Imports users' modules from a config's own folders, even if another of that name is loaded."""

import contextlib
import importlib
import sys
import threading
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from latentmdp.config import trust

_NEVER_REPLACED = {"__main__", "latentmdp", *sys.stdlib_module_names}
# The first module of a name keeps its place in `sys.modules`. Later ones wait here, each with its
# submodules, under its name and folder.
_shelved: dict[tuple[str, Path | None], dict[str, ModuleType]] = {}


def load(name: str, folders: Sequence[str]) -> tuple[ModuleType, str | None]:
    """The module, and the folder that it was found in unless it is installed."""
    folders = trust.rules().searched(folders)
    # The folders stay on the path, for imports that the module makes later.
    sys.path += [folder for folder in folders if folder not in sys.path]
    with _preferring(_Finder(folders)):
        module = importlib.import_module(name)
        folder = _folder_of_module(sys.modules[name.partition(".")[0]])
    return module, str(folder) if folder and folder not in trust.INSTALLED else None


def home(top: str, folders: Sequence[str]) -> Path | None:
    """The folder that a top-level module would be imported from, unless it is installed."""
    spec = _Finder(folders).find_spec(top) or PathFinder.find_spec(top)
    folder = _folder(spec) if spec and top not in _NEVER_REPLACED else None
    # pip can install into any folder, and leaves these records there.
    installed = not folder or folder in trust.INSTALLED or any(folder.glob("*.dist-info"))
    return None if installed else folder


class _Finder:
    """Finds a module in the given folders, unless an installed one has its name."""

    def __init__(self, folders: Sequence[str]) -> None:
        self._folders, self._thread = list(folders), threading.get_ident()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if path is not None or name in _NEVER_REPLACED or threading.get_ident() != self._thread:
            return None
        if not (spec := PathFinder.find_spec(name, self._folders)):
            return None
        usual = PathFinder.find_spec(name)
        if usual and usual.origin and (not spec.origin or _folder(usual) in trust.INSTALLED):
            return None
        if spec.submodule_search_locations:  # Those of a plain folder would follow `sys.path`.
            spec.submodule_search_locations = list(spec.submodule_search_locations)
        return spec


@contextlib.contextmanager
def _preferring(finder: _Finder) -> Iterator[None]:
    """Sets aside each loaded module that the finder would take from elsewhere."""
    aside: dict[tuple[str, Path | None], dict[str, ModuleType]] = {}
    for name, module in list(sys.modules.items()):
        spec = None if "." in name else finder.find_spec(name)
        # A plain folder, such as one of data, does not replace a module that has a file.
        if not spec or (not spec.origin and getattr(module, "__file__", None)):
            continue
        if (folder := _folder(spec)) != _folder_of_module(module):
            aside[name, folder] = _remove(name)
            sys.modules.update(_shelved.get((name, folder), {}))
    # New lists, since another thread may be going through the old one.
    place = sys.meta_path.index(PathFinder)
    sys.meta_path = [*sys.meta_path[:place], finder, *sys.meta_path[place:]]
    try:
        yield
    finally:
        sys.meta_path = [other for other in sys.meta_path if other is not finder]
        for (name, folder), family in aside.items():
            _shelved[name, folder] = _remove(name)
            sys.modules.update(family)


def _remove(top: str) -> dict[str, ModuleType]:
    names = [name for name in list(sys.modules) if name.partition(".")[0] == top]
    return {name: sys.modules.pop(name) for name in names}


def _folder(spec: ModuleSpec) -> Path | None:
    return _parent([*(spec.submodule_search_locations or ()), spec.origin])


def _folder_of_module(module: ModuleType) -> Path | None:
    return _parent([*getattr(module, "__path__", ()), getattr(module, "__file__", None)])


def _parent(places: Sequence[str | None]) -> Path | None:
    return Path(places[0]).parent.resolve() if places[0] else None
