"""The statements of a gin file, and the values in them that are not Python literals."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from latentmdp.errors import UserError

_Leaf = TypeVar("_Leaf")


@dataclasses.dataclass(frozen=True)
class Reference:
    """`@name`, or `@name()` if `called`."""

    name: str
    called: bool

    def __repr__(self) -> str:
        return f"@{self.name}{'()' * self.called}"


@dataclasses.dataclass(frozen=True)
class Macro:
    """`%name`, which is a macro of a gin file or a `gin.constant`."""

    name: str

    def __repr__(self) -> str:
        return f"%{self.name}"


@dataclasses.dataclass(frozen=True)
class Word:
    """Text without quotes, as a shell leaves it. Its parameter's type decides what it means."""

    text: str

    def __repr__(self) -> str:
        return self.text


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

    @property
    def selector(self) -> str:
        """The name without its scope."""
        return self.name.rpartition("/")[2]


@dataclasses.dataclass(frozen=True)
class Import:
    """`import module`."""

    module: str
    where: str


@dataclasses.dataclass(frozen=True)
class Folder:
    """A folder in which the imports that follow are looked for."""

    path: str
    has_config: bool = False  # Whether its config.gin was read, so that it may be a run's.


Statement = Binding | Import | Folder


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """The value with `function` applied to all that is in its lists, tuples and dicts."""
    if isinstance(value, dict):
        return {map_leaves(function, k): map_leaves(function, item) for k, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map_leaves(function, item) for item in value)
    return function(value)


def leaves(value: Any, kind: type[_Leaf]) -> list[_Leaf]:
    """All that is of this kind in a value."""
    found: list[Any] = []
    map_leaves(found.append, value)
    return [leaf for leaf in found if isinstance(leaf, kind)]


def is_literal(value: Any) -> bool:
    """Whether a gin file can spell the value with no reference or macro."""
    literals = (bool, int, float, str, bytes, type(None))
    return all(type(leaf) in literals for leaf in leaves(value, object))


@contextlib.contextmanager
def located(where: str) -> Iterator[None]:
    """Says where a fault in the user's input lies."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{where}: {error}") from None
