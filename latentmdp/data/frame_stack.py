"""The one frame stack. Before an episode has enough frames, its first one repeats."""

import numpy as np


def push(stack: np.ndarray | None, frame: np.ndarray, size: int) -> np.ndarray:
    """The stack [size, height, width, channels] after `frame`. None starts an episode."""
    if stack is None:
        return np.repeat(frame[None], size, 0)
    return np.concatenate([stack[1:], frame[None]])
