"""Works out how to read the observations of files that declare no spaces."""

import dataclasses
from collections.abc import Mapping
from typing import TypeVar

import numpy as np
from gymnasium import spaces

from latentmdp.data.datasets.flat_arrays import Header
from latentmdp.data.datasets.reader import squeezed
from latentmdp.envs.layout import Image, Layout, Part
from latentmdp.envs.observations import Reading

SomePart = TypeVar("SomePart", bound=Part)


def as_environment(headers: Mapping[str, Header], env: Layout) -> Layout | None:
    """The environment's layout, if there is an array for each of its parts.

    Its declared spaces settle what the files cannot: an image's range, and which numbers are
    discrete or large. A part is found by its name, or by being the only one of its kind.
    """
    vectors = [x for x in env.vectors if x.size]
    pictures = [name for name, x in headers.items() if len(squeezed(x.shape[1:])) > 1]

    def find(part: SomePart, alone: bool, candidates: list[str]) -> list[SomePart]:
        name = candidates[0] if alone and len(candidates) == 1 else part.name
        if name not in headers or squeezed(headers[name].shape[1:]) != squeezed(part.shape):
            return []
        dtype = headers[name].dtype
        if isinstance(part, Image) and (dtype.kind == "f") != (np.dtype(part.dtype).kind == "f"):
            return []  # It was converted, so its range may be another.
        return [dataclasses.replace(part, key=(name,), dtype=str(dtype))]

    images = [y for x in env.images for y in find(x, len(env.images) == 1, pictures)]
    found = [y for x in vectors for y in find(x, len(vectors) == 1 and not env.images, [*headers])]
    if len(images) < len(env.images) or len(found) < len(vectors):
        return None
    pose = next(iter(find(env.pose, False, [])), None) if env.pose else None
    layout = Layout(tuple(images), tuple(found), pose, resize=env.resize)
    unread = sorted(headers.keys() - {part.name for part in layout.parts})
    return dataclasses.replace(
        layout, left_out=tuple((name, "the environment gives no such part") for name in unread)
    )


def by_itself(headers: Mapping[str, Header], reading: Reading) -> Layout:
    """Beside an image, vectors are the simulator's true state, and are read only if named."""
    parts: dict[str, spaces.Space] = {}
    for name, (shape, dtype) in headers.items():
        integers = (-128, 127) if dtype == np.int8 else (0, 255)
        low, high = {"f": (-np.inf, np.inf), "b": (0, 1)}.get(dtype.kind, integers)
        parts[name] = spaces.Box(low, high, shape[1:], dtype.type)
    layout = reading.of_space(spaces.Dict(parts))
    if layout.images and reading.given and reading.given.vectors is None:
        unread = tuple((x.name, "it is not in Observations.vectors") for x in layout.vectors)
        return dataclasses.replace(layout, vectors=(), left_out=layout.left_out + unread)
    return layout


def newest_frame(image: Image, episode: np.ndarray) -> tuple[Image, tuple[slice, ...]]:
    """The image without older frames along its channels, as DrQ-v2 stores them, and its slice.

    Channels are a stack if the picture moves, and they move along by one frame at every step.
    """
    if "C" in image.axes and "T" not in image.axes and (episode[1:] != episode[:-1]).any():
        axis = image.axes.index("C")
        channels = np.moveaxis(episode, 1 + axis, 1)
        for size in (3, 1):
            divides = image.size("C") > size and not image.size("C") % size
            if divides and np.array_equal(channels[1:, :-size], channels[:-1, size:]):
                shape = (*image.shape[:axis], size, *image.shape[axis + 1 :])
                newest = (*[slice(None)] * axis, slice(-size, None))
                return dataclasses.replace(image, shape=shape), newest
    return image, ()
