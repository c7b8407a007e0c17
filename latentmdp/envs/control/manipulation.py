"""dm_control's manipulation tasks, with one model for all of their episodes."""

from typing import Any

from dm_control import composer, manipulation
from dm_control.manipulation.shared import registry

NAMES = [x.removesuffix("_features") for x in manipulation.get_environments_by_tag("features")]
_SECONDS = 10.0  # The time limit that `manipulation.load` sets.


class Environment(composer.Environment):
    """dm_control compiles the model anew at each reset, which is slow and ends its renderer."""

    def __init__(self, task: str, seed: int) -> None:
        made = registry.get_constructor(f"{task}_features")()
        super().__init__(made, _SECONDS, seed, recompile_mjcf_every_episode=False)
        self._places = self.physics.model.body_pos.copy(), self.physics.model.body_quat.copy()
        self.reset()  # The first one settles the model.

    def reset(self) -> Any:
        # A reset moves fixed bricks from where it finds them, so they first go back.
        self.physics.model.body_pos[:], self.physics.model.body_quat[:] = self._places
        return super().reset()
