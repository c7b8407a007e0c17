"""Calls a compiled function on many small arrays at the cost of a few large ones.

Each argument of a call is checked on the host and copied to the device on its own, and so is each
result. So all numbers travel as one vector, each way. Only images keep arrays of their own.
"""

import dataclasses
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
        self.programs: dict[tuple[Any, ...], _Program] = {}

    def __call__(self, *arguments: Any) -> Callable[[], Any]:
        """Starts the call. What it returns waits for the results, and gives them as arrays."""
        leaves = tf.nest.flatten(arguments)
        kinds = tuple(_Array((x.shape, x.dtype)) if isinstance(x, _ARRAYS) else x for x in leaves)
        arrays = [x for x in leaves if isinstance(x, _ARRAYS)]
        words = np.concatenate([_words(x) for x in arrays if x.dtype != np.uint8], None)
        images = (x for x in arrays if x.dtype == np.uint8)
        tensors = [tf.constant(x) for x in (words, *images)]
        if not (program := self.programs.get(kinds)):
            nest = tf.nest.map_structure(lambda _: None, arguments)
            program = _Program()
            traced = functools.partial(self._traced, program, nest, kinds)
            program.function = program.call = self._compile(traced)
            if not tf.config.functions_run_eagerly():
                # A `tf.function` finds its graph by hashing every variable's type, at each call.
                program.call = program.function.get_concrete_function(*tensors)
            self.programs[kinds] = program
        return functools.partial(_fetch, program.call(*tensors), program.results)

    def _traced(
        self,
        program: "_Program",
        nest: Any,
        kinds: tuple[Any, ...],
        words: tf.Tensor,
        *images: tf.Tensor,
    ) -> tf.Tensor:
        packed = [x for x in kinds if isinstance(x, _Array) and x[1] != np.uint8]
        sizes = [math.prod(shape) * _carrier(dtype).itemsize // 4 for shape, dtype in packed]
        numbers, pixels = iter(tf.split(words, sizes)), iter(images)

        def unpack(shape: Sequence[int], dtype: np.dtype) -> tf.Tensor:
            if dtype == np.uint8:
                return next(pixels)
            own, carrier = next(numbers), _carrier(dtype)
            own = tf.reshape(own, [-1, 2]) if carrier.itemsize == 8 else own
            return tf.reshape(tf.cast(tf.bitcast(own, carrier), dtype), shape)

        leaves = [unpack(*x) if isinstance(x, _Array) else x for x in kinds]
        results = self._function(*tf.nest.pack_sequence_as(nest, leaves))
        program.results = tf.nest.map_structure(
            lambda x: None if x is None else _Result(tuple(x.shape), x.dtype.as_numpy_dtype),
            results,
        )
        tensors = (x for x in tf.nest.flatten(results) if x is not None)
        # There are few results, and a float64 holds every float32 and int32 exactly.
        return tf.concat([tf.reshape(tf.cast(x, tf.float64), [-1]) for x in tensors], 0)


@dataclasses.dataclass
class _Program:
    """What is compiled for one set of shapes and constants, and a nest of its `_Result`s."""

    function: Any = None
    call: Any = None
    results: Any = None


@dataclasses.dataclass
class _Result:
    shape: tuple[int, ...]
    dtype: Any


class _Array(tuple):
    """An array's shape and type."""


def _carrier(dtype: np.dtype) -> np.dtype:
    """The type in which an array travels. It has whole words."""
    if dtype.itemsize >= 4:
        return dtype
    return np.dtype(np.float32 if dtype.kind == "f" else np.int32)


def _words(x: Any) -> np.ndarray:
    return np.ascontiguousarray(x, _carrier(x.dtype)).view(np.float32)


def _fetch(packed: tf.Tensor, specs: Any) -> Any:
    vector, leaves = packed.numpy(), tf.nest.flatten(specs)
    ends = itertools.accumulate(0 if x is None else math.prod(x.shape) for x in leaves)
    arrays = [
        None if x is None else vector[start:end].astype(x.dtype).reshape(x.shape)
        for x, (start, end) in zip(leaves, itertools.pairwise([0, *ends]), strict=True)
    ]
    return tf.nest.pack_sequence_as(specs, arrays)
