"""Small functions that XLA compiles on their own, even when the graph around them is plain."""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

_PLAIN = contextvars.ContextVar("plain", default=False)


def compiled(function: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    """Compiles `function` with XLA, unless XLA is already compiling its caller.

    The gradient of a nested compiled function passes shapes around as tensors. To know those, XLA
    would take the caller's batch and weights as constants, and compile again at every update.
    """
    alone = tf.function(function, jit_compile=True, autograph=False)

    @functools.wraps(function)
    def call(*arguments: Any) -> tf.Tensor:
        return (function if _PLAIN.get() or _inside_xla() else alone)(*arguments)

    return call


def apart(x: tf.Tensor) -> tf.Tensor:
    """`x`, which XLA must store whole before it is used. It has no gradient.

    Otherwise XLA may compute it again for each byte that is gathered by it or from it.
    """
    return xla.optimization_barrier(x)[0] if _inside_xla() else x


@contextlib.contextmanager
def without_xla() -> Iterator[None]:
    """What is run or traced inside this block uses plain operations only."""
    token = _PLAIN.set(True)
    try:
        yield
    finally:
        _PLAIN.reset(token)


def _inside_xla() -> bool:
    return tf.__internal__.get_enclosing_xla_context() is not None
