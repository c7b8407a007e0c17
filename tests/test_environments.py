"""Whole runs on users' own environments."""

import os
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
import tensorflow as tf

import latentmdp
from latentmdp import train
from latentmdp.envs.registered import GymEnv
from latentmdp.evaluation.returns import step_limit
from latentmdp.runs.experiment import Experiment
from latentmdp.storage.folder import RunFolder
from tests import toys
from tests.faults import no_pictures  # noqa: F401
from tests.helpers import ROOT, lines, opened

NO_UPDATES = "train.warmup_frames = 9000"


@pytest.fixture
def command(tmp_path, capsys):
    """Runs the train command on the tiny config, and returns its exit code and what it said."""
    (config := tmp_path / "tiny.gin").write_text("\n".join(toys.TINY))

    def run(*bindings, folder="run"):
        flags = [f"--gin_param={binding}" for binding in bindings]
        code = train.main([f"--gin_file={config}", f"--root_dir={tmp_path / folder}", *flags])
        return code, capsys.readouterr().err

    return run


def fit(folder, *bindings):
    return latentmdp.fit([], [*toys.TINY, *bindings], folder)


def test_a_vector_beside_the_image_reaches_the_agent(command, tmp_path):
    learning = ["train.num_frames = 500", "train.log_every = 500", "C51.discount = 0.5"]
    code, said = command("train.env = @Signpost", "train.eval_episodes = 5", *learning)
    assert code == 0
    assert "`pixels` as an image of 8×8×3; `sign` as 1 number" in said
    assert RunFolder(tmp_path / "run").summary()["eval/return"] == 6


def test_a_vector_reaches_the_agent_past_an_encoder_without_dense_layers(tmp_path):
    run = fit(tmp_path, "train.env = @Signpost", "Encoder.latent_size = None", NO_UPDATES)
    stored = np.load(max(tmp_path.glob("checkpoints/checkpoint-*")))
    assert stored["agent/head/mlp/hidden0/kernel"].shape[0] == 3 * 3 * 4 + 2  # Two signs.
    assert run.spec.context_size == 2


def test_a_wrappers_stack_is_the_agents_stack(tmp_path):
    run = fit(tmp_path, "train.env = @stacked", NO_UPDATES)
    env = run.make_env()
    state = run.observe(env.reset(seed=0)[0])
    for _ in range(5):
        observation = env.step(0)[0]
        state = run.observe(observation, state)
        np.testing.assert_array_equal(state.pixels, observation["pixels"])


def test_multidiscrete_actions_are_learned_loaded_and_exported(tmp_path):
    model = ["C51.objectives = [@DeepMDP()]", "DeepMDP.transition = @DenseTransition()"]
    model += ["DeepMDP.distance = @Likelihood()", "DenseTransition.hidden = (8,)"]
    learning = ["train.num_frames = 300", "train.log_every = 300", "C51.discount = 0.1"]
    run = fit(tmp_path / "run", "train.env = @Levers", *model, *learning)
    state = run.observe(run.make_env().reset()[0])
    assert run.act(state).tolist() == [1, 1]
    assert run.roll_out(run.encode(state), [[0, -1]]).latents.shape == (1, 8)
    run.export(tmp_path / "export")
    exported = tf.saved_model.load(str(tmp_path / "export"))
    assert exported.act(state.pixels[None], state.context[None]).numpy().tolist() == [[1, 1]]


def test_rewards_beyond_the_support_get_a_warning(command):
    code, said = command("train.env = @Countdown", "Countdown.pay = 100")
    assert (code, said.count("C51.max_value")) == (0, 1)


@pytest.mark.parametrize(
    ("env", "workers", "message"),
    [
        ("Fractions", 0, "as float64, but declares uint8"),
        ("FourValues", 1, "old Gym interface"),
    ],
)
def test_a_first_step_that_is_wrong_is_refused_before_the_folder_is_made(
    command, tmp_path, env, workers, message
):
    code, said = command(f"train.env = @{env}", f"train.num_workers = {workers}")
    assert (code, "Traceback" in said, (tmp_path / "run").exists()) == (2, False, False)
    assert message in said


def test_a_reward_that_is_not_a_number_is_blamed_on_the_environment(command):
    code, said = command("train.env = @Spoiled")
    assert code == 2
    assert "At step 5 of an episode, the environment Spoiled returned a reward of nan." in said


def test_a_constant_sets_the_seed_and_the_run_resumes(command, tmp_path):
    for frames in (20, 40):
        bindings = "train.seed = %LUCKY_NUMBER", f"train.num_frames = {frames}"
        code, said = command("train.env = @Countdown", NO_UPDATES, *bindings)
    assert (code, "Resuming" in said, RunFolder(tmp_path / "run").summary()["seed"]) == (0, True, 7)


def test_an_endless_evaluation_is_cut_with_a_warning(command, tmp_path):
    code, said = command("train.env = @Endless", NO_UPDATES, "train.eval_max_steps = 30")
    last = lines(tmp_path / "run")[-1]
    assert (code, last["eval/return"], last["eval/cut_episodes"]) == (0, -30, 1)
    assert "had not ended after 30 steps" in said


def test_a_worker_that_hangs_is_named(command):
    hanging = "train.env = @Stuck", "train.num_workers = 1", "train.worker_timeout = 8"
    code, said = command(*hanging, NO_UPDATES)
    assert code == 1
    assert "The worker of Stuck (number 0)" in said and "train.worker_timeout" in said


def test_an_id_that_this_process_registered_works_in_a_worker(command):
    gymnasium.register("Late-v0", lambda: toys.Countdown(pay=0.0))
    registered = "train.env = @GymEnv", "GymEnv.id = 'Late-v0'", "train.num_workers = 1"
    assert command(*registered, NO_UPDATES)[0] == 0


@pytest.mark.parametrize(
    ("example", "limit"),
    [
        ("breakout", "'obs_type': 'grayscale'"),
        ("car_racing", ""),
        ("minigrid", ""),
        ("pendulum", ""),
    ],
)
def test_a_registered_environment_trains_with_a_worker_and_resumes_exactly(
    tmp_path, example, limit
):
    bindings = [f"GymEnv.options = {{'max_episode_steps': 28, {limit}}}", "train.num_envs = 1"]
    bindings += ["train.num_workers = 1", "train.eval_episodes = 0", "train.batch_size = 4"]
    bindings += ["train.warmup_frames = 24", "train.updates_per_step = 1"]
    config = ROOT / f"examples/{example}.gin"
    for folder, frames in [("whole", 48), ("broken", 36), ("broken", 48)]:
        flags = [f"--gin_param={x}" for x in (*bindings, f"train.num_frames = {frames}")]
        assert train.main([f"--gin_file={config}", f"--root_dir={tmp_path / folder}", *flags]) == 0
    assert lines(tmp_path / "whole")[-1]["updates"] > 0
    assert lines(tmp_path / "whole") == lines(tmp_path / "broken")


@pytest.mark.parametrize(("counts", "steps"), [(True, 5), (False, 20)])
def test_a_run_lasts_for_the_frames_that_the_emulator_counts(counts, steps):
    pong = ["train.env = @GymEnv", "GymEnv.id = 'ale_py:ALE/Pong-v5'", "GymEnv.action_repeat = 2"]
    pong += ["GymEnv.image_size = 8", f"Observations.count_skipped_frames = {counts}", NO_UPDATES]
    with Experiment.read([], [*toys.TINY, *pong]) as experiment:
        source = opened(experiment)
        for _ in range(steps):
            source.start_tick(), source.finish_tick()
        assert source.progress == 40


def test_a_device_that_cannot_render_is_named_by_its_variable():
    code = "from latentmdp import cli; from latentmdp.envs.control import ControlEnv as E; "
    done = subprocess.run(
        [sys.executable, "-c", code + "exit(cli.run(E))"],
        env=os.environ | {"MUJOCO_EGL_DEVICE_ID": "77"},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert "MUJOCO_EGL_DEVICE_ID=77" in done.stderr


def test_loading_a_run_leaves_other_environments_frames_as_they_were(tmp_path):
    rendered = ["train.env = @GymEnv", "GymEnv.id = 'Hopper-v5'", "GymEnv.from_render = True"]
    rendered += ["GymEnv.options = {'width': 32, 'height': 32}", "train.agent = @SAC"]
    rendered += ["SAC.encoder = @Encoder", "SAC.hidden = (4,)", "train.num_frames = 4"]
    tiny = [line for line in toys.TINY if "C51" not in line]
    run = latentmdp.fit([], [*tiny, *rendered, "train.eval_episodes = 0"], tmp_path)
    with run.make_env() as ours, gymnasium.make("latentmdp/Control-v0", image_size=16) as walker:
        before = ours.reset(seed=0)[0], walker.reset(seed=0)[0]["pixels"]
        with gymnasium.make("Hopper-v5", render_mode="rgb_array", width=32, height=32) as theirs:
            theirs.reset(seed=0)
            frame = theirs.render().copy()
            latentmdp.load(tmp_path)
            np.testing.assert_array_equal(theirs.render(), frame)
            theirs.unwrapped.mujoco_renderer.viewer.con.free()
        after = ours.reset(seed=0)[0], walker.reset(seed=0)[0]["pixels"]
    np.testing.assert_equal(after, before)
    assert min(x.std() for x in (frame, *before)) > 10


@pytest.mark.parametrize(
    ("name", "options", "limit"),
    [
        ("CliffWalking-v1", {}, 10_000),
        ("CliffWalking-v1", {"max_episode_steps": 50_000}, 50_000),
        ("ale_py:ALE/Pong-v5", {}, 108_000),
    ],
)
def test_an_evaluation_is_not_cut_before_the_environments_own_limit(name, options, limit):
    assert step_limit(GymEnv(name, options), None) == limit
