"""The one frame stack. Before an episode has enough observations, its first one repeats."""

import numpy as np

from latentmdp.spec import Spec


def push(stack: np.ndarray | None, frame: np.ndarray, size: int) -> np.ndarray:
    """The stack [size, height, width, channels] after `frame`. None starts an episode."""
    if stack is None:
        return np.repeat(frame[None], size, 0)
    return np.concatenate([stack[1:], frame[None]])


def push_context(before: np.ndarray | None, newest: np.ndarray, spec: Spec) -> np.ndarray:
    """A state's context, from that of the state `before` and that of its `newest` observation."""
    if before is None:
        older = np.resize(newest[: spec.vector_size], spec.older_size)
    else:
        older = before[spec.vector_size :][: spec.older_size]
    return np.concatenate([older, newest])


def contexts(observed: np.ndarray, spec: Spec) -> np.ndarray:
    """Each state's context, from the observations' [batch, frame stack + steps, views, size]."""
    newest = observed[:, spec.frame_stack - 1 :]
    if not spec.older_size:
        return newest
    states, vectors = newest.shape[1], observed[..., : spec.vector_size]
    older = [vectors[:, age : age + states] for age in range(spec.frame_stack - 1)]
    return np.concatenate([*older, newest], -1)
