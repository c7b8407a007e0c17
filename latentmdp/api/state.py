"""What an encoder reads, and how it is made of what users hold. It needs no TensorFlow."""

from typing import Any, NamedTuple

import numpy as np

from latentmdp.envs.layout import Image, Layout
from latentmdp.errors import UserError


class State(NamedTuple):
    """What the encoder reads, with any leading batch axes."""

    pixels: np.ndarray  # uint8 [..., frame_stack, height, width, channels], oldest frame first
    context: np.ndarray  # float32 [..., context_size]


def as_state(given: Any) -> State:
    """A `State` from one, from a pair of arrays, or from a list of states, which is a batch."""
    if isinstance(given, list | tuple) and given and all(isinstance(x, State) for x in given):
        if len({tuple(map(np.shape, state)) for state in given}) > 1:
            raise UserError("The states of a list must all have the same shapes.")
        return State(*map(np.stack, zip(*given, strict=True)))
    if holds_state(given) and len(given) == 2 and not isinstance(given, dict):
        return State(np.asarray(given[0]), np.asarray(given[1], np.float32))
    raise UserError(
        f"This takes a State or a list of them, not this {type(given).__name__}. "
        "run.observe(observation) makes one."
    )


def holds_state(given: Any) -> bool:
    """Whether it is meant as states, and not as latents."""
    if not (isinstance(given, list | tuple) and given):
        return isinstance(given, dict)
    if isinstance(given, State) or isinstance(given[0], State):
        return True
    return len(given) == 2 and np.ndim(given[0]) > 3 and np.ndim(given[0]) != np.ndim(given[1])


def plain_frame(layout: Layout, observation: Any) -> np.ndarray | None:
    """`observation` as [height, width, channels], if it is one frame and not the environment's."""
    if not (layout.images and isinstance(observation, np.ndarray)):
        return None
    if any(not x.key and x.shape == observation.shape for x in layout.images):
        return None
    frame = np.atleast_3d(observation)
    return frame if (frame.shape, frame.dtype) == (layout.frame_shape, np.uint8) else None


def read(layout: Layout, observation: Any) -> dict[str, np.ndarray]:
    """The `pixels` and the `context` of one of the environment's own observations."""
    try:
        for part in (*layout.images, *layout.vectors):
            values = part.find(observation)
            if not np.isfinite(values).all():
                raise UserError(f"`{part.name}` has values that are not finite.")
            if isinstance(part, Image) and values.dtype != part.dtype:
                _check_scale(part, values)
        return layout.read(observation)
    except UserError:
        raise
    except (LookupError, TypeError, ValueError):
        wanted = ", ".join(f"`{x.name}` {x.shape}" for x in (*layout.images, *layout.vectors))
        frame = f" A plain frame is uint8 {layout.frame_shape}." * bool(layout.images)
        raise UserError(f"An observation of this run has {wanted}.{frame}") from None


def _check_scale(image: Image, values: np.ndarray) -> None:
    if not image.can_hold(values.dtype) or image.is_exceeded(values):
        raise UserError(
            f"`{image.name}` is {values.dtype} from {values.min():g} to {values.max():g}, but this "
            f"run reads {image.dtype} from {image.low:g} to {image.high:g}."
        )
