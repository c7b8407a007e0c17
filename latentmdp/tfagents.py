"""Adapters to and from TF-Agents, which the extra `[tf-agents]` installs.

Import this module before `tf_agents`, which needs the two choices that are made here.
"""

import contextlib
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

# TF-Agents needs Keras 2 behind `tf.keras`. This project uses Keras 3, as `keras`.
os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")

# TF-Agents imports dm_control, which picks its renderer then. This chooses the headless one first.
import latentmdp.envs.control  # noqa: F401

# isort: split
import gin
import gymnasium
import numpy as np
from gymnasium import spaces
from tf_agents.environments.py_environment import PyEnvironment
from tf_agents.policies.py_policy import PyPolicy
from tf_agents.specs import ArraySpec, BoundedArraySpec
from tf_agents.trajectories import PolicyStep, TimeStep, time_step

from latentmdp.errors import UserError

if TYPE_CHECKING:
    from latentmdp.api.run import Run


@gin.configurable
class TFAgentsEnv(gymnasium.Env):
    """A `PyEnvironment` to train in. A last step with discount 0 is terminal; any other is not.

    Args:
        make: Returns the environment. Resuming is exact only if that has a `seed` method.
    """

    def __init__(self, make: Callable[..., PyEnvironment]) -> None:
        self._env = make()
        if self._env.batched:
            raise UserError("TFAgentsEnv.make is batched. Give one, and set train.num_envs.")
        self.name = type(self._env).__name__
        self._action_spec = self._env.action_spec()
        self.observation_space = _space(self._env.observation_spec())
        self.action_space = _space(self._action_spec)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            with contextlib.suppress(NotImplementedError):
                self._env.seed(seed)
        return self._env.reset().observation, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        spec = self._action_spec
        step = self._env.step(np.asarray(action, spec.dtype).reshape(spec.shape))
        last, terminal = bool(step.is_last()), bool(step.discount == 0)
        reward = float(step.reward)
        return step.observation, reward, last and terminal, last and not terminal, {}

    def close(self) -> None:
        self._env.close()


class AsPyEnvironment(PyEnvironment):
    """A Gymnasium environment, such as `ControlEnv`, `AtariEnv` or `DonutWorld`, for TF-Agents."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(handle_auto_reset=True)
        self._env = env
        self._seed: int | None = None
        self._info: dict[str, Any] = {}

    def observation_spec(self) -> Any:
        return _spec(self._env.observation_space)

    def action_spec(self) -> Any:
        return _spec(self._env.action_space)

    def seed(self, seed: int) -> None:
        """Takes effect at the next reset."""
        self._seed = seed

    def get_info(self) -> dict[str, Any]:
        return self._info

    def close(self) -> None:
        self._env.close()

    def _reset(self) -> TimeStep:
        observation, self._info = self._env.reset(seed=self._seed)
        self._seed = None
        return time_step.restart(observation)

    def _step(self, action: np.ndarray) -> TimeStep:
        observation, reward, terminated, truncated, self._info = self._env.step(action)
        if terminated:
            return time_step.termination(observation, reward)
        return (time_step.truncation if truncated else time_step.transition)(observation, reward)


class Policy(PyPolicy):
    """A trained run's policy, for one unbatched environment. Its state is the run's `State`."""

    def __init__(self, run: "Run", env: PyEnvironment) -> None:
        self._run, spec = run, run.spec
        state = (
            ArraySpec((spec.frame_stack, *spec.frame_shape), np.uint8),
            ArraySpec((spec.context_size,), np.float32),
        )
        super().__init__(env.time_step_spec(), env.action_spec(), policy_state_spec=state)

    def _action(self, step: TimeStep, policy_state: Any, seed: Any = None) -> PolicyStep:
        state = self._run.observe(step.observation, None if step.is_first() else policy_state)
        action = np.asarray(self._run.act(state), self.action_spec.dtype)
        return PolicyStep(action.reshape(self.action_spec.shape), tuple(state))


def _space(spec: Any) -> spaces.Space:
    if isinstance(spec, dict):
        return spaces.Dict({name: _space(part) for name, part in spec.items()})
    if not isinstance(spec, ArraySpec):
        raise UserError(f"A spec must be an array or a dict of arrays, not {spec}.")
    whole, bounded = np.issubdtype(spec.dtype, np.integer), isinstance(spec, BoundedArraySpec)
    if bounded and whole and spec.shape in ((), (1,)):
        low, high = spec.minimum.item(), spec.maximum.item()
        return spaces.Discrete(high - low + 1, start=low)
    if bounded:
        low, high = (np.broadcast_to(x, spec.shape).copy() for x in (spec.minimum, spec.maximum))
    elif whole:
        low, high = np.iinfo(spec.dtype).min, np.iinfo(spec.dtype).max
    else:
        low, high = -np.inf, np.inf
    return spaces.Box(low, high, spec.shape, spec.dtype)


def _spec(space: spaces.Space) -> Any:
    if isinstance(space, spaces.Dict):
        return {name: _spec(part) for name, part in space.items()}
    if isinstance(space, spaces.Discrete):
        return BoundedArraySpec((), np.int64, space.start, space.start + space.n - 1)
    if isinstance(space, spaces.Box):
        return BoundedArraySpec(space.shape, space.dtype, space.low, space.high)
    raise UserError(f"A space must be a Box, a Discrete or a Dict of them, not {space}.")
