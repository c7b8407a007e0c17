"""Turns any supported Gymnasium environment into rows of one shape.

Agents number discrete actions from 0 and keep continuous ones in [-1, 1]. They are mapped to the
environment's own here.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

from latentmdp.errors import UserError
from latentmdp.spec import Spec

EnvFactory = Callable[[], gymnasium.Env]
Row = dict[str, np.ndarray]


class Reset(NamedTuple):
    """The command to start an episode. Any other command is an action."""

    seed: int
    options: dict[str, Any] | None = None


def attribute(env: gymnasium.Env, name: str, default: Any) -> Any:
    """An optional attribute of the environment or of one of its wrappers."""
    return env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else default


def describe(env: gymnasium.Env, frame_stack: int) -> Spec:
    """The environment's shapes, or a `UserError` that says why it cannot be used."""
    space = env.observation_space
    parts = dict(space) if isinstance(space, spaces.Dict) else {"pixels": space}
    pixels, context = parts.get("pixels"), parts.get("context")
    ranks = (2, 3, 4) if isinstance(space, spaces.Dict) else (2, 3)
    if not (
        isinstance(pixels, spaces.Box) and pixels.dtype == np.uint8 and len(pixels.shape) in ranks
    ):
        raise UserError(
            "Observations must be uint8 [height, width, channels], or a dict with such `pixels` "
            f"and optionally a `context`. They are {space}. To learn from what a registered "
            "environment renders, use @GymEnv with GymEnv.from_render = True."
        )
    views, *frame = _as_views(np.empty(pixels.shape, np.uint8)).shape
    if frame[0] <= 4 < frame[2]:
        raise UserError(
            f"Observations of shape {pixels.shape} look channels-first or already stacked. Give "
            "single frames as [height, width, channels]; train.frame_stack stacks them."
        )
    if context is not None and not (
        isinstance(context, spaces.Box) and (context.shape[:-1] or (1,)) == (views,)
    ):
        raise UserError(f"`context` must be a Box with a vector for each view, not {context}.")
    return Spec(
        frame_shape=tuple(frame),
        frame_stack=frame_stack,
        views=views,
        context_size=0 if context is None else int(np.prod(context.shape[-1:])),
        actions=_count_actions(env.action_space),
        discrete=isinstance(env.action_space, spaces.Discrete),
    )


def action_map(space: spaces.Space) -> tuple[np.ndarray, np.ndarray]:
    """(scale, offset), in the space's shape: its action is offset + scale · the agent's."""
    if isinstance(space, spaces.Discrete):
        return np.array(1), np.array(space.start)
    assert isinstance(space, spaces.Box)
    return (space.high - space.low) / 2, (space.high + space.low) / 2


def observe(observation: Any) -> Row:
    """`pixels` [views, height, width, channels] and `context` [views, size], with other keys."""
    row = dict(observation) if isinstance(observation, dict) else {"pixels": observation}
    row["pixels"] = pixels = _as_views(np.asarray(row["pixels"]))
    row["context"] = np.asarray(row.get("context", ()), np.float32).reshape(len(pixels), -1)
    return row


def run(env: gymnasium.Env, command: Reset | np.ndarray) -> Row:
    """Resets or steps an environment.

    The row's `reward` is for learning and its `score` for reporting. They differ where the
    environment puts a `score` in its info, as Atari does. `terminal` stops the bootstrap and
    `last` ends the episode; an info's `terminal` sets the first without the second.
    """
    if isinstance(command, Reset):
        observation, info = env.reset(seed=command.seed, options=command.options)
        reward, terminated, truncated = 0.0, False, False
    else:
        action = _own_action(env.action_space, command)
        observation, reward, terminated, truncated, info = env.step(action)  # type: ignore[assignment]
    return observe(observation) | {
        "reward": np.array(reward, np.float32),
        "score": np.array(info.get("score", reward), np.float64),
        "terminal": np.array(terminated or info.get("terminal", False)),
        "last": np.array(terminated or truncated),
    }


def _as_views(pixels: np.ndarray) -> np.ndarray:
    pixels = pixels[..., None] if pixels.ndim == 2 else pixels
    return pixels[None] if pixels.ndim == 3 else pixels


def _count_actions(space: spaces.Space) -> int:
    if isinstance(space, spaces.Discrete):
        return int(space.n)
    if isinstance(space, spaces.Box) and space.low.dtype.kind == "f" and space.is_bounded():
        return space.low.size
    raise UserError(
        f"Actions must be Discrete, or a Box of floats with finite bounds, not {space}."
    )


def _own_action(space: spaces.Space, action: np.ndarray) -> Any:
    scale, offset = action_map(space)
    own = offset + scale * np.reshape(action, scale.shape)
    return np.clip(own, space.low, space.high) if isinstance(space, spaces.Box) else int(own)
