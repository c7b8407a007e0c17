"""Finds the files of users' modules, and of those that they import, without running any."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from latentmdp.config import modules

_ENTRY_POINT = re.compile(r"([A-Za-z_][\w.]*):[A-Za-z_][\w/.-]*")


def find(names: Iterable[str], folders: Sequence[str]) -> dict[str, Path]:
    """The folder of each file, by the file's path in it. Installed modules are left out."""
    found: dict[str, Path] = {}
    waiting = list(names)
    for name in waiting:  # It grows as imports are found.
        parts = name.split(".")
        if folder := modules.home(parts[0], folders):
            for stem in ("/".join(parts[: depth + 1]) for depth in range(len(parts))):
                for file in (f"{stem}/__init__.py", f"{stem}.py"):
                    if file not in found and (folder / file).is_file():
                        found[file] = folder
                        waiting += _imported(folder / file, file.split("/")[:-1])
    return dict(sorted(found.items()))


def entry_point(text: object) -> list[str]:
    """The module that Gymnasium would import for 'module:Name', if this is such a text."""
    match = _ENTRY_POINT.fullmatch(text) if isinstance(text, str) else None
    return [match[1]] if match else []


def _imported(path: Path, package: list[str]) -> Iterator[str]:
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):  # Python will say so, if the file is ever imported.
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package[: len(package) + 1 - node.level] if node.level else []
            yield from (".".join(filter(None, [*above, node.module, x.name])) for x in node.names)
        elif isinstance(node, ast.Constant):
            yield from entry_point(node.value)
