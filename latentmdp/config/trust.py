"""Keeps Python from importing anything out of a run's folder, unless the user trusts its code."""

import contextlib
import contextvars
import dataclasses
import itertools
import site
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

from latentmdp.errors import UserError

INSTALLED = {
    Path(folder).resolve()
    for folder in (
        *site.getsitepackages(),
        site.getusersitepackages(),
        sysconfig.get_path("stdlib"),
    )
}
_RUNNING = (*INSTALLED, Path(__file__).resolve().parents[1])  # A run may lie around these.
_LISTED = 20


@dataclasses.dataclass(frozen=True)
class Rules:
    """Where this thread imports from.

    Attributes:
        trusts: Whether the user gave --trust_code.
        barred: Folders from which nothing is imported, however its name leads there.
        first: Folders that are searched before a config's own.
    """

    trusts: bool = False
    barred: tuple[Path, ...] = ()
    first: tuple[str, ...] = ()

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        if self.barred and not isinstance(sys.meta_path[0], _Guard):
            sys.meta_path = [_Guard(), *(x for x in sys.meta_path if not isinstance(x, _Guard))]
        token = _rules.set(self)
        try:
            yield
        finally:
            _rules.reset(token)

    def searched(self, folders: Sequence[str]) -> list[str]:
        return [*self.first, *(folder for folder in folders if not self.bars(folder))]

    def bars(self, place: str) -> bool:
        paths = Path(place).absolute(), Path(place).resolve()
        return _within(paths, self.barred) and not _within(paths[1:], _RUNNING)

    def refusal(self) -> str:
        """What the barred folders hold, and how to allow it. It is empty if they hold no code."""
        found = (file for folder in self.barred for file in folder.rglob("*.py"))
        listed = "".join(f"\n  {file}" for file in sorted(itertools.islice(found, _LISTED)))
        return listed and (
            f"The run's folder holds code, which has not been run:{listed}\nIf you trust it, give "
            "--trust_code, or trust_code=True in Python"
        )


_rules = contextvars.ContextVar("rules", default=Rules())  # noqa: B039  # They are frozen.


def rules() -> Rules:
    return _rules.get()


def granting(trusts: bool) -> contextlib.AbstractContextManager[None]:
    """Says whether the runs that are opened within it may run their own code."""
    return Rules(trusts).applied()


class _Guard:
    """Asks the other finders, and refuses what they find in a barred folder."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        now = rules()
        for finder in sys.meta_path if now.barred else ():
            if not isinstance(finder, _Guard) and (spec := finder.find_spec(name, path, target)):
                if spec.has_location and spec.origin and now.bars(spec.origin):
                    advice = now.refusal() or "It is run only with --trust_code"
                    raise UserError(f"The module {name} is {spec.origin}. {advice}.")
                return spec
        return None


def _within(paths: Sequence[Path], folders: Sequence[Path]) -> bool:
    return any(path.is_relative_to(folder) for path in paths for folder in folders)
