"""A state holds the vectors of its last observations, in replay, in play and from Python."""

import gin
import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_array_equal

import latentmdp
from latentmdp.runs.experiment import Experiment
from latentmdp.spec import Needs
from tests import helpers, toys

RUN = [*toys.TINY, f"import {__name__}", "train.env = @Clock", "train.frame_stack = 3"]


@gin.configurable
class Clock(toys.Countdown):
    """`time` counts from 1, and `context` is its negative."""

    observation_space = spaces.Dict(time=spaces.Box(0, 9, (1,)), context=spaces.Box(-9, 0, (1, 1)))

    def look(self):
        return {"time": np.float32([1 + self.time]), "context": np.float32([[-1 - self.time]])}


@gin.configurable
def stacked_clock():
    alone = gymnasium.wrappers.FilterObservation(Clock(), ["time"])
    return gymnasium.wrappers.FrameStackObservation(alone, 2)


def expected(time):
    return [max(time - 2, 1), max(time - 1, 1), time, -time]


def test_replay_and_play_give_the_same_states():
    with Experiment.read([], [*RUN, "train.warmup_frames = 0"]) as experiment:
        source = helpers.opened(experiment)
        for time in [*range(1, 8)] * 3:
            acting = source.acting()
            assert_array_equal(acting.step.context, [expected(time)])
            source.start_tick()
            source.finish_tick()
        window = source.sample(np.random.default_rng(0), 64, Needs(steps=2))
    for contexts, length in zip(window.context[:, :, 0], window.length, strict=True):
        times = contexts[0, 2] + np.arange(length + 1)
        assert_array_equal(contexts[: length + 1], [expected(time) for time in times])
    assert set(window.context[:, 0, 0, 2]) == {*range(1, 7)}


def test_a_loaded_run_stacks_them_too(tmp_path):
    run, env = latentmdp.fit([], [*RUN, "train.num_frames = 8"], tmp_path), Clock()
    state = run.observe(env.reset()[0])
    for time in range(1, 6):
        assert_array_equal(state.context, expected(time))
        state = run.observe(env.step(0)[0], state)
    assert run.act(state) in (0, 1)


@pytest.mark.parametrize(
    "binding", ["train.env = @stacked_clock", "Observations.stack_vectors = False"]
)
def test_a_wrappers_stack_is_not_stacked_again_and_stacking_can_be_off(binding):
    with Experiment.read([], [*RUN, binding]) as experiment:
        assert experiment.agent.spec.context_size == 2
