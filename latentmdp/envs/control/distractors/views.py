"""Distractors that move the camera."""

import dataclasses
import math
from typing import Annotated, NamedTuple

import gin
import numpy as np

from latentmdp.envs.control.distractors.base import Distractor, Effect, Shot, Stage, Walk, turn
from latentmdp.ranges import Range, Weight

HalfTurn = Annotated[float, Range(0, 180)]
_USUAL_ARM = 4.0  # The distance of most tasks' cameras. Speeds are in proportion to a camera's own.


def azimuth(angle: float) -> Effect:
    """Swings the camera by `angle` radians about the vertical line through its focus."""
    swing = turn(2, angle)

    def effect(shot: Shot, frame: int) -> None:
        shot.position = shot.focus + swing @ (shot.position - shot.focus)
        shot.axes = swing @ shot.axes

    return effect


class Pose(NamedTuple):
    """Where a wandering camera is at one frame."""

    place: np.ndarray  # Its distance, its azimuth and its angle from straight up, about the pivot.
    velocity: np.ndarray
    roll: float
    roll_velocity: float


@gin.configurable
@dataclasses.dataclass(kw_only=True)
class Camera(Distractor):
    """The camera starts anywhere within its limits, wanders there, and keeps facing its focus.

    This is the camera of the Distracting Control Suite (Stone et al. 2021). Except on the reacher,
    which is seen from above, it stays over the horizon and in front of the agent.

    Attributes:
        yaw: The most degrees by which it swings to either side.
        pitch: The most degrees by which it swings up or down.
        roll: The most degrees by which it turns about its own axis.
        zoom_in: The largest share of its distance by which it comes nearer.
        zoom_out: The largest share by which it goes further away.
        speed: Its top speed, in metres for each frame, if it began four metres away.
        speed_noise: The standard deviation of each frame's change of its velocity, likewise.
        roll_speed: Its top speed of rolling, in degrees for each frame.
        roll_noise: The standard deviation of each frame's change of that.
    """

    yaw: HalfTurn = 0.0
    pitch: HalfTurn = 0.0
    roll: HalfTurn = 0.0
    zoom_in: Annotated[float, Range(0, 1, open_high=True)] = 0.0
    zoom_out: Weight = 0.0
    speed: Weight = 0.0
    speed_noise: Weight = 0.0
    roll_speed: Weight = 0.0
    roll_noise: Weight = 0.0

    def episode(self, stage: Stage, rng: np.random.Generator) -> Effect:
        poses, start = self.wander(stage, rng), _polar(stage.arm)

        def effect(shot: Shot, frame: int) -> None:
            pose = poses[frame]
            # An azimuth that came before this distractor is kept.
            swung = _polar(shot.position - shot.pivot) - start
            shot.position = shot.pivot + _cartesian(pose.place + swung)
            away = _unit(shot.position - shot.focus)
            level = np.cross([0, 0, 1], away) if _is_upright(stage) else shot.axes[:, 0]
            right = _unit(level - away * (level @ away))
            shot.axes = np.column_stack([right, np.cross(away, right), away]) @ turn(2, pose.roll)

        return effect

    def wander(self, stage: Stage, rng: np.random.Generator) -> Walk[Pose]:
        """One episode's path."""
        start, most_roll = _polar(stage.arm), math.radians(self.roll)
        swing = np.radians([self.yaw, self.pitch])
        low = np.array([start[0] * (1 - self.zoom_in), *(start[1:] - swing)])
        high = np.array([start[0] * (1 + self.zoom_out), *(start[1:] + swing)])
        if _is_upright(stage):
            low[2], high[2] = max(low[2], 1e-3), min(high[2], max(np.pi / 2, start[2]))
            if -np.pi < start[1] < 0:
                low[1], high[1] = max(low[1], -np.pi), min(high[1], 0)
        scale, top_roll = start[0] / _USUAL_ARM, math.radians(self.roll_speed)

        def advance(pose: Pose) -> Pose:
            velocity = pose.velocity + scale * self.speed_noise * rng.normal(size=3)
            velocity *= min(1, scale * self.speed / (math.hypot(*velocity) or 1))
            here = _cartesian(pose.place)
            place = _polar(here + velocity) if self.speed else pose.place.copy()
            place[1] += 2 * np.pi * round((pose.place[1] - place[1]) / (2 * np.pi))
            place = place.clip(low, high)
            rolling = pose.roll_velocity + math.radians(self.roll_noise) * rng.normal()
            roll = _within(pose.roll + _within(rolling, top_roll), most_roll)
            return Pose(place, _cartesian(place) - here, roll, roll - pose.roll)

        velocity = _unit(rng.normal(size=3)) * rng.uniform(0, self.speed)
        roll, rolling = rng.uniform(-1, 1, 2) * (most_roll, top_roll)
        return Walk(Pose(rng.uniform(low, high), velocity, roll, rolling), advance)


@gin.configurable
@dataclasses.dataclass(kw_only=True)
class Tilt(Distractor):
    """The camera stays where it is, and is turned away from the agent for a whole episode.

    These are the geometric shifts of DMC-GB2 (Almuzairee et al. 2024).

    Attributes:
        roll: The most degrees by which it turns about its own axis.
        shift: It looks at a point on the edge of a square that reaches this many degrees each way.
    """

    roll: HalfTurn = 0.0
    shift: Annotated[float, Range(0, 90)] = 0.0

    def episode(self, stage: Stage, rng: np.random.Generator) -> Effect:
        edge = rng.permutation([rng.choice([-1, 1]), rng.uniform(-1, 1)])
        sideways, up = np.radians(self.shift * edge)
        roll = math.radians(rng.uniform(-self.roll, self.roll))
        tilt = turn(1, sideways) @ turn(0, up) @ turn(2, roll)

        def effect(shot: Shot, frame: int) -> None:
            shot.axes = shot.axes @ tilt

        return effect


def _is_upright(stage: Stage) -> bool:
    return stage.domain != "reacher" and _polar(stage.arm)[2] > 0.1


def _polar(point: np.ndarray) -> np.ndarray:
    x, y, z = point
    return np.array([math.hypot(x, y, z), math.atan2(y, x), math.atan2(math.hypot(x, y), z)])


def _cartesian(place: np.ndarray) -> np.ndarray:
    distance, around, down = place
    flat = distance * math.sin(down)
    return np.array([flat * math.cos(around), flat * math.sin(around), distance * math.cos(down)])


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / math.hypot(*vector)


def _within(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)
