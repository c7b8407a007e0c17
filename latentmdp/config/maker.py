"""Makes the objects that a `Config` describes, and keeps note of the settings that they used."""

import contextlib
import dataclasses
import pprint
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any

import gin

from latentmdp.config import gin_state
from latentmdp.config.names import Names, is_shipped
from latentmdp.config.statements import Binding, Folder, Import, Macro, Reference, map_leaves
from latentmdp.config.value import Config
from latentmdp.errors import UserError

_WIDTH, _INDENT = 80, 4  # Of gin's own format.


class Maker:
    """One experiment's use of a config."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self._state = gin_state.State()
        for binding in config.bindings.values():
            entry = config.names.lookup(binding.name)
            key = binding.name.rpartition("/")[0], entry.selector
            value = map_leaves(self._deferring(factories=is_shipped(entry)), binding.value)
            self._state.bound.setdefault(key, {})[binding.parameter] = value

    def make(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """Calls a configurable with its bindings. The arguments given here override them."""
        return self.call(self._function(name), *args, **kwargs)

    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Calls a function, whose own calls of configurables then get this config's bindings."""
        with self.active():
            return function(*args, **kwargs)

    def active(self) -> contextlib.AbstractContextManager[None]:
        """Within it, the configurables that this thread calls get this config's bindings."""
        return gin_state.entered(self._state)

    def keep(self, selectors: Container[str]) -> None:
        """Counts these configurables' bindings as used, though another maker will use them."""
        for (scope, selector), values in self._state.bound.items():
            if self.config.names.shortest(selector) in selectors:
                self._state.used[scope, selector] = values | self._state.used.get(
                    (scope, selector), {}
                )

    def operative(self) -> str:
        """Every setting of all that has been made, defaults included, in gin's own format."""
        imports = [f"import {module}" for module in self.config.names.modules]
        lines = [*imports, ""] if imports else []
        for name, values in self._used().items():
            lines += [f"# Parameters for {name}:", "# " + "=" * (_WIDTH - 2)]
            lines += [_format(f"{name}.{key}", values[key]) for key in sorted(values)] or [
                "# None."
            ]
            lines.append("")
        return "\n".join(lines)

    def unused(self) -> list[Binding]:
        """The bindings that nothing has used so far."""
        used = self._used()

        def is_used(binding: Binding) -> bool:
            scopes = binding.name.split("/")[:-1]
            return any(
                binding.parameter in values
                and name.split("/")[: len(scopes)] == scopes
                and name.rpartition("/")[2] == binding.selector
                for name, values in used.items()
            )

        return [binding for binding in self.config.bindings.values() if not is_used(binding)]

    def mistakes(self) -> list[Binding]:
        """The unused bindings that no later line explains."""
        exempt = {binding.where for binding in self.config.names.bindings}
        return [b for b in self.unused() if b.where not in exempt and not self.config.is_moot(b)]

    def _used(self) -> dict[str, dict[str, Any]]:
        names, known = self.config.names, self.config.names.all()
        keys = sorted(
            (key for key in list(self._state.used) if key[1] in known),
            key=lambda key: key[1].lower().split(".")[::-1] + key[0].lower().split("/")[::-1],
        )
        return {names.shortest("/".join(filter(None, key))): self._state.used[key] for key in keys}

    def _function(self, name: str) -> Callable[..., Any]:
        return gin.config._decorate_with_scope(self.config.names.lookup(name), name.split("/")[:-1])

    def _deferring(self, factories: bool) -> Callable[[Any], Any]:
        """Users' classes get `@name` as gin would give it, and ours get a `Factory`."""

        def value(leaf: Reference | Macro) -> Any:
            if isinstance(leaf, Macro):
                return self.config.names.constants(leaf.name)[leaf.name]
            if leaf.called:
                return self.make(leaf.name)
            return Factory(self, leaf.name) if factories else self._function(leaf.name)

        return lambda leaf: _Deferred(leaf, value) if isinstance(leaf, Reference | Macro) else leaf


@dataclasses.dataclass(frozen=True)
class Factory:
    """`@name`: calling it makes that configurable, at any time and in any thread.

    Its pickle holds only what that configurable needs, so that a worker which makes an environment
    does not import the agent.
    """

    maker: Maker
    name: str

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.maker.make(self.name, *args, **kwargs)

    def __deepcopy__(self, memo: object) -> "Factory":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        config = self.maker.config
        needed = config.reached(self.name)
        modules = set()
        if not self.is_shipped():
            # A user's code may call configurables that no reference names, and a user's module
            # may register a class that another one defines.
            used = {name.rpartition("/")[2] for name in self.maker._used()}
            needed |= {x for x in used - config.reached(config.root) if not self._in_script(x)}
            needed = {further for name in needed for further in config.reached(name)}
            modules = set(config.names.modules) - {"__main__"}
        modules |= {config.names.lookup(name).wrapped.__module__ for name in needed}
        bindings = [binding for binding in config.bindings.values() if binding.selector in needed]
        return _rebuild, (self.name, bindings, sorted(modules), config.names.folders)

    def is_shipped(self) -> bool:
        """Whether it makes only this package's own classes."""
        config = self.maker.config
        return all(is_shipped(config.names.lookup(name)) for name in config.reached(self.name))

    def from_script(self) -> list[str]:
        """What it needs from the running script, which another process cannot import."""
        return sorted(filter(self._in_script, self.maker.config.reached(self.name)))

    def _in_script(self, name: str) -> bool:
        return self.maker.config.names.lookup(name).wrapped.__module__ == "__main__"


def made(registered: Callable[..., Any]) -> Any:
    """What `@Name()` gives under the config in force, for a default that bindings can change."""
    return gin.get_configurable(registered)()


def refuse_unused(bindings: Iterable[Binding]) -> None:
    for binding in bindings:
        raise UserError(
            f"{binding.where}: this run never builds {binding.name}, so {binding.key} "
            "would have no effect."
        )


@dataclasses.dataclass(frozen=True)
class _Deferred:
    """gin copies a bound value for each call. The copy of this one is what its leaf stands for."""

    leaf: Reference | Macro
    value: Callable[[Any], Any]

    def __deepcopy__(self, memo: object) -> Any:
        return self.value(self.leaf)

    def __repr__(self) -> str:
        return repr(self.leaf)


def _rebuild(
    name: str, bindings: Sequence[Binding], modules: Sequence[str], folders: Sequence[str]
) -> Factory:
    imports = [Import(module, f"To make {name}") for module in modules]
    config = Config(tuple(bindings), Names([*map(Folder, folders), *imports]), name)
    return Factory(Maker(config), name)


def _format(key: str, value: Any) -> str:
    lines = pprint.pformat(value, width=_WIDTH - _INDENT).split("\n")
    if len(lines) == 1 and len(key + lines[0]) <= _WIDTH:
        return f"{key} = {lines[0]}"
    return "\n".join([f"{key} = \\", *(" " * _INDENT + line for line in lines)])
