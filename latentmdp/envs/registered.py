"""Any environment in Gymnasium's registry, by its id."""

from typing import Annotated, Any

import gin
import gymnasium
from gymnasium import wrappers

from latentmdp.envs import slots
from latentmdp.errors import UserError
from latentmdp.ranges import Range, Size


@gin.configurable
class GymEnv(gymnasium.Wrapper):
    """`gymnasium.make`, with the steps that learning from pixels usually needs.

    Args:
        id: Such as 'CarRacing-v3', or 'my_package:MyEnv-v0' to import a package first.
        options: Keyword arguments for `gymnasium.make`, such as `max_episode_steps`.
        from_render: Observes what the environment renders, instead of its own observation.
        image_size: Height and width to resize to. None keeps them.
        action_repeat: Frames per step. Their rewards are summed.
    """

    def __init__(
        self,
        id: str,
        options: dict[str, Any] | None = None,
        from_render: bool = False,
        image_size: Annotated[int, Range(8)] | None = None,
        action_repeat: Size = 1,
    ) -> None:
        options = ({"render_mode": "rgb_array"} if from_render else {}) | (options or {})
        try:
            env = gymnasium.make(id, **options)
            if from_render:
                env = wrappers.AddRenderObservation(env)
        except (gymnasium.error.Error, ImportError, TypeError) as error:
            raise UserError(f"Cannot make GymEnv.id {id!r}: {error}") from None
        if image_size:
            slots.describe(env, 1)
            if isinstance(env.observation_space, gymnasium.spaces.Dict):
                raise UserError("GymEnv.image_size cannot resize an observation that is a dict.")
            env = wrappers.ResizeObservation(env, (image_size, image_size))
        super().__init__(env)
        self.name, self.action_repeat = id, action_repeat
        self.metadata = {"render_fps": (env.metadata.get("render_fps") or 30) / action_repeat}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        total = 0.0
        for _ in range(self.action_repeat):
            observation, reward, terminated, truncated, _ = self.env.step(action)
            total += float(reward)
            if terminated or truncated:
                break
        # Its info is dropped: a `score` there need not mean what it does to the loop.
        return observation, total, terminated, truncated, {}
