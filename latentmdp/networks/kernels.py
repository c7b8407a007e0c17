"""Small functions that XLA compiles on their own, even when the graph around them is plain."""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

_INLINE = contextvars.ContextVar("inline", default=False)
_XLA = contextvars.ContextVar("xla", default=False)


def program(function: Callable[..., Any], xla: bool) -> Any:
    """`tf.function`. Under `xla`, the `compiled` functions that it calls become a part of it.

    The gradient of a nested compiled function passes shapes around as tensors. To know those, XLA
    would take the caller's batch and weights as constants, and compile again at every update.
    """

    @functools.wraps(function)
    def traced(*arguments: Any) -> Any:
        with setting(_XLA, xla):
            return function(*arguments)

    return tf.function(traced, jit_compile=xla, autograph=False)


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiles `function` with XLA, unless XLA is already compiling its caller."""
    alone = program(function, xla=True)

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        return (function if _INLINE.get() or _XLA.get() else alone)(*arguments)

    return call


def inside_xla() -> bool:
    """Whether what is being traced is a part of a `program` that XLA compiles."""
    return _XLA.get()


@contextlib.contextmanager
def without_xla() -> Iterator[None]:
    """What is run or traced inside this block uses plain operations only."""
    with setting(_INLINE, True):
        yield


@contextlib.contextmanager
def setting(variable: contextvars.ContextVar[Any], value: Any) -> Iterator[None]:
    """Gives a context variable a value for the length of a block."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
