"""Version 0.2 took this environment's stack for views, and dropped its `speed`."""

import gin
import gymnasium
import numpy as np
from gymnasium import spaces


class Noise(gymnasium.Env):
    observation_space = spaces.Dict(
        pixels=spaces.Box(0, 255, (6, 6, 1), np.uint8), speed=spaces.Box(0, 1, (2,))
    )
    action_space = spaces.Discrete(2)

    def look(self):
        pixels = self.np_random.integers(256, size=(6, 6, 1), dtype=np.uint8)
        return {"pixels": pixels, "speed": self.np_random.random(2, np.float32)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.look(), {}

    def step(self, action):
        return self.look(), float(action), self.np_random.random() < 0.2, False, {}


@gin.configurable
def stacked_noise():
    return gymnasium.wrappers.FrameStackObservation(Noise(), 3)
