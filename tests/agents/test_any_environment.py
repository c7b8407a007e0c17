"""The world-model agent at its defaults, on environments that it was not made for."""

import gin
import gymnasium
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

import latentmdp
from latentmdp import evaluate
from latentmdp.objectives import Loss, Objective
from latentmdp.runs.experiment import Experiment
from tests import helpers

CONFIG = "gin_configs/world_model.gin"
SMALL = [
    f"import {__name__}",
    "train.num_workers = 0",
    "train.threads = 1",
    "train.replay_capacity = 2000",
    "FrameEncoder.hidden = (32,)",
    "FrameEncoder.latent_size = 16",
    "ResidualTransition.hidden = (32,)",
    "WorldModelAgent.hidden = (32,)",
]


@gin.configurable
class Ledge(gymnasium.Env):
    """The actions 5, 6 and 7 pay -3, 1 and 2, but the last ends the episode. 6 is worth ten."""

    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Discrete(3, start=5)
    max_episode_steps = 10

    def __init__(self, unit=1.0):
        self.unit = unit

    def look(self):
        return np.float32([np.sin(self.phase), np.cos(self.phase)])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.phase = 0, self.np_random.uniform(0, 7)
        return self.look(), {}

    def step(self, action):
        self.time, self.phase = self.time + 1, self.phase + 0.3
        return self.look(), self.unit * (-3, 1, 2)[action - 5], action == 7, self.time == 10, {}


@gin.configurable
class ShortLatent(Objective):
    def losses(self, batch):
        return {"short": Loss(tf.square(batch.latent()))}


def build(*bindings):
    experiment = Experiment.read([CONFIG], [*SMALL, *bindings])
    experiment.build()
    experiment.close()
    return helpers.Built(experiment.compiled)


def registered(name, **options):
    return ["train.env = @GymEnv", f"GymEnv.id = {name!r}", f"GymEnv.options = {options}"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    bindings = ["train.env = @Ledge", "train.num_frames = 1000", "train.warmup_frames = 200"]
    bindings += ["Ledge.unit = 1000"]
    return latentmdp.fit(CONFIG, SMALL + bindings, tmp_path_factory.mktemp("run"))


def test_it_neither_plans_nor_steps_off_a_ledge_with_discrete_actions(run):
    assert run.metrics[-1]["eval/return"] == 10_000
    assert run.evaluate("WorldModelAgent.plans_in_evaluation = False")["eval/return"] == 10_000


def test_discrete_plans_are_the_environments_own_actions(run, tmp_path):
    state = run.observe(np.float32([0, 1]))
    assert run.plan(state)[0] == run.act(state) == 6
    rewards = [run.roll_out(run.encode(state), [action]).rewards[0] for action in (5, 6, 7)]
    np.testing.assert_allclose(rewards, [-3000, 1000, 2000], atol=300)
    assert 4000 < run.value(state) < 21_000  # Forever at γ = 0.95 is worth 20,000.
    assert evaluate.main([f"--root_dir={run.root_dir}", f"--output_dir={tmp_path}"]) == 0


@pytest.mark.usefixtures("untraced")
@pytest.mark.parametrize("env", [["train.env = @Ledge"], registered("Pendulum-v1")])
def test_the_rewards_scale_changes_no_loss_and_no_action(env):
    found = []
    for scale in (0.01, 100):
        agent = build(*env)
        window = helpers.random_window(agent)
        window = window._replace(reward=scale * window.reward)
        scalars = [agent.update(window, count, 0) for count in range(2)][-1]
        state = window.pixels[:, :3, 0], window.context[:, 0, 0]
        found.append({name: x for name, x in scalars.items() if name.startswith("loss/")})
        found[-1]["actions"] = agent.choose(*state, np.random.default_rng(0))
    for name, value in found[0].items():
        np.testing.assert_allclose(value, found[1][name], rtol=1e-3, atol=1e-3, err_msg=name)


@pytest.mark.usefixtures("untraced")
def test_the_first_of_some_rare_rewards_is_not_huge():
    agent = build("train.env = @Ledge")
    window = helpers.random_window(agent)
    window.reward[:] = 0
    agent.update(window, 0, 0)
    agent.model.reward_model.running.batches.assign(1000)
    window.reward[1, -1] = 50
    agent.update(window, 1, 0)
    assert float(agent.model.reward_model.running.value) == pytest.approx(5)


@pytest.mark.parametrize(
    ("env", "discount"),
    [
        (registered("CartPole-v1"), 0.99),
        (registered("CartPole-v1", max_episode_steps=250), 0.98),
        (registered("CartPole-v1", max_episode_steps=5000), 0.995),
        (registered("minigrid:MiniGrid-Empty-5x5-v0"), 0.95),
        (["train.env = @ControlEnv", "ControlEnv.action_repeat = 5"], 0.975),
        (["import tests.toys", "train.env = @Countdown"], 0.99),
    ],
)
def test_the_discount_follows_the_time_limit(env, discount):
    with Experiment.read([CONFIG], [*SMALL, *env]) as experiment:
        assert experiment.agent.discount == pytest.approx(discount)


@pytest.mark.parametrize(
    ("binding", "expected"),
    [
        ("objectives = [@ShortLatent()]", ["DeepMDP", "FrameCodes", "ShortLatent"]),
        ("objectives = [@DeepMDP(), @FrameCodes()]", ["DeepMDP", "FrameCodes"]),
        ("objectives = [@DBC()]", ["FrameCodes", "DBC"]),
        ("code_losses = False", ["DeepMDP"]),
    ],
)
def test_the_models_own_losses_stay_beside_a_users(binding, expected):
    bindings = [*SMALL, "train.env = @Ledge", f"WorldModelAgent.{binding}"]
    with Experiment.read([CONFIG], bindings) as experiment:
        assert [type(x).__name__ for x in experiment.agent.objectives] == expected


def test_a_faint_grid_of_any_size_is_read_and_not_shifted():
    agent = build(*registered("minigrid:MiniGrid-Empty-5x5-v0"))
    window = helpers.random_window(agent)
    assert agent.augmentation.shift == 0
    # MiniGrid's codes run to 10 of 255. Without standardising, all frames would get one code.
    frames = window.pixels[:, :, 0] // 25
    codes = agent.model.encoder.reader(frames.reshape(-1, 7, 7, 3), training=True)
    assert np.std(codes, 0).mean() > 0.5 * np.abs(np.mean(codes, 0)).mean()
