import json

import imageio.v3 as imageio
import numpy as np
import pytest
import scipy.special
import tensorflow as tf

import latentmdp
from latentmdp import evaluate
from latentmdp.errors import UserError
from latentmdp.networks.bounded import ResidualTransition
from tests import helpers

NAME, WAVES = "demo", "world_model_walker_small"


@pytest.fixture(scope="module")
def agent():
    return helpers.build(NAME, "WorldModelAgent.pessimism = 0.25")


def make_constant(network, outputs):
    network.last.kernel.assign(0 * network.last.kernel)
    network.last.bias.assign(np.reshape(outputs, network.last.bias.shape))


@pytest.mark.parametrize("name", [NAME, WAVES])
def test_what_each_loss_trains(name):
    agent = helpers.build(name)
    assert helpers.reached(agent, agent.all_losses) == {
        "critic": {"encoder", "transition", "critic"},
        "reward": {"encoder", "transition", "reward"},
        "transition": {"encoder", "transition"},
        "code_contrast": {"encoder", "projection"},
        "code_action": {"encoder", "inverse"},
        "code_prediction": {"encoder", "transition", "decoder"},
    }


def test_the_transition_loss_compares_with_the_other_view(agent):
    batch = helpers.as_batch(agent, helpers.random_window(agent))
    latent, errors = batch.latent(), []
    for step in range(3):
        latent = agent.model.step(latent, batch.window.action[:, step])
        errors.append(np.square(latent - batch.latent(step + 1, view=1)).mean(1))
    expected = np.average(errors, 0, [1, 0.7, 0.49])
    np.testing.assert_allclose(
        np.squeeze(agent.all_losses(batch)["transition"].value), expected, 1e-5
    )


def test_latents_stay_on_the_sphere_however_far_they_are_unrolled(agent):
    latent = helpers.as_batch(agent, helpers.random_window(agent)).latent()
    latents = agent.model.roll_out(latent, 100 * tf.ones([20, len(latent), 6])).latents
    np.testing.assert_allclose(np.square([latent, *latents]).mean(-1), 1, atol=1e-3)


@pytest.mark.parametrize(("shrinks", "expected"), [(False, [1, 1]), (True, [0.5, 1])])
def test_a_prediction_may_lie_inside_the_sphere_but_never_outside(shrinks, expected):
    transition, latent = ResidualTransition((4,), shrinks), tf.constant([[-1.0] * 3, [1.0] * 3])
    transition(latent, latent)
    make_constant(transition.net, [0.5] * 3)
    lengths = np.abs(transition(latent, latent).mean[0, :, 0])
    np.testing.assert_allclose(lengths, expected, atol=1e-4)


@pytest.mark.parametrize("limit", [1, 3])
def test_the_critics_target_lies_between_the_twins_mean_and_minimum(limit):
    settings = "pessimism = 0.25", "starts = 1", f"huber_limit = {limit}"
    agent = helpers.build(NAME, *(f"WorldModelAgent.{x}" for x in settings))
    make_constant(agent.critic, [0.0, 7.0])
    make_constant(agent.target_critic, [10.0, 2.0])
    window = helpers.random_window(agent)
    window.length[0] = 1  # Its first step is terminal, so there is no second.
    target = 0.25 * window.reward[:, :2] + agent.discount * 5 * ~window.terminal[:, None]
    gap = np.abs(np.array([0, 7])[:, None] - target.T.ravel())
    expected = scipy.special.huber(limit, gap) * (np.arange(8) != 4)
    loss = agent.losses(helpers.as_batch(agent, window))["critic"].value
    np.testing.assert_allclose(loss, expected, rtol=1e-5)


def test_with_a_trace_each_row_reads_the_rewards_to_the_end_of_its_stretch():
    agent = helpers.build(NAME, "WorldModelAgent.trace_decay = 1", "WorldModelAgent.starts = 2")
    make_constant(agent.critic, [0.0, 0.0])
    make_constant(agent.target_critic, [10.0, 10.0])
    window = helpers.random_window(agent)
    window.terminal[:] = False
    returns = [np.full(4, 10.0)]
    for reward in window.reward.T[::-1]:
        returns.insert(0, 0.25 * reward + agent.discount * returns[0])
    expected = np.concatenate([np.transpose(returns[i : i + 2]).ravel() for i in range(2)]) - 0.5
    loss = agent.losses(helpers.as_batch(agent, window))["critic"].value
    np.testing.assert_allclose(loss, [expected] * 2, rtol=1e-5)


def test_it_takes_any_encoder():
    changes = "WorldModelAgent.encoder = @Encoder", "Encoder.convolutions = [(4, 4, 4)]"
    agent = helpers.build(NAME, *changes, "WorldModelAgent.starts = 1")
    batch = helpers.as_batch(agent, helpers.random_window(agent))
    np.testing.assert_allclose(batch.all_latents(1)[:, 2], batch.latent(2, view=1), atol=1e-5)
    assert helpers.reached(agent, agent.losses) == {"critic": {"encoder", "transition", "critic"}}


@pytest.mark.parametrize("frames", [1, 3])
def test_it_learns_from_true_states_whatever_the_frame_stack(frames):
    agent = helpers.build(NAME, "ControlEnv.true_state = True", f"train.frame_stack = {frames}")
    assert helpers.reached(agent, agent.all_losses) == {
        "critic": {"encoder", "transition", "critic"},
        "reward": {"encoder", "transition", "reward"},
        "transition": {"encoder", "transition"},
    }


@pytest.mark.parametrize(
    ("bindings", "cause"),
    [
        (["WorldModel.reward = None"], "needs a transition model and a reward model"),
        (
            ["WorldModelAgent.encoder = @Encoder", "WorldModelAgent.objectives = [@FrameCodes()]"],
            "FrameCodes needs @FrameEncoder",
        ),
    ],
)
def test_what_cannot_work_is_refused(bindings, cause):
    with pytest.raises(UserError, match=cause):
        helpers.build(NAME, *bindings)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    bindings = [*helpers.tiny(WAVES), "ControlEnv.episode_frames = 64", "train.num_envs = 1"]
    bindings += ["train.eval_episodes = 1", "ControlEnv.eval_angles = (-20, 20)"]
    bindings += ["train.warmup_frames = 32", "train.num_frames = 64", "MPPI.rounds = 1"]
    return latentmdp.fit(f"gin_configs/{WAVES}.gin", bindings, tmp_path_factory.mktemp("run"))


def test_the_models_errors_are_logged_with_evaluations_alone(run):
    *_, trained, evaluated = helpers.lines(run.root_dir)
    assert "loss/critic" in trained
    assert not [name for name in trained if name.startswith("model/")]
    kinds = "", "no_change_", "reward_"
    assert {f"model/{kind}error_at_{n}" for kind in kinds for n in (1, 5, 15)} <= evaluated.keys()


def test_plans_and_values_from_python_and_from_an_export(run, tmp_path):
    with run.make_env() as env:
        states = [run.observe(env.reset(seed=seed)[0]) for seed in range(2)]
    both = tuple(map(np.stack, zip(*states, strict=True)))
    plan, latent = run.plan(both), run.encode(both)
    assert plan.shape == (3, 2, 6)
    np.testing.assert_allclose(plan[0], run.act(both), atol=1e-6)
    np.testing.assert_array_equal(run.plan(latent), plan)
    imagined = run.roll_out(latent, plan).latents
    assert run.value(imagined).shape == (3, 2)
    assert run.value(states[1]) == pytest.approx(run.value(latent)[1], abs=1e-5)
    run.export(tmp_path / "export")
    exported = tf.saved_model.load(str(tmp_path / "export"))
    np.testing.assert_allclose(exported.plan(latent), plan.swapaxes(0, 1), atol=1e-5)
    np.testing.assert_allclose(exported.value(latent), run.value(latent), atol=1e-5)

    # An action does not depend on the row that its state is in, nor on the other rows.
    mixed = tuple(x[[1, 0, 1]] for x in both)
    alone = [run.act(states[index]) for index in (1, 0, 1)]
    np.testing.assert_allclose(run.act(mixed), alone, atol=1e-4)
    np.testing.assert_allclose(exported.act(*mixed), alone, atol=1e-4)


def test_other_agents_say_that_they_cannot_plan():
    with pytest.raises(UserError, match="no planner"):
        latentmdp.load(helpers.STORED / "c51").plan(np.zeros(3))


def test_evaluate_checks_the_model_and_can_change_the_planner(run, tmp_path):
    changes = "MPPI.policy_samples = 0", "MPPI.use_critic = False", "MPPI.horizon = 2"
    flags = [f"--root_dir={run.root_dir}", f"--output_dir={tmp_path}"]
    assert evaluate.main([*flags, *(f"--gin_param={change}" for change in changes)]) == 0
    results = json.loads((tmp_path / "evaluation.json").read_text())
    assert results["eval/return"] != helpers.lines(run.root_dir)[-1]["eval/return"]
    assert {"value/gap", "value/bound", "model/error_at_15"} <= results.keys()
    assert imageio.imread(tmp_path / "model.png").std() > 0
    assert len(imageio.imread(tmp_path / "imagination.mp4", plugin="FFMPEG")) == 16
