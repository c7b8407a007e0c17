"""Finds gin files, and reads them into statements that remember where they came from."""

import contextlib
import json
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from gin import config_parser

from latentmdp.config import syntax
from latentmdp.config.statements import Binding, Folder, Import, Statement
from latentmdp.errors import UserError, suggest

_PACKAGE = Path(__file__).resolve().parents[1]
# Inside the package in a wheel, and beside it in a checkout.
SHIPPED = (_PACKAGE if (_PACKAGE / "gin_configs").is_dir() else _PACKAGE.parent) / "gin_configs"
_FOLDER_NOTE = "# Imports from "


def read(files: Sequence[str | Path], parameters: Sequence[str] = ()) -> list[Statement]:
    """The statements of `files`, then those of `parameters`."""
    statements = [statement for file in files for statement in read_file(file)]
    return statements + [statement for text in parameters for statement in read_text(text)]


def values(text: str) -> dict[str, Any]:
    """The last value of each binding in settings that a run stored."""
    return {s.key: s.value for s in read_text(text, words=False) if isinstance(s, Binding)}


def plain(value: Any) -> Any:
    """A value with tuples for lists, so that the two spellings are equal."""
    return tuple(map(plain, value)) if isinstance(value, list | tuple) else value


def folder_notes(folders: Iterable[str]) -> str:
    """Comments that tell `read_text` where the imports of a stored config were found."""
    return "".join(f"{_FOLDER_NOTE}{json.dumps(folder)}\n" for folder in folders)


def read_file(name: str | Path, including: Sequence[Path] = ()) -> Iterator[Statement]:
    """A file's statements, with its includes expanded in place."""
    path = find(name, including[-1] if including else None)
    if path in including:
        cycle = [*including[including.index(path) :], path]
        raise UserError(f"Include cycle: {' -> '.join(map(str, cycle))}.")
    try:
        text = path.read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    yield from read_text(text, [*including, path])
    if "config.gin" in (path.name, Path(name).name):
        yield Folder(str(_as_named(name, including[-1] if including else None).parent), True)


def read_text(text: str, including: Sequence[Path] = (), words: bool = True) -> Iterator[Statement]:
    """The statements of the last file in `including`, or of a --gin_param if there is none."""
    file = including[-1] if including else None
    flag = f"--gin_param={text if len(text) <= 200 else textwrap.shorten(text, 80)!r}"

    def locate(line: int | None) -> str:
        return f"{file}, line {line}" if file else flag

    try:
        statements = syntax.parse(text, words, typed=not file)
    except syntax.GinSyntaxError as error:
        raise UserError(f"{locate(error.line)}: {error}") from None
    yield from map(Folder, noted_folders(text))
    beside = Folder(str(file.parent if file else Path.cwd()))
    for statement in statements:
        where = locate(statement.location.line_num)
        if isinstance(statement, config_parser.IncludeStatement):
            yield from read_file(statement.filename, including)
        elif isinstance(statement, config_parser.ImportStatement):
            yield from (beside, Import(statement.module, where))
        elif isinstance(statement, config_parser.BindingStatement):
            name = "/".join(filter(None, [statement.scope, statement.selector]))
            yield Binding(name, statement.arg_name, statement.value, where, file)


def find(name: str | Path, including: Path | None = None) -> Path:
    """Looks beside the including file, in the working folder, then among the shipped configs."""
    return _as_named(name, including).resolve()


def _as_named(name: str | Path, including: Path | None) -> Path:
    path = Path(name).expanduser()
    folders = [including.parent] if including else []
    for folder in [*folders, Path.cwd(), SHIPPED.parent]:
        if (folder / path).is_file():
            return folder / path
    known = [f"gin_configs/{file.relative_to(SHIPPED)}" for file in SHIPPED.rglob("*.gin")]
    beside = (including.parent if including else Path.cwd()) / path.parent
    known += [str(path.parent / file.name) for file in beside.glob("*.gin")]
    origin = f", included by {including}" if including else ""
    raise UserError(f"No gin file {str(name)!r}{origin}. {suggest(str(name), known)}")


def noted_folders(text: str) -> list[str]:
    """What `folder_notes` wrote. Its paths are absolute, so any other is someone's own comment."""
    folders = []
    for line in text.splitlines():
        if line.startswith(_FOLDER_NOTE + '"/'):
            with contextlib.suppress(json.JSONDecodeError):
                folders.append(json.loads(line.removeprefix(_FOLDER_NOTE)))
    return folders
