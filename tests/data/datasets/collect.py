"""Wrote `counting-v0` with Minari's own collector, which needs JAX: python collect.py

Frame t of episode e has the brightness 100·e + 10·t, and action t is (e + t) mod 3, plus 1.
"""

import os
from pathlib import Path

import gymnasium
import minari
import numpy as np
from gymnasium import spaces


class Counting(gymnasium.Env):
    observation_space = spaces.Dict(
        camera=spaces.Box(0, 255, (32, 32), np.uint8), time=spaces.Box(0, 9, (1,))
    )
    action_space = spaces.Discrete(3, start=1)
    episode = -1

    def look(self):
        frame = np.full((32, 32), 100 * self.episode + 10 * self.time, np.uint8)
        return {"camera": frame, "time": np.float32([self.time])}

    def reset(self, *, seed=None, options=None):
        self.episode, self.time = self.episode + 1, 0
        return self.look(), {}

    def step(self, action):
        self.time += 1
        over = self.time == 4
        return self.look(), action + self.time / 10, over and not self.episode, over, {}


if __name__ == "__main__":
    os.environ["MINARI_DATASETS_PATH"] = str(Path(__file__).parent)
    env = minari.DataCollector(Counting())
    for episode in range(2):
        env.reset()
        for time in range(4):
            env.step((episode + time) % 3 + 1)
    env.create_dataset("counting-v0")
