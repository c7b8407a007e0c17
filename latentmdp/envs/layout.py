"""Turns an environment's observations into the `pixels` and the `context` that an agent reads."""

import dataclasses
import functools
from typing import Any, Self

import cv2
import numpy as np

from latentmdp.spec import NO_IMAGE, Spec

Row = dict[str, np.ndarray]
Key = tuple[str | int, ...]  # The way to one array, through dicts and tuples.
# Time in a stack, views of one state, cameras, height, width and channels.
AXES = "TVNHWC"
SLACK = 0.01  # Of a declared range, by which rounding may take a value beyond it.


@dataclasses.dataclass(frozen=True)
class Part:
    """One array of an observation, as it is declared."""

    key: Key
    shape: tuple[int, ...]
    dtype: str

    @property
    def name(self) -> str:
        return name_of(self.key)

    @property
    def view_axis(self) -> int | None:
        return None

    def shaped(self, values: np.ndarray) -> np.ndarray:
        """`values` in the declared shape. They may differ from it only by axes of length 1."""
        if values.shape == self.shape:
            return values
        if np.squeeze(values).shape != tuple(size for size in self.shape if size != 1):
            raise ValueError(f"`{self.name}` with shape {values.shape}, but declares {self.shape}")
        return values.reshape(self.shape)

    def can_hold(self, dtype: np.dtype) -> bool:
        """Whether values of this type are what it declares. Floats are not taken for integers."""
        return dtype.kind in ("biuf" if np.dtype(self.dtype).kind == "f" else "biu")

    def find(self, observation: Any) -> np.ndarray:
        for step in self.key:
            observation = observation[step]
        return np.asarray(observation)


@dataclasses.dataclass(frozen=True)
class Image(Part):
    """`axes` has one of `AXES` for each of its axes. `low` becomes black, and `high` white."""

    axes: str
    low: float
    high: float

    @property
    def view_axis(self) -> int | None:
        return self.axes.index("V") if "V" in self.axes else None

    def size(self, axis: str) -> int:
        return self.shape[self.axes.index(axis)] if axis in self.axes else 1

    def is_exceeded(self, values: np.ndarray) -> bool:
        if values.dtype == np.uint8 and self.low <= 0 and self.high >= 255:
            return False
        slack = SLACK * (self.high - self.low)
        return values.min() < self.low - slack or values.max() > self.high + slack

    def is_flattened(self, values: np.ndarray) -> bool:
        """Whether they differ, but would all be read as much the same grey."""
        return values.dtype.kind == "f" and 0 < np.ptp(values) <= (self.high - self.low) / 128

    def read(self, values: np.ndarray) -> np.ndarray:
        """uint8 [steps, views, height, width, channels], from [steps, *shape]."""
        if self._is_plain and values.dtype == np.uint8:
            return values.reshape(len(values), -1, *self.shape[-3:])
        padded = values.reshape(*values.shape, *[1] * (len(AXES) - len(self.axes)))
        newest = padded.transpose(self._order)[:, -1]
        if (self.low, self.high) != (0, 255) or newest.dtype != np.uint8:
            share = (newest.astype(np.float32) - self.low) / (self.high - self.low)
            newest = np.rint(255 * share.clip(0, 1))
        return newest.astype(np.uint8, copy=False).reshape(*newest.shape[:4], -1)

    @functools.cached_property
    def _is_plain(self) -> bool:
        return self.axes in ("HWC", "VHWC") and (self.low, self.high) == (0, 255)

    @functools.cached_property
    def _order(self) -> list[int]:
        axes = self.axes + "".join(axis for axis in AXES if axis not in self.axes)
        return [0, *(1 + axes.index(axis) for axis in "TVHWNC")]


@dataclasses.dataclass(frozen=True)
class Vector(Part):
    """Numbers that join the context.

    Attributes:
        per_view: Whether it has a row for each view.
        choices: For a discrete one, (the first value, how many there are) of each number.
        large: Which numbers may be large. Each x of those is read as sign(x) · ln(1 + |x|).
    """

    per_view: bool = False
    choices: tuple[tuple[int, int], ...] = ()
    large: tuple[int, ...] = ()

    @property
    def view_axis(self) -> int | None:
        return 0 if self.per_view and len(self.shape) > 1 else None

    @property
    def size(self) -> int:
        if self.choices:
            return sum(count for _, count in self.choices)
        return int(np.prod(self.shape[-1:] if self.per_view else self.shape))

    def allows(self, values: np.ndarray) -> bool:
        """Whether each discrete number, of one step or of several, is one of its choices."""
        if not self.choices:
            return True
        (first, count), flat = np.transpose(self.choices), values.reshape(-1, len(self.choices))
        return bool(((first <= flat) & (flat < first + count)).all())

    def read(self, values: np.ndarray, views: int) -> np.ndarray:
        """float32 [steps, views, size], from [steps, *shape]."""
        if self.per_view:
            return values.astype(np.float32).reshape(len(values), views, self.size)
        flat = values.reshape(len(values), int(np.prod(self.shape)))
        if self.choices:
            columns = zip(flat.T, self.choices, strict=True)
            flat = np.hstack([x[:, None] == first + np.arange(n) for x, (first, n) in columns])
        flat = flat.astype(np.float32)
        large = flat[:, self.large]
        flat[:, self.large] = np.sign(large) * np.log1p(np.abs(large))
        return np.repeat(flat[:, None], views, 1)


@dataclasses.dataclass(frozen=True)
class Layout:
    """What was understood of an observation space. It is plain data.

    Attributes:
        images: They are brought to one size, and joined along their channels.
        vectors: They are joined into the context.
        pose: True joint positions, which probes read and the agent does not.
        left_out: (name, reason) for each other part.
        resize: The height and width of the frames. None takes those of the largest image.
        stacked: Whether a wrapper stacks the observations. Its stack of vectors is read whole.
    """

    images: tuple[Image, ...]
    vectors: tuple[Vector, ...] = ()
    pose: Part | None = None
    left_out: tuple[tuple[str, str], ...] = ()
    resize: int | None = None
    stacked: bool = False

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`, after its tuples have become lists."""
        images = tuple(Image(**with_tuples(x)) for x in fields["images"])
        vectors = tuple(Vector(**with_tuples(x)) for x in fields["vectors"])
        pose = Part(**with_tuples(fields["pose"])) if fields["pose"] else None
        return cls(**with_tuples(fields) | {"images": images, "vectors": vectors, "pose": pose})

    @functools.cached_property
    def views(self) -> int:
        return max((image.size("V") for image in self.images), default=1)

    @property
    def stack(self) -> int:
        """How many frames the environment stacks itself."""
        return max((image.size("T") for image in self.images), default=1)

    @functools.cached_property
    def frame_shape(self) -> tuple[int, ...]:
        if not self.images:
            return NO_IMAGE
        largest = max(((x.size("H"), x.size("W")) for x in self.images), key=np.prod)
        channels = sum(image.size("N") * image.size("C") for image in self.images)
        return (*((self.resize,) * 2 if self.resize else largest), channels)

    @property
    def context_size(self) -> int:
        return sum(vector.size for vector in self.vectors)

    @functools.cached_property
    def parts(self) -> list[Part]:
        return [*self.images, *self.vectors, *filter(None, [self.pose])]

    def read(self, observation: Any) -> Row:
        """The first view's `pixels` [height, width, channels] and `context` [size].

        The observation may have another number of views, and need not have its pose.
        """
        values: dict[Part, np.ndarray] = {}
        for part in (*self.images, *self.vectors):
            array, axis = part.find(observation), part.view_axis
            if axis is not None and array.ndim == len(part.shape):
                array = np.take(array, [0] * part.shape[axis], axis)
            elif axis is not None:
                array = np.stack([array] * part.shape[axis], axis)
            values[part] = part.shaped(array)[None]
        rows = dataclasses.replace(self, pose=None).read_steps(values)
        return {name: steps[0, 0] for name, steps in rows.items()}

    def read_steps(self, values: dict[Part, np.ndarray]) -> Row:
        """Reads each part's values [steps, *shape].

        Returns `pixels` [steps, views, height, width, channels], `context` [steps, views, size],
        and any `pose`.
        """
        lead = (len(next(iter(values.values()))), self.views)
        pixels = [self._fit(image.read(values[image]), lead) for image in self.images]
        context = [vector.read(values[vector], self.views) for vector in self.vectors]
        rows = {
            "pixels": np.concatenate(pixels or [np.zeros((*lead, *NO_IMAGE), np.uint8)], -1),
            "context": np.concatenate(context or [np.zeros((*lead, 0), np.float32)], -1),
        }
        return rows | ({"pose": values[self.pose].copy()} if self.pose else {})

    def describe(self, spec: Spec) -> str:
        """What the agent reads and what it does not, in words."""
        read = [_image_text(image) for image in self.images]
        read += [
            f"`{x.name}` as {x.size} number{'s' * (x.size > 1)}" for x in self.vectors if x.size
        ]
        text = f"The agent reads {'; '.join(read)}."
        if self.images:
            size = "×".join(map(str, self.frame_shape))
            count = spec.frame_stack
            text += f" A state has {count} frame{'s' * (count > 1)} of {size}."
        if spec.older_size:
            text += f" A state has the numbers of the last {spec.frame_stack} observations."
        left = [*self.left_out, *([(self.pose.name, "only probes read it")] if self.pose else [])]
        return text + "".join(f" It leaves out `{name}`: {reason}." for name, reason in left)

    def _fit(self, pixels: np.ndarray, lead: tuple[int, int]) -> np.ndarray:
        height, width, _ = self.frame_shape
        if pixels.shape[2:4] != (height, width):
            planes = np.moveaxis(pixels, -1, 2)
            resized = [
                cv2.resize(plane, (width, height), interpolation=cv2.INTER_AREA)
                for plane in planes.reshape(-1, *pixels.shape[2:4])
            ]
            pixels = np.moveaxis(np.reshape(resized, (*planes.shape[:3], height, width)), 2, -1)
        return pixels if pixels.shape[:2] == lead else np.repeat(pixels, lead[1], 1)


def name_of(key: Key) -> str:
    return "/".join(map(str, key)) or "observation"


def with_tuples(value: Any) -> Any:
    """JSON's lists as tuples."""
    if isinstance(value, dict):
        return {name: with_tuples(item) for name, item in value.items()}
    return tuple(map(with_tuples, value)) if isinstance(value, list) else value


def _image_text(image: Image) -> str:
    text = f"`{image.name}` as an image of {image.size('H')}×{image.size('W')}×{image.size('C')}"
    notes = {"T": "in a stack of {}", "V": "in {} views", "N": "from {} cameras"}
    text += "".join(f", {x.format(image.size(a))}" for a, x in notes.items() if image.size(a) > 1)
    if "C" in image.axes and image.axes.index("C") < image.axes.index("H"):
        text += ", channels first"
    if (image.low, image.high, image.dtype) != (0, 255, "uint8"):
        text += f", {image.dtype} from {image.low:g} to {image.high:g}"
    return text
