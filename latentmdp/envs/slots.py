"""Turns any supported Gymnasium environment into rows of one shape."""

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


def describe(env: gymnasium.Env, frame_stack: int) -> Spec:
    """The environment's shapes, or a `UserError` that says why it cannot be used."""
    space, action = env.observation_space, env.action_space
    has_views = isinstance(space, spaces.Dict)
    pixels = space.get("pixels") if isinstance(space, spaces.Dict) else space
    shape = pixels.shape if isinstance(pixels, spaces.Box) and pixels.dtype == np.uint8 else ()
    if len(shape) != 3 + has_views:
        raise UserError(
            "Observations must be uint8 [height, width, channels], or a dict with such `pixels` "
            f"[views, ...] and optionally a `context` [views, size]. They are {space}."
        )
    context = space.get("context") if isinstance(space, spaces.Dict) else None
    if isinstance(action, spaces.Discrete) and action.start == 0:
        actions = int(action.n)
    elif isinstance(action, spaces.Box) and action == spaces.Box(-1, 1, action.shape[:1]):
        actions = action.shape[0]
    else:
        raise UserError(f"Actions must be Discrete or a float32 vector in [-1, 1], not {action}.")
    return Spec(
        frame_shape=shape[-3:],
        frame_stack=frame_stack,
        views=shape[0] if has_views else 1,
        context_size=context.shape[-1] if isinstance(context, spaces.Box) else 0,
        actions=actions,
        discrete=isinstance(action, spaces.Discrete),
    )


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
        observation, reward, terminated, truncated, info = env.step(command)  # type: ignore[assignment]
    row = dict(observation) if isinstance(observation, dict) else {"pixels": observation[None]}
    row["context"] = np.asarray(row.get("context", np.zeros((len(row["pixels"]), 0))), np.float32)
    return row | {
        "reward": np.array(reward, np.float32),
        "score": np.array(info.get("score", reward), np.float64),
        "terminal": np.array(terminated or info.get("terminal", False)),
        "last": np.array(terminated or truncated),
    }
