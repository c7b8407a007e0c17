"""These need the extra [tf-agents]. `make test` runs them in an environment that has it."""

import numpy as np
import pytest

import latentmdp
from latentmdp import tfagents
from latentmdp.envs import slots
from latentmdp.envs.atari import AtariEnv
from latentmdp.envs.control import ControlEnv
from latentmdp.envs.donut import DonutWorld
from latentmdp.runs import launch
from tests.helpers import ROOT, STORED

# isort: split
from tf_agents.drivers.py_driver import PyDriver
from tf_agents.environments.utils import validate_py_environment
from tf_agents.metrics.py_metrics import AverageEpisodeLengthMetric, AverageReturnMetric


def drive(policy, env, observers, episodes):
    driver = PyDriver(env, policy, observers, max_episodes=episodes)
    driver.run(env.reset(), policy.get_initial_state())


@pytest.mark.parametrize("kind", [ControlEnv, AtariEnv, DonutWorld])
def test_our_environments_pass_its_validation(kind):
    env = tfagents.AsPyEnvironment(kind(episode_frames=12))
    validate_py_environment(env, episodes=2)
    steps = [env.reset()]
    while not steps[-1].is_last():
        steps.append(env.step(np.zeros(env.action_spec().shape, env.action_spec().dtype)))
    assert steps[-1].discount == 1  # A time limit is not a terminal state.


def test_a_py_environment_trains_here_and_the_policy_runs_under_its_driver(tmp_path):
    bindings = ["Corridor.length = 4", "train.num_workers = 1", "train.eval_episodes = 0"]
    launch.train([ROOT / "examples/py_environment.gin"], bindings, tmp_path)
    from py_environment import Corridor

    env, metrics = Corridor(4), [AverageReturnMetric(), AverageEpisodeLengthMetric()]
    drive(tfagents.Policy(latentmdp.load(tmp_path), env), env, metrics, episodes=3)
    assert [metric.result() for metric in metrics] == [1, 3]

    ours = tfagents.TFAgentsEnv(lambda: Corridor(2))
    for action, steps, terminal in ((2, 1, True), (0, 6, False)):
        slot = slots.Slot(ours)
        slot.run(slots.Reset(0))
        rows = [slot.run(np.array(action)) for _ in range(steps)]
        assert (rows[-1]["last"], rows[-1]["terminal"]) == (True, terminal)


def test_the_policy_stacks_frames_as_the_run_does():
    run, taken = latentmdp.load(STORED / "sac"), []
    env = tfagents.AsPyEnvironment(run.make_env(episode_frames=8))
    drive(tfagents.Policy(run, env), env, [taken.append], episodes=2)
    state = None
    for step in taken:
        state = run.observe(step.observation, None if step.is_first() else state)
        np.testing.assert_array_equal(step.action, run.act(state))
    assert sum(step.is_first() for step in taken) == 2
