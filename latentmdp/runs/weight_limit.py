"""Refuses a network that is too large, before its weights are allocated."""

import contextlib
import math
import threading
from collections.abc import Iterator
from typing import Any

import keras

from latentmdp.errors import UserError

MAX_WEIGHTS = 1_000_000_000
# A float32 weight, its gradient and Adam's two moments.
_BYTES_PER_WEIGHT = 16


@contextlib.contextmanager
def enforced(free_bytes: float) -> Iterator[None]:
    """Counts the shape of each weight that this thread's Keras layers are about to create."""
    add_weight, thread = keras.layers.Layer.add_weight, threading.current_thread()
    total, refusal = 0, None

    def counting(layer: keras.layers.Layer, *args: Any, **kwargs: Any) -> Any:
        nonlocal total, refusal
        if threading.current_thread() is thread:
            shape = tuple(map(int, (args[0] if args else kwargs.get("shape")) or ()))
            total += math.prod(shape)
            if total > MAX_WEIGHTS:
                limit = f"the limit is {MAX_WEIGHTS:,}"
            elif total * _BYTES_PER_WEIGHT > free_bytes:
                limit = (
                    f"they take {total * _BYTES_PER_WEIGHT / 1e9:.1f} GB to train while "
                    f"{free_bytes / 1e9:.1f} GB is free"
                )
            else:
                return add_weight(layer, *args, **kwargs)
            refusal = UserError(
                f"The networks would have at least {total:,} weights, and {limit}. The layer "
                f"{layer.path or layer.name} asks for an array of shape {shape}. Lower the "
                "widths, the ensembles or the image size that lead to it."
            )
            raise refusal
        return add_weight(layer, *args, **kwargs)

    keras.layers.Layer.add_weight = counting
    try:
        yield
    except Exception:
        if refusal:  # Keras has buried the message among the arguments of each call.
            raise refusal from None
        raise
    finally:
        keras.layers.Layer.add_weight = add_weight
