"""A TF-Agents environment: slide a bright column to the right edge."""

import gin
import numpy as np

import latentmdp.tfagents  # noqa: F401  # It has to come before tf_agents.

# isort: split
from tf_agents.environments import PyEnvironment
from tf_agents.specs import BoundedArraySpec
from tf_agents.trajectories import TimeStep, time_step


@gin.configurable
class Corridor(PyEnvironment):
    def __init__(self, length: int = 5) -> None:
        super().__init__(handle_auto_reset=True)
        self.length = length

    def observation_spec(self) -> BoundedArraySpec:
        return BoundedArraySpec((5, self.length, 1), np.uint8, 0, 255)

    def action_spec(self) -> BoundedArraySpec:
        return BoundedArraySpec((), np.int32, -1, 1)

    def _reset(self) -> TimeStep:
        self.place = self.steps = 0
        return time_step.restart(self._observe())

    def _step(self, action: np.ndarray) -> TimeStep:
        self.place, self.steps = max(self.place + int(action), 0), self.steps + 1
        if self.place == self.length - 1:
            return time_step.termination(self._observe(), 1.0)
        going = self.steps < 3 * self.length
        return (time_step.transition if going else time_step.truncation)(self._observe(), 0.0)

    def _observe(self) -> np.ndarray:
        image = np.zeros((5, self.length, 1), np.uint8)
        image[:, self.place] = 255
        return image
