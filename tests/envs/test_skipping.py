import gymnasium
import pytest
from gymnasium import wrappers

from latentmdp.envs import skipping
from latentmdp.envs.registered import GymEnv


class Twice(gymnasium.Wrapper):
    action_repeat = 2

    def step(self, action):
        self.env.step(action)
        return self.env.step(action)


def pong(name="ALE/Pong-v5", **options):
    return gymnasium.make(f"ale_py:{name}", **options)


def declared(env):
    env.action_repeat = 4
    return env


@pytest.mark.parametrize(
    ("make", "in_its_spec"),
    [
        (lambda: wrappers.AtariPreprocessing(pong(frameskip=1), frame_skip=3), True),
        (lambda: wrappers.MaxAndSkipObservation(pong(), 2), True),
        (lambda: wrappers.RepeatAction(pong(frameskip=5), 3), True),
        (lambda: pong("Pong-v4"), True),
        (lambda: declared(pong()), True),
        (lambda: Twice(GymEnv("latentmdp/Atari-v0", action_repeat=3)), False),
    ],
)
def test_a_step_has_as_many_frames_as_the_emulator_counts(make, in_its_spec):
    env = make()
    env.reset(seed=0)
    before = env.unwrapped.ale.getEpisodeFrameNumber()
    for _ in range(20):
        env.step(0)
    frames = round((env.unwrapped.ale.getEpisodeFrameNumber() - before) / 20)
    assert skipping.declaring(env).get_wrapper_attr("action_repeat") == frames
    assert not in_its_spec or skipping.of_spec(env.spec) == frames
