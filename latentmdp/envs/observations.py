"""Works out a `Layout` from an observation space, or says which binding would settle it."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import gin
import gymnasium
import numpy as np
from gymnasium import spaces

from latentmdp.envs.layout import AXES, Image, Key, Layout, Part, Vector, name_of
from latentmdp.errors import UserError, suggest
from latentmdp.ranges import Range

NUMERIC = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_SMALL = 10  # A number that is declared to lie within ± this is read as it is.
_SIDE = 8  # A table of floats with fewer rows or columns than this is not taken for an image.
_UNBOUNDED = 1e30  # Some environments declare the largest float in place of infinity.


@gin.configurable
@dataclasses.dataclass(kw_only=True)
class Observations:
    """How observations are read, where their space does not settle it.

    A part of a dict is named by its key, and a deeper one like 'robot/camera'. An observation that
    is one array is named 'observation'.

    Attributes:
        images: The parts that are images. None takes all that look like one.
        vectors: The parts that the agent reads as numbers. None takes all others.
        axes: An image's axes in order, such as 'CHW': Height, Width, Channels, Time in a stack,
            the Number of a camera, and Views of one state. It is one string, or one for each name.
        ranges: For images by name, the values that are black and white, if not those declared.
        image_size: The height and width that images are resized to.
        count_skipped_frames: Whether a run's frames include those that ALE or a wrapper skips
            between two observations. Without it, only the outermost `action_repeat` counts.
        stack_vectors: Whether a state holds the vectors of its last `train.frame_stack`
            observations, as it does their images, or only the newest.
    """

    images: Sequence[str] | None = None
    vectors: Sequence[str] | None = None
    axes: str | dict[str, str] | None = None
    ranges: dict[str, tuple[float, float]] | None = None
    image_size: Annotated[int, Range(1, 2048)] | None = None
    count_skipped_frames: bool = True
    stack_vectors: bool = True


@dataclasses.dataclass(frozen=True)
class Reading:
    """One run's way to read observations.

    Attributes:
        given: Its bindings. None is for a run folder of format 1, which read only `pixels` and
            `context`, and took a fourth axis for views.
    """

    given: Observations | None

    def has_range(self, image: Image) -> bool:
        """Whether its black and white are settled, so that any value beyond them is clipped."""
        return not self.given or image.name in (self.given.ranges or {})

    def of_env(self, env: gymnasium.Env) -> Layout:
        size = env.get_wrapper_attr("resize_to") if env.has_wrapper_attr("resize_to") else None
        return self.of_space(env.observation_space, stack_size(env), size)

    def of_space(self, space: spaces.Space, stack: int = 0, size: int | None = None) -> Layout:
        """`stack` is how many observations a wrapper has stacked, or 0 without such a wrapper."""
        # A dict's own order does not survive every way of storing it.
        parts = dict(sorted(leaves(space), key=lambda leaf: name_of(leaf[0])))
        if self.given is None:
            return _first_format(parts)
        given = self.given
        _check_names(given, [name_of(key) for key in parts])
        images, vectors, left_out = [], [], []
        pose = _pose(parts) if "pose" not in (given.vectors or ()) else None
        for key, part in parts.items():
            name = name_of(key)
            if pose and key == pose.key:
                continue
            if not isinstance(part, NUMERIC):
                if name in (*(given.images or ()), *(given.vectors or ())):
                    raise UserError(f"The observation's `{name}` is {part}, not an array.")
                left_out.append((name, f"it is a {type(part).__name__}, not an array"))
            elif _is_image(name, part, given, stack):
                if given.images is not None and name not in given.images:
                    left_out.append((name, "it is not in Observations.images"))
                    continue
                try:
                    images.append(_image(key, part, given, stack))
                except UserError as error:
                    # Whatever lay beside `pixels` has always been allowed.
                    if name == "pixels" or ("pixels",) not in parts or _asks_for(given, name):
                        raise
                    left_out.append((name, str(error).rstrip(".")))
            elif given.vectors is None or name in given.vectors:
                vectors.append((key, part))
            else:
                left_out.append((name, "it is not in Observations.vectors"))
        if len({image.size("V") for image in images} - {1}) > 1:
            raise UserError("The observation's images have different numbers of views.")
        views = max((image.size("V") for image in images), default=1)
        # The agent's own last actions may end `context`, so it goes last.
        vectors.sort(key=lambda vector: vector[0] == ("context",))
        layout = Layout(
            tuple(images),
            tuple(_vector(key, part, views, stack) for key, part in vectors),
            pose,
            tuple(left_out),
            given.image_size or size,
            bool(stack),
        )
        if not (images or layout.context_size):
            raise UserError(
                f"There is no image and no vector to read in observations of {space}. To learn "
                "from what a registered environment renders, set GymEnv.from_render = True."
            )
        return layout


def leaves(space: spaces.Space, key: Key = ()) -> Iterator[tuple[Key, spaces.Space]]:
    """Each space that is not a dict or a tuple of others, with the way to it."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        inner = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        for step, part in inner:
            yield from leaves(part, (*key, step))
    else:
        yield key, space


def stack_size(env: gymnasium.Env) -> int:
    """That of Gymnasium's frame stack, if the environment has one, and otherwise 0."""
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.FrameStackObservation):
            return env.stack_size
        env = env.env
    return 0


def _check_names(given: Observations, names: list[str]) -> None:
    for setting in ("images", "vectors", "axes", "ranges"):
        value = getattr(given, setting)
        for name in () if isinstance(value, str) else value or ():
            if name not in names:
                raise UserError(
                    f"Observations.{setting} names {name!r}, which the observation does not have. "
                    + suggest(name, names)
                )
    if both := set(given.images or ()) & set(given.vectors or ()):
        raise UserError(f"{min(both)!r} is in both Observations.images and Observations.vectors.")


def _part(key: Key, space: Any) -> tuple[Key, tuple[int, ...], str]:
    return key, tuple(map(int, space.shape)), str(space.dtype)


def _pose(parts: dict[Key, spaces.Space]) -> Part | None:
    """Beside `pixels` and `context`, as in `ControlEnv`, `pose` is the truth that is probed for."""
    pose = parts.get(("pose",))
    if isinstance(pose, spaces.Box) and {("pixels",), ("context",)} <= parts.keys():
        return Part(*_part(("pose",), pose)) if pose.low.dtype.kind == "f" else None
    return None


def _own_shape(space: Any, stack: int) -> tuple[int, ...]:
    """Its shape without the axis of a wrapper's stack."""
    return space.shape[1:] if stack and space.shape[:1] == (stack,) else space.shape


def _asks_for(given: Observations, name: str) -> bool:
    """Whether a binding names this part as an image."""
    by_name = given.axes if isinstance(given.axes, dict) else {}
    return name in (*(given.images or ()), *by_name, *(given.ranges or ()))


def _is_image(name: str, space: Any, given: Observations, stack: int) -> bool:
    if name in (given.vectors or ()):
        return False
    if _asks_for(given, name):
        return True
    shape = _own_shape(space, stack)
    if name == "context" or not isinstance(space, spaces.Box | spaces.MultiBinary):
        return False
    return len(shape) > 2 or (len(shape) == 2 and (space.dtype == np.uint8 or min(shape) >= _SIDE))


def _image(key: Key, space: Any, given: Observations, stack: int) -> Image:
    name = name_of(key)
    axes = given.axes.get(name) if isinstance(given.axes, dict) else given.axes
    axes = axes.strip().upper() if axes else _guess_axes(name, space, stack)
    if not (len(set(axes)) == len(axes) == len(space.shape) and {*"HW"} <= set(axes) <= set(AXES)):
        raise UserError(
            f"Observations.axes gives {axes!r} for `{name}` of shape {space.shape}. It needs a "
            f"letter for each axis, none twice: H and W, and any of {', '.join('CTNV')}."
        )
    declared = (space.low.min(), space.high.max()) if isinstance(space, spaces.Box) else (0, 1)
    if space.dtype.kind in "iu" and declared[1] >= 2**31 - 1:  # That is only its type's limit.
        declared = (0, 255)
    low, high = map(float, (given.ranges or {}).get(name, declared))
    if not -_UNBOUNDED < low < high < _UNBOUNDED:
        raise UserError(
            f"`{name}` of shape {space.shape} looks like an image, but its range is {low:g} to "
            f"{high:g}. Give its black and white, as in Observations.ranges = {{{name!r}: (0, 1)}},"
            f" or read it as numbers with Observations.vectors = [{name!r}]."
        )
    return Image(*_part(key, space), axes, low, high)


def _guess_axes(name: str, space: Any, stack: int) -> str:
    shape = _own_shape(space, stack)
    before = "T" * (len(space.shape) - len(shape))
    if len(shape) == 4 and name == "pixels":
        before, shape = before + "V", shape[1:]
    if len(shape) == 2:
        return before + "HW"
    if len(shape) < 2:
        raise UserError(f"`{name}` of shape {space.shape} cannot be an image.")
    orders = _orders(*shape[-3:])
    if len(shape) == 3 and len(orders) == 1:
        return before + orders[0]
    if len(shape) == 3:
        choices = f"{before + 'HWC'!r} if its channels are last, or {before + 'CHW'!r} if first"
    else:
        choices = (
            f"{'T' + orders[0]!r} for a stack in time, {'N' + orders[0]!r} for several cameras, "
            f"or {'V' + orders[0]!r} for views of one state"
        )
    raise UserError(
        f"The layout of `{name}`, of shape {space.shape}, is ambiguous. Set Observations.axes to "
        f"{choices}."
    )


def _orders(first: int, middle: int, last: int) -> list[str]:
    """The orders in which three axes could be an image's. Colours take four channels at most."""
    if last <= 4:
        sure = first > 4 or first == middle > last
        return ["HWC"] if sure else ["HWC", "CHW"]
    if first <= 4:
        return ["CHW"] if middle > 4 else ["HWC", "CHW"]
    if first < middle == last:
        return ["CHW"]
    # Grid worlds have many channels, but not dozens of them and more than they have rows.
    return ["HWC", "CHW"] if min(middle, last) >= max(first + 1, 32) else ["HWC"]


def _vector(key: Key, space: Any, views: int, stack: int) -> Vector:
    part = _part(key, space)
    if key == ("context",) and isinstance(space, spaces.Box) and not (stack and views == 1):
        if (_own_shape(space, stack)[:-1] or (1,)) != (views,) or stack:
            raise UserError(
                f"`context` must have a vector for each of the {views} views, and no stack, but "
                f"its shape is {space.shape}."
            )
        return Vector(*part, per_view=True)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
        pairs = zip(np.ravel(space.start).tolist(), np.ravel(counts).tolist(), strict=True)
        return Vector(*part, choices=tuple(pairs))
    if isinstance(space, spaces.MultiBinary):
        return Vector(*part)
    large = (space.low < -_SMALL) | (space.high > _SMALL)
    return Vector(*part, large=tuple(np.flatnonzero(large).tolist()))


def _first_format(parts: dict[Key, Any]) -> Layout:
    key = ("pixels",) if ("pixels",) in parts else ()
    if key not in parts or len(parts[key].shape or ()) not in (2, 3, 4):
        raise UserError("The run was trained on `pixels`, which its environment no longer has.")
    axes = {2: "HW", 3: "HWC", 4: "VHWC"}[len(parts[key].shape)]
    contexts = [Vector(*_part(x, parts[x]), per_view=True) for x in parts if x == ("context",)]
    layout = Layout((Image(*_part(key, parts[key]), axes, 0, 255),), tuple(contexts), _pose(parts))
    others = parts.keys() - {part.key for part in layout.parts}
    left_out = sorted((name_of(x), "the run began under version 0.2, which did") for x in others)
    return dataclasses.replace(layout, left_out=tuple(left_out))
