"""A config as a value: checked bindings, and the references that lead from one to another."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any

from latentmdp.config import gin_files
from latentmdp.config.names import Names
from latentmdp.config.statements import Binding, Reference, leaves


@dataclasses.dataclass(frozen=True, eq=False)
class Config:
    """Settings that have been checked. Nothing that happens to gin later changes them.

    Attributes:
        history: Every binding in the order given, with short names and its macros expanded.
        names: What the names stand for.
        root: The configurable from which everything else is made.
    """

    history: tuple[Binding, ...]
    names: Names
    root: str

    @functools.cached_property
    def bindings(self) -> dict[str, Binding]:
        """The last binding of each parameter, by its key."""
        return {binding.key: binding for binding in self.history}

    def __getitem__(self, key: str) -> Any:
        """A parameter's value, or its default if it is not bound."""
        return self.bindings[key].value if key in self.bindings else self.names.default(key)

    def reached(self, start: str, bindings: Iterable[Binding] | None = None) -> set[str]:
        """The names, without scopes, that references and base classes lead to from `start`."""
        among = list(self.bindings.values() if bindings is None else bindings)
        classes = {id(x.wrapped): name for name, x in self.names.all().items()}
        found = [start.rpartition("/")[2]]
        for selector in found:  # It grows as references are found.
            values = [binding.value for binding in among if binding.selector == selector]
            further = [reference.name.rpartition("/")[2] for reference in leaves(values, Reference)]
            bases = getattr(self.names.lookup(selector).wrapped, "__mro__", ())
            further += [self.names.shortest(classes[id(x)]) for x in bases if id(x) in classes]
            found += sorted(set(further) - set(found))
        return set(found)

    def is_moot(self, binding: Binding) -> bool:
        """Whether the config led to the binding's configurable until a later line replaced that.

        Shipped files may bind things that are not built, since each serves many configs.
        """
        if binding.file and binding.file.is_relative_to(gin_files.SHIPPED):
            return True
        place = self.history.index(binding)
        standing = {earlier.key: earlier for earlier in self.history[:place]}
        ever = self.reached(self.root, [*standing.values(), *self.history[place:]])
        return binding.selector in ever - self.reached(self.root)
