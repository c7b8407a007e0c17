"""Any environment in Gymnasium's registry, by its id."""

from typing import Annotated, Any

import gin
import gymnasium
import numpy as np
from gymnasium import wrappers

from latentmdp.envs.observations import leaves, stack_size
from latentmdp.envs.slots import SUCCESS_KEYS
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
        action_repeat: How many of its own steps an action is held for. Their rewards are summed.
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
            advice = ""
            if isinstance(error, gymnasium.error.UnregisteredEnv) and ":" not in id:
                advice = f" If a package registers it, name that too, as in 'my_package:{id}'."
            raise UserError(f"Cannot make GymEnv.id {id!r}: {error}{advice}") from None
        space = env.observation_space
        shape = (*space.shape, 1) if space.dtype == np.uint8 and space.shape else ()
        plain = len(shape) in (3, 4) and shape[0] > 4 >= shape[2] and not stack_size(env)
        if image_size and plain:
            env = wrappers.ResizeObservation(env, (image_size, image_size))
        elif image_size:
            if all(len(part.shape or ()) < 2 for _, part in leaves(space)):
                raise UserError(
                    f"GymEnv.image_size is set, but {id} has no image to resize: it observes "
                    f"{space}. To learn from what it renders, set GymEnv.from_render = True."
                )
            self.resize_to = image_size  # Its images are resized as they are read.
        super().__init__(env)
        self.name, self.action_repeat = id, action_repeat
        fps = (env.metadata.get("render_fps") or 30) / action_repeat
        self.metadata = env.metadata | {"render_fps": fps}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        total: Any = 0.0
        flags = []
        for _ in range(self.action_repeat):
            observation, reward, terminated, truncated, info = self.env.step(action)
            flags += [info[key] for key in SUCCESS_KEYS if key in info]
            total += np.asarray(reward, float)
            if terminated or truncated:
                break
        # The rest of its info is dropped: a `score` there need not mean what it does to the loop.
        return (
            observation,
            total[()],
            terminated,
            truncated,
            {"success": any(flags)} if flags else {},
        )
