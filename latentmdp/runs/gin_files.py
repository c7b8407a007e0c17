"""Reads gin text into statements that remember where they came from. Nothing is bound here."""

import dataclasses
import io
import tokenize
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from gin import config_parser

from latentmdp.errors import UserError, suggest

_PACKAGE = Path(__file__).resolve().parents[1]
# Inside the package in a wheel, and beside it in a checkout.
SHIPPED = (_PACKAGE if (_PACKAGE / "gin_configs").is_dir() else _PACKAGE.parent) / "gin_configs"


@dataclasses.dataclass(frozen=True)
class Reference:
    """`@name`, or `@name()` if `called`."""

    name: str
    called: bool

    def __repr__(self) -> str:
        return f"@{self.name}{'()' * self.called}"


@dataclasses.dataclass(frozen=True)
class Macro:
    """`%name`."""

    name: str

    def __repr__(self) -> str:
        return f"%{self.name}"


@dataclasses.dataclass(frozen=True)
class Binding:
    """`name.parameter = value`, or a macro's definition if `parameter` is empty."""

    name: str  # With its scope, if it has one.
    parameter: str
    value: Any
    where: str
    file: Path | None

    @property
    def key(self) -> str:
        return f"{self.name}.{self.parameter}" if self.parameter else self.name


@dataclasses.dataclass(frozen=True)
class Import:
    """`import module`."""

    module: str
    where: str
    file: Path | None


def read(files: Sequence[str | Path], parameters: Sequence[str] = ()) -> list[Binding | Import]:
    """The statements of `files`, then those of `parameters`."""
    statements = [statement for file in files for statement in read_file(file)]
    return statements + [statement for text in parameters for statement in read_text(text)]


def values(text: str) -> dict[str, Any]:
    """The last value of each binding in `text`."""
    return {s.key: s.value for s in read_text(text) if isinstance(s, Binding)}


def plain(value: Any) -> Any:
    """A value with tuples for lists, so that the two spellings are equal."""
    return tuple(map(plain, value)) if isinstance(value, list | tuple) else value


def read_file(name: str | Path, including: Sequence[Path] = ()) -> Iterator[Binding | Import]:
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


def read_text(text: str, including: Sequence[Path] = ()) -> Iterator[Binding | Import]:
    """The statements of the last file in `including`, or of a --gin_param if there is none."""
    file = including[-1] if including else None

    def locate(line: int | None) -> str:
        return f"{file}, line {line}" if file else f"--gin_param={text!r}"

    try:
        statements = list(config_parser.ConfigParser(io.StringIO(text + "\n"), _Delegate()))
    except (SyntaxError, tokenize.TokenError) as error:
        if isinstance(error, SyntaxError):
            message, line = error.msg.splitlines()[0], error.lineno
        else:
            message, line = error.args[0], min(error.args[1][0], len(text.splitlines()))
        raise UserError(
            f"{locate(line)}: gin syntax error: {message.rstrip('.')}. A binding reads "
            "Name.parameter = value, with strings in straight quotes, saved as UTF-8."
        ) from None
    for statement in statements:
        where = locate(statement.location.line_num)
        if isinstance(statement, config_parser.IncludeStatement):
            yield from read_file(statement.filename, including)
        elif isinstance(statement, config_parser.ImportStatement):
            yield Import(statement.module, where, file)
        elif isinstance(statement, config_parser.BindingStatement):
            name = "/".join(filter(None, [statement.scope, statement.selector]))
            yield Binding(name, statement.arg_name, statement.value, where, file)


def find(name: str | Path, including: Path | None = None) -> Path:
    """Looks beside the including file, in the working folder, then among the shipped configs."""
    path = Path(name).expanduser()
    folders = [including.parent] if including else []
    for folder in [*folders, Path.cwd(), SHIPPED.parent]:
        if (folder / path).is_file():
            return (folder / path).resolve()
    known = [f"gin_configs/{file.relative_to(SHIPPED)}" for file in SHIPPED.rglob("*.gin")]
    beside = (including.parent if including else Path.cwd()) / path.parent
    known += [str(path.parent / file.name) for file in beside.glob("*.gin")]
    origin = f", included by {including}" if including else ""
    raise UserError(f"No gin file {str(name)!r}{origin}. {suggest(str(name), known)}")


class _Delegate(config_parser.ParserDelegate):
    def configurable_reference(self, scoped_configurable_name: str, evaluate: bool) -> Reference:
        return Reference(scoped_configurable_name, evaluate)

    def macro(self, macro_name: str) -> Macro:
        return Macro(macro_name)
