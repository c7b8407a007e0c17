"""Environments for the tests of datasets."""

import gin
import gymnasium
import numpy as np
from gymnasium import spaces

EPISODES = 4
gymnasium.register("Heavy-v0", gymnasium.spec("Pendulum-v1").entry_point, kwargs={"g": 20})


@gin.configurable
def rescaled(env):
    return gymnasium.wrappers.RescaleAction(env, np.float32(-1), np.float32(1))


@gin.configurable
class Random(gymnasium.Env):
    """Its number settles its spaces and its episodes, which it plays in turn and keeps a log of.

    Successive numbers go through every pair of a kind of observation and a kind of action.
    """

    now = (0, 0)  # The episode and the step of whichever one moved last.

    def __init__(self, number=0):
        rng, self.number, self.log = np.random.default_rng(number), number, []
        images = [
            spaces.Box(0, 255, (8, 9, 3), np.uint8),
            spaces.Box(0, 10, (8, 8, 2), np.uint8),
            spaces.Box(-1, 1, (3, 8, 8)),
            spaces.Box(0, 255, (32, 32), np.int64),
        ]
        image = images[(number // 3 + number) % 4]
        vector = spaces.Box(np.float32([-1, -8, -50]), np.float32([1, 8, 50]))
        both = spaces.Dict(eye=image, speed=vector, gear=spaces.Discrete(3, start=1))
        self.observation_space = [image, vector, both][number % 3]
        self.action_space = [
            spaces.Box(-1, 1, (2,)),
            spaces.Discrete(3),
            spaces.Box(np.float32([0, -4]), np.float32([0.5, 2])),
            [spaces.Discrete(4, start=-1), spaces.MultiDiscrete([2, 3])][number // 4 % 2],
        ][number % 4]
        self.lengths = rng.permutation([1, *rng.integers(3, 9, EPISODES - 1)])
        self.terminates = rng.permutation(EPISODES) % 2 == 0

    def reset(self, *, seed=None, options=None):
        self.episode, self.time = len(self.log) % EPISODES, 0
        self.rng = np.random.default_rng([self.number, self.episode])
        self.observation_space.seed(int(self.rng.integers(2**31)))
        self.log.append([])
        return self.note(0 * self.action_space.sample(), 0.0, False, False), {}

    def step(self, action):
        self.time += 1
        reward, last = self.rng.normal(), self.time == self.lengths[self.episode]
        ended = bool(last and self.terminates[self.episode])
        lost_life = not last and self.rng.random() < 0.2
        observation = self.note(action, reward, ended or lost_life, last)
        return observation, reward, ended, last and not ended, {"terminal": lost_life}

    def note(self, action, reward, terminal, last):
        Random.now, observation = (self.episode, self.time), self.observation_space.sample()
        parts = observation if isinstance(observation, dict) else {"seen": observation}
        flags = {"is_first": not self.time, "is_last": last, "is_terminal": terminal}
        self.log[-1].append(parts | flags | {"action": action, "reward": reward})
        Random.latest = self
        return observation
