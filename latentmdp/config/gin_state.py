"""Gives each experiment its own bindings, although gin keeps them in global variables.

A decorated class asks gin for its bindings whenever it is called, also from deep inside a user's
code. So the three dicts in which gin keeps them are replaced, once, by dicts that forward to the
`State` that the present thread has entered. Outside any, they forward to gin's original dicts, and
the program's own use of gin goes on as before.
"""

import collections
import contextlib
import contextvars
import dataclasses
import threading
from collections.abc import Iterator
from typing import Any

import gin

Arguments = dict[tuple[str, str], dict[str, Any]]  # By scope and full name, then by parameter.


@dataclasses.dataclass(eq=False)
class State:
    """What is bound, what each call has used, and what `gin.singleton` has made."""

    bound: Arguments = dataclasses.field(default_factory=dict)
    used: Arguments = dataclasses.field(default_factory=dict)
    singletons: dict[str, Any] = dataclasses.field(default_factory=dict)


_OUTSIDE = State(gin.config._CONFIG, gin.config._OPERATIVE_CONFIG, gin.config._SINGLETONS)
_current = contextvars.ContextVar("gin_state", default=_OUTSIDE)
_registering = threading.RLock()


class _Forwarded(collections.UserDict):
    def __init__(self, field: str) -> None:
        self._field = field

    @property
    def data(self) -> dict[Any, Any]:  # type: ignore[override]
        return getattr(_current.get(), self._field)

    def copy(self) -> Any:
        return self.data.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies and pickles are plain dicts, for programs that save gin's state."""
        return dict, (self.data,)

    __copy__ = copy


gin.config._CONFIG = _Forwarded("bound")
gin.config._OPERATIVE_CONFIG = _Forwarded("used")
gin.config._SINGLETONS = _Forwarded("singletons")


@contextlib.contextmanager
def entered(state: State) -> Iterator[None]:
    """Makes gin use `state` in this thread, outside whatever scope the caller was in."""
    if _current.get() is state:
        yield
        return
    token = _current.set(state)
    try:
        with gin.config_scope(None):
            yield
    finally:
        _current.reset(token)


@contextlib.contextmanager
def registering(**replacements: Any) -> Iterator[None]:
    """Lets one thread at a time import configurables, even if the program has finalised gin.

    `replacements` are further variables of `gin.config` to set meanwhile.
    """
    replacements["_CONFIG_IS_LOCKED"] = False
    with _registering:
        before = {name: getattr(gin.config, name) for name in replacements}
        vars(gin.config).update(replacements)
        try:
            yield
        finally:
            vars(gin.config).update(before)
