"""Steps one environment, checks what it returns, and turns that into rows of one shape."""

import logging
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

from latentmdp.envs import skipping
from latentmdp.envs.actions import Actions
from latentmdp.envs.interface import Interface
from latentmdp.envs.layout import SLACK, Image, Part, Row, Vector
from latentmdp.envs.observations import Observations, Reading, leaves
from latentmdp.errors import EnvError

EnvFactory = Callable[[], gymnasium.Env]
SUCCESS_KEYS = ("success", "is_success")
_LARGEST = float(np.finfo(np.float32).max)
OLD_GYM = (
    "That is the old Gym interface. In Gymnasium's, reset(seed=, options=) returns (observation, "
    "info) and step returns (observation, reward, terminated, truncated, info). Change the "
    "environment, or wrap it with shimmy.GymV21CompatibilityV0(env=...)."
)

log = logging.getLogger(__name__)


class Reset(NamedTuple):
    """The command to start an episode. Any other command is an action."""

    seed: int
    options: dict[str, Any] | None = None


class Trial:
    """The command to take a reset and a step, so that a fault shows before anything is written."""


Command = Reset | Trial | np.ndarray


def attribute(env: gymnasium.Env, name: str, default: Any) -> Any:
    """An optional attribute of the environment or of one of its wrappers."""
    return env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else default


def title(env: gymnasium.Env) -> str:
    return attribute(env, "name", type(env.unwrapped).__name__)


def time_limit(env: gymnasium.Env) -> int | None:
    """The most steps that an episode has, if the environment says so."""
    # Ours, that of Gymnasium's TimeLimit, and MiniGrid's.
    found = [
        attribute(env, x, None) for x in ("max_episode_steps", "_max_episode_steps", "max_steps")
    ]
    found.append(getattr(env.unwrapped.spec, "kwargs", {}).get("max_num_frames_per_episode"))  # ALE
    return next((x for x in found if isinstance(x, int) and x > 0), None)


def preload(env: gymnasium.Env) -> None:
    """Lets an environment do, once and before any worker starts, what would be slow in each."""
    attribute(env, "preload", lambda: None)()


def describe(env: gymnasium.Env, reading: Reading) -> Interface:
    """Or a `UserError` that says why the environment cannot be used."""
    inner = env.unwrapped
    task = str(getattr(inner, "name", None) or (inner.spec.id if inner.spec else title(env)))
    layout, actions = reading.of_env(env), Actions.of(env.action_space)
    repeat = skipping.frames_per_step(env)
    return Interface(title(env), layout, actions, task, repeat, time_limit(env))


class Slot:
    """An environment under watch. Whatever it does wrong raises an `EnvError` with the step.

    Attributes:
        layout: How its observations are read.
        actions: Its action space.
        observation: Its latest, as it gave it.
    """

    def __init__(self, env: gymnasium.Env, reading: Reading | None = None) -> None:
        self.env, self._reading = env, reading or Reading(Observations())
        self.layout, self.actions = self._reading.of_env(env), Actions.of(env.action_space)
        self._spaces = dict(leaves(env.observation_space))
        self._step, self._warned, self._success = 0, set[Part](), np.nan

    def run(self, command: Command) -> Row:
        """Resets or steps the environment.

        The row's `reward` is for learning and its `score` for reporting. They differ where the
        environment puts a `score` in its info, as Atari does. `terminal` stops the bootstrap and
        `last` ends the episode; an info's `terminal` sets the first without the second.
        `success` says whether any info of the episode has flagged that. It is NaN if none says.
        """
        if isinstance(command, Trial):
            return self._try_out()
        if isinstance(command, Reset):
            self._step, self._success = 0, np.nan
            self.observation, info = self._call(2, "reset", **command._asdict())
            reward, terminated, truncated = 0.0, False, False
        else:
            self._step += 1
            results = self._call(5, "step", self.actions.own(command))
            self.observation, reward, terminated, truncated, info = results
        if not isinstance(info, dict):
            raise self._fault(f"returned a {type(info).__name__} as its info, not a dict")
        values = {part: self._checked(part)[None] for part in self.layout.parts}
        reward = self._number("a reward", reward)
        ended, cut = self._number("terminated", terminated), self._number("truncated", truncated)
        score = self._number("info['score']", info.get("score", reward))
        for key in (x for x in SUCCESS_KEYS if x in info):
            self._success = np.fmax(self._success, self._number(f"info[{key!r}]", info[key]) > 0)
        return self._row(values, reward, score, ended or info.get("terminal", False), ended or cut)

    def blank_row(self) -> Row:
        """A row of the shapes and types that `run` gives. The environment is not called."""
        blank = {part: np.zeros((1, *part.shape), part.dtype) for part in self.layout.parts}
        return self._row(blank, 0.0, 0.0, False, False)

    def _try_out(self) -> Row:
        self.run(Reset(0))
        row = self.run(np.array(0) if self.actions.discrete else np.zeros(self.actions.count, "f"))
        for image in self.layout.images:
            values = image.find(self.observation)
            if image.is_flattened(values) and not self._reading.has_range(image):
                raise self._range_fault(image, values)
        return row

    def _row(
        self, values: dict[Part, np.ndarray], reward: float, score: float, terminal: Any, last: Any
    ) -> Row:
        return {name: steps[0] for name, steps in self.layout.read_steps(values).items()} | {
            "reward": np.array(reward, np.float32),
            "score": np.array(score, np.float64),
            "terminal": np.array(bool(terminal)),
            "last": np.array(bool(last)),
            "success": np.array(self._success, np.float32),
        }

    def _call(self, count: int, method: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        try:
            results = getattr(self.env, method)(*args, **kwargs)
        except (TypeError, ValueError) as error:  # The second sign comes from a wrapper.
            signs = ("reset() got an unexpected keyword argument", "(expected 5, got 4)")
            if not any(sign in str(error) for sign in signs):
                raise
            raise self._fault(f"failed with '{error}'", OLD_GYM) from None
        given = len(results) if isinstance(results, tuple | list) else 1
        if given != count:
            fault = f"returned {given} value{'s' * (given != 1)} from {method}, not {count}"
            raise self._fault(fault, OLD_GYM if given == count - 1 else "")
        return results

    def _number(self, what: str, value: Any) -> float:
        if isinstance(value, float | int) and abs(value) <= _LARGEST:  # This runs at every step.
            return value
        array = np.asarray(value)
        if array.size != 1 or array.dtype.kind not in "biuf":
            raise self._fault(f"returned {what} of {value!r}, which is not one number")
        if not abs(number := array.item()) <= _LARGEST:
            raise self._fault(f"returned {what} of {number}")
        return float(number)

    def _checked(self, part: Part) -> np.ndarray:
        name = f"`{part.name}`"
        try:
            values = part.find(self.observation)
        except (LookupError, TypeError, ValueError):
            raise self._fault(f"returned no array {name}, though its space declares one") from None
        try:
            values = part.shaped(values)
        except ValueError as error:
            raise self._fault(f"returned {error}") from None
        if not part.can_hold(values.dtype):
            raise self._fault(
                f"returned {name} as {values.dtype}, but declares {part.dtype}",
                "Make its observation_space say what it returns.",
            )
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            raise self._fault(f"returned {name} with a value of {values[~np.isfinite(values)][0]}")
        if isinstance(part, Image):
            if not self._reading.has_range(part) and part.is_exceeded(values):
                raise self._range_fault(part, values)
        elif isinstance(part, Vector) and part not in self._warned:
            self._check_vector(part, values)
        return values

    def _range_fault(self, image: Image, values: np.ndarray) -> EnvError:
        return self._fault(
            f"returned `{image.name}` with values from {values.min():g} to {values.max():g}, but "
            f"declares {image.low:g} to {image.high:g}",
            "Mend its observation_space, or set Observations.ranges.",
        )

    def _check_vector(self, vector: Vector, values: np.ndarray) -> None:
        space, flat = self._spaces[vector.key], values.ravel()
        if not vector.allows(values):
            raise self._fault(f"returned `{vector.name}` = {values}, which is not in {space}")
        if isinstance(space, spaces.Box):
            beyond = np.maximum(space.low - values.astype(float), values - space.high.astype(float))
            # Many simulators overshoot their bounds, and the numbers are still of use.
            if (beyond > SLACK * np.abs(values)).any():
                self._warned.add(vector)
                worst = flat[beyond.argmax()]
                fault = f"returned {worst:g} in `{vector.name}`, outside its declared bounds"
                log.warning("Warning: %s", self._fault(fault, "The value is used as it is."))

    def _fault(self, what: str, remedy: str = "") -> EnvError:
        when = f"At step {self._step} of an episode" if self._step else "At a reset"
        return EnvError(f"{when}, the environment {title(self.env)} {what}. {remedy}".strip())
