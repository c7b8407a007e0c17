"""Calls a compiled function on many small arrays at the cost of a few large ones.

Each argument of a call is checked on the host and copied to the device on its own, and so is each
result. So all numbers travel as one vector, each way. Only images keep arrays of their own.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

_ARRAYS = np.ndarray, np.generic


class PackedCalls:
    """The arguments may be nested. Their leaves are NumPy's arrays, or constants such as None.

    Args:
        function: Takes the same nests of tensors, and returns a nest of tensors and Nones.
        compile: Makes a `tf.function`. It is called for each new set of shapes and constants.
    """

    def __init__(self, function: Callable[..., Any], compile: Callable[[Any], Any]) -> None:
        self._function, self._compile = function, compile
        self.programs: list[Any] = []
        self._calls: dict[tuple[Any, ...], Any] = {}
        self._results: dict[tuple[Any, ...], Any] = {}

    def __call__(self, *arguments: Any) -> Callable[[], Any]:
        """Starts the call. What it returns waits for the results, and gives them as arrays."""
        leaves = tf.nest.flatten(arguments)
        kinds = tuple(_Array((x.shape, x.dtype)) if isinstance(x, _ARRAYS) else x for x in leaves)
        arrays = [x for x in leaves if isinstance(x, _ARRAYS)]
        numbers = [x.ravel() for x in arrays if x.dtype != np.uint8]
        # A float64 holds every float32 and int32 exactly.
        vector = np.concatenate(numbers, dtype=np.float64)
        images = (x for x in arrays if x.dtype == np.uint8)
        tensors = [tf.constant(x) for x in (vector, *images)]
        if kinds not in self._calls:
            nest = tf.nest.map_structure(lambda _: None, arguments)
            call = self._compile(functools.partial(self._traced, nest, kinds))
            self.programs.append(call)
            # A `tf.function` finds its graph by hashing every variable's type, at each call.
            eager = tf.config.functions_run_eagerly()
            self._calls[kinds] = call if eager else call.get_concrete_function(*tensors)
        return functools.partial(_fetch, self._calls[kinds](*tensors), self._results[kinds])

    def _traced(
        self, nest: Any, kinds: tuple[Any, ...], vector: tf.Tensor, *images: tf.Tensor
    ) -> tf.Tensor:
        sizes = [math.prod(x[0]) for x in kinds if isinstance(x, _Array) and x[1] != np.uint8]
        numbers, pixels = iter(tf.split(vector, sizes)), iter(images)

        def unpack(shape: Sequence[int], dtype: np.dtype) -> tf.Tensor:
            if dtype == np.uint8:
                return next(pixels)
            return tf.reshape(tf.cast(next(numbers), dtype), shape)

        leaves = [unpack(*x) if isinstance(x, _Array) else x for x in kinds]
        results = self._function(*tf.nest.pack_sequence_as(nest, leaves))
        self._results[kinds] = tf.nest.map_structure(
            lambda x: None if x is None else tf.TensorSpec(x.shape, x.dtype), results
        )
        tensors = (x for x in tf.nest.flatten(results) if x is not None)
        return tf.concat([tf.reshape(tf.cast(x, tf.float64), [-1]) for x in tensors], 0)


class _Array(tuple):
    """An array's shape and type."""


def _fetch(packed: tf.Tensor, specs: Any) -> Any:
    vector, leaves = packed.numpy(), tf.nest.flatten(specs)
    ends = itertools.accumulate(0 if x is None else math.prod(x.shape) for x in leaves)
    arrays = [
        None if x is None else vector[start:end].astype(x.dtype.as_numpy_dtype).reshape(x.shape)
        for x, (start, end) in zip(leaves, itertools.pairwise([0, *ends]), strict=True)
    ]
    return tf.nest.pack_sequence_as(specs, arrays)
