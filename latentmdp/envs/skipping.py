"""How many of the simulator's frames one step takes, whoever does the skipping."""

import math
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

# Wrappers that skip, and the attribute that says how far. Their arguments have no underscore.
_WRAPPERS = {
    "AtariPreprocessing": "frame_skip",
    "MaxAndSkipObservation": "_skip",
    "MaxAndSkipEnv": "_skip",  # Stable-Baselines3's.
    "RepeatAction": "num_repeats",
}


def frames_per_step(env: gymnasium.Env) -> int:
    """MuJoCo's `frame_skip` is not counted: like dm_control's substeps, those make one frame."""
    declared = int(getattr(env, "action_repeat", 0))
    if not isinstance(env, gymnasium.Wrapper):
        return declared or _of_ale(getattr(env, "_frameskip", 1))
    if declared and type(env).step.__module__.startswith("gymnasium."):
        return declared  # No code of this wrapper reads it, so it speaks for all that is within.
    known = [_WRAPPERS[x.__name__] for x in type(env).__mro__ if x.__name__ in _WRAPPERS]
    own = getattr(env, known[0], 1) if known else 1
    return int(declared or own) * frames_per_step(env.env)


def of_spec(spec: EnvSpec) -> int:
    """The same for a stored description of an environment, which is not made."""
    skips = [
        (wrapper.kwargs or {}).get(_WRAPPERS.get(wrapper.name, "action_repeat").lstrip("_"), 1)
        for wrapper in spec.additional_wrappers
    ]
    own = spec.kwargs.get("action_repeat") or _of_ale(spec.kwargs.get("frameskip", 1))
    return own * math.prod(skips)


def declaring(env: gymnasium.Env) -> gymnasium.Env:
    """`env`, with an `action_repeat` that counts all the frames of a step."""
    declared = env.get_wrapper_attr("action_repeat") if env.has_wrapper_attr("action_repeat") else 1
    if (frames := frames_per_step(env)) != declared:
        env = gymnasium.Wrapper(env)
        env.action_repeat = frames  # type: ignore[attr-defined]
    return env


def _of_ale(skip: Any) -> int:
    """A pair means a random skip, from the first up to but not including the second."""
    return round((sum(skip) - 1) / 2) if isinstance(skip, tuple | list) else int(skip)
