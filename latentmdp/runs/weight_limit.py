"""Refuses a network that is too large, before its weights are allocated."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from latentmdp.errors import UserError

MAX_WEIGHTS = 1_000_000_000
# A float32 weight, its gradient and Adam's two moments.
_BYTES_PER_WEIGHT = 16


class _RefusalError(BaseException):
    """Keras would catch an `Exception` in a layer's `build`, and draw the weights later anyway."""


@contextlib.contextmanager
def enforced(free_bytes: float) -> Iterator[None]:
    """Counts the shape of each weight that this thread's Keras layers are about to create."""
    total = 0

    def counting(create: Callable[..., tf.Variable], **options: Any) -> tf.Variable:
        nonlocal total
        shape = options.get("shape")  # Keras gives it, and draws the values only afterwards.
        total += 0 if shape is None else math.prod(shape)
        if total > MAX_WEIGHTS:
            limit = f"the limit is {MAX_WEIGHTS:,}"
        elif total * _BYTES_PER_WEIGHT > free_bytes:
            limit = (
                f"they take {total * _BYTES_PER_WEIGHT / 1e9:.1f} GB to train while "
                f"{free_bytes / 1e9:.1f} GB is free"
            )
        else:
            return create(**options)
        raise _RefusalError(
            f"The networks would have at least {total:,} weights, and {limit}. The layer "
            f"{tf.get_current_name_scope()} asks for an array of shape {shape}. Lower the widths, "
            "the ensembles or the image size that lead to it."
        )

    try:
        with tf.variable_creator_scope(counting):
            yield
    except _RefusalError as refusal:
        raise UserError(str(refusal)) from None
