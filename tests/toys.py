"""Small environments, each with one habit that users' environments have."""

import time
from typing import ClassVar

import gin
import gymnasium
import numpy as np
from gymnasium import spaces

gin.constant("LUCKY_NUMBER", 7)
TINY = [
    "import tests.toys",
    "train.agent = @C51",
    "train.num_frames = 60",
    "train.warmup_frames = 40",
    "train.batch_size = 8",
    "train.replay_capacity = 1000",
    "train.frame_stack = 2",
    "train.log_every = 20",
    "train.eval_episodes = 1",
    "train.num_workers = 0",
    "C51.encoder = @Encoder",
    "C51.hidden = (16,)",
    "C51.learning_rate = 1e-2",
    "Encoder.convolutions = [(4, 3, 2)]",
    "Encoder.latent_size = 8",
]


def picture(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


@gin.configurable
class Countdown(gymnasium.Env):
    """It lasts six steps, and pays its action. A frame is ten times as bright as its step."""

    observation_space, action_space = picture(8, 8, 3), spaces.Discrete(2)

    def __init__(self, pay=1.0):
        self.pay = pay

    def look(self):
        return np.full((8, 8, 3), 10 * self.time, np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.look(), {}

    def step(self, action):
        self.time += 1
        return self.look(), self.pay * float(np.sum(action)), self.time == 6, False, {}


@gin.configurable
class Signpost(Countdown):
    """Only `sign` says which action pays."""

    observation_space = spaces.Dict(pixels=picture(8, 8, 3), sign=spaces.Box(-1, 1, (1,)))

    def look(self):
        self.sign = self.np_random.choice([-1, 1])
        return {"pixels": super().look(), "sign": np.float32([self.sign])}

    def step(self, action):
        right = action == (self.sign > 0)
        observation, _, *rest = super().step(action)
        return observation, float(right), *rest


@gin.configurable
def stacked():
    frames = gymnasium.wrappers.FilterObservation(Signpost(), ["pixels"])
    return gymnasium.wrappers.FrameStackObservation(frames, 4)


@gin.configurable
class Levers(Countdown):
    action_space = spaces.MultiDiscrete([2, 3], start=[0, -1])


@gin.configurable
class Fractions(Countdown):
    def look(self):
        return super().look() / 255


@gin.configurable
class FourValues(Countdown):
    def step(self, action):
        return *super().step(action)[:3], {}


@gin.configurable
class Spoiled(Countdown):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, np.nan if self.time == 5 else reward, *rest


@gin.configurable
class Endless(Countdown):
    def step(self, action):
        return self.look(), -1.0, False, False, {}


@gin.configurable
class Lottery(Countdown):
    """It pays 1 for each step, and its seed decides how many there are. It notes that number."""

    lengths: ClassVar = []

    def reset(self, *, seed=None, options=None):
        start = super().reset(seed=seed)
        self.length = int(self.np_random.integers(2, 20))
        return start

    def step(self, action):
        self.time += 1
        self.lengths += [self.length] * (self.time == self.length)
        return self.look(), 1.0, self.time == self.length, False, {}


@gin.configurable
class Stuck(Countdown):
    def step(self, action):
        time.sleep(600 * (self.time == 3))
        return super().step(action)
