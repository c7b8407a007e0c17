"""Calls a `tf.function` on arrays without its millisecond of checking what they are."""

from typing import Any

import numpy as np
import tensorflow as tf

_ARRAYS = np.ndarray, np.generic, tf.Tensor


class DirectCalls:
    """Looks up the graph for some arrays by their shapes and types alone, and runs it.

    The arguments may be nested. Their leaves are arrays, or constants such as None.
    """

    def __init__(self, function: Any) -> None:
        self._function = function
        self._graphs: dict[tuple[Any, ...], Any] = {}

    def __call__(self, *arguments: Any) -> Any:
        leaves = tf.nest.flatten(arguments)
        kinds = tuple((*x.shape, x.dtype) if isinstance(x, _ARRAYS) else x for x in leaves)
        graph = self._graphs.get(kinds)
        if graph is None:
            graph = self._graphs[kinds] = self._function.get_concrete_function(*arguments)
        tensors = [tf.convert_to_tensor(x) for x in leaves if isinstance(x, _ARRAYS)]
        # The public call checks the arguments again, and that is most of its time.
        return graph._call_flat(tensors, graph.captured_inputs)
