"""What a distractor is told, and what it may change."""

import dataclasses
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import numpy as np

T = TypeVar("T")


class Stage(NamedTuple):
    """What stays the same in all of an environment's pictures."""

    domain: str
    size: int  # Of an image's side.
    arm: np.ndarray  # The task's own camera, from the `Shot.pivot`.
    colors: np.ndarray  # [materials, 3]


@dataclasses.dataclass
class Shot:
    """One picture that is about to be drawn. Lengths are the simulator's.

    Attributes:
        position: The camera's.
        axes: Its columns are the camera's right, its up, and the way that it faces away from.
        focus: The point on its axis that is nearest the agent.
        pivot: The agent's centre of mass if the camera follows that, and otherwise the origin.
        colors: [materials, 3], from 0 to 1.
        brightness: Multiplies the red, green and blue of every light.
        light_turn: Radians by which the lights are swung about the vertical through the focus.
        spheres: Each a place in a box about the focus, from 0 to 1 on each axis, and an RGBA.
        backdrop: uint8 [size, size, 3], to show instead of the sky.
        floor_opacity: From 0 to 1.
    """

    position: np.ndarray
    axes: np.ndarray
    focus: np.ndarray
    pivot: np.ndarray
    colors: np.ndarray
    brightness: np.ndarray | float = 1.0
    light_turn: float = 0.0
    spheres: list[tuple[np.ndarray, np.ndarray]] = dataclasses.field(default_factory=list)
    backdrop: np.ndarray | None = None
    floor_opacity: float = 1.0


# Changes a shot, given the simulator's frame. It must give the same result in any order of frames.
Effect = Callable[[Shot, int], None]


class Distractor:
    """A part of `ControlEnv.distractors`."""

    def prepare(self, stage: Stage) -> None:
        """Called once, before any episode. Raise `UserError` here to refuse the environment."""

    def episode(self, stage: Stage, rng: np.random.Generator) -> Effect:
        """Its effect on one view of one episode. All that is random must come from `rng`."""
        raise NotImplementedError


class Walk(Generic[T]):
    """A random walk that can be read at any frame. `advance` maps one state to the next."""

    def __init__(self, first: T, advance: Callable[[T], T]) -> None:
        self._states, self._advance = [first], advance

    def __getitem__(self, frame: int) -> T:
        while len(self._states) <= frame:
            self._states.append(self._advance(self._states[-1]))
        return self._states[frame]


def turn(axis: int, angle: float) -> np.ndarray:
    """The matrix that rotates by `angle` radians about x, y or z, which are 0, 1 and 2."""
    matrix, (i, j) = np.eye(3), ((axis + 1) % 3, (axis + 2) % 3)
    matrix[i, i] = matrix[j, j] = np.cos(angle)
    matrix[j, i], matrix[i, j] = np.sin(angle), -np.sin(angle)
    return matrix
