import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import latentmdp
from latentmdp import State, evaluate
from latentmdp.errors import UserError
from latentmdp.runs import opening
from latentmdp.storage.checkpoints import Checkpoints
from tests.faults import no_pictures  # noqa: F401
from tests.helpers import STORED, Built, tiny

_USE_EXPORT = """
import sys, numpy as np, tensorflow as tf
for folder in sys.argv[1:]:
    model, given = tf.saved_model.load(folder), np.load(folder + "-states.npz")
    state = given["pixels"], given["context"]
    action = model.act(*state)
    step = model.predict(model.encode(*state), action)
    np.savez(folder + "-results.npz", action=action, format=model.format.numpy(), **step)
assert not any(name.startswith(("latentmdp", "gin")) for name in sys.modules)
"""


@pytest.fixture(scope="module")
def runs():
    return {name: latentmdp.load(STORED / name) for name in ("sac", "c51")}


def states(spec, *batch):
    rng = np.random.default_rng(0)
    # Each state has its own brightness, so that their actions differ.
    highest = rng.integers(1, 256, (*batch, 1, 1, 1, 1))
    pixels = rng.integers(highest, size=(*batch, spec.frame_stack, *spec.frame_shape))
    return State(np.uint8(pixels), np.float32(rng.normal(size=(*batch, spec.context_size))))


def test_an_export_acts_as_the_checkpoint_in_a_process_without_latentmdp(runs, tmp_path):
    assert evaluate.main([f"--root_dir={STORED / 'sac'}", f"--export={tmp_path / 'sac'}"]) == 0
    runs["c51"].export(tmp_path / "c51")
    for name, run in runs.items():
        np.savez(tmp_path / f"{name}-states.npz", **states(run.spec, 7)._asdict())
    subprocess.run([sys.executable, "-I", "-c", _USE_EXPORT, *runs], cwd=tmp_path, check=True)
    for name, run in runs.items():
        results, state = np.load(tmp_path / f"{name}-results.npz"), states(run.spec, 7)
        greedy = ["C51.epsilon_eval = 0"] * (name == "c51")
        agent = Built(opening.load(STORED / name, changes=greedy).experiment.compiled)
        action = agent.choose(*state, np.random.default_rng(0), frames=None)
        assert_allclose(results["action"], action, atol=1e-6)
        rollout = run.roll_out(run.encode(state), [action])
        assert_allclose(results["latent"], rollout.latents[0], atol=1e-5)
        assert_allclose(results["reward"], rollout.rewards[0], atol=1e-5)
        assert results["format"] == 1
    with pytest.raises(UserError, match="already exists"):
        runs["c51"].export(tmp_path / "sac")


def test_a_rollout_is_the_stored_convolution_applied_in_turn(runs):
    run, actions = runs["c51"], [4, 1]
    weights = Checkpoints(STORED / "c51/checkpoints").load().group("agent/objective0/transition")
    latent = run.encode(states(run.spec))
    rollout = run.roll_out(latent, actions)
    for action, predicted in zip(actions, rollout.latents, strict=True):
        padded = np.pad(latent, [(1, 1), (1, 1), (0, 0)])
        windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (0, 1))
        kernel = weights["kernel"][action].reshape(3, 3, 4, 4)
        latent = np.einsum("hwcij,ijcd->hwd", windows, kernel) + weights["bias"][action]
        latent = np.maximum(latent, 0)
        assert latent.any()
        assert_allclose(predicted, latent, atol=1e-5)
    assert rollout.rewards.shape == (2,)


def test_two_loaded_runs_each_play_their_own_environment(runs):
    for run in runs.values():
        env = run.make_env()
        state = first = run.observe(env.reset(seed=0)[0])
        assert run.act(state) in env.action_space
        observation = env.step(run.act(state))[0]
        state = run.observe(observation, state)
        newest = observation["pixels"][0] if isinstance(observation, dict) else observation
        np.testing.assert_array_equal(state.pixels, [*first.pixels[1:], newest])


def test_leading_axes_are_batch_axes(runs):
    run = runs["sac"]
    state = states(run.spec, 2, 3)
    one = State(state.pixels[1, 2], state.context[1, 2])
    assert_allclose(run.encode(state)[1, 2], run.encode(one), atol=1e-5)
    assert_allclose(run.act(state)[1, 2], run.act(one), atol=1e-5)


def test_a_list_of_states_is_a_batch(runs):
    run = runs["sac"]
    batch = states(run.spec, 2)
    assert_allclose(run.encode([State(*x) for x in zip(*batch, strict=True)]), run.encode(batch))


def test_a_plain_frame_is_read_as_the_first_view_of_an_observation(runs):
    run = runs["sac"]
    observation = run.make_env().reset(seed=0)[0]
    frame, context = observation["pixels"][0], observation["context"][0]
    np.testing.assert_equal(run.observe(frame, context=context), run.observe(observation))
    with pytest.raises(UserError, match=r"reads 2 numbers.*Give them as `context`"):
        run.observe(frame)


def test_the_model_has_gradients_with_respect_to_pixels(runs):
    run = runs["sac"]
    state = states(run.spec, 2)
    pixels, nudge = tf.constant(state.pixels, tf.float32), 0.1

    def first_number(pixels):
        return run.model.encode(pixels, tf.constant(state.context)).latent[0, 0]

    with tf.GradientTape() as tape:
        tape.watch(pixels)
        number = first_number(pixels)
    assert_allclose(number, run.encode(state)[0, 0], atol=1e-5)
    slope = tape.gradient(number, pixels)
    rise = first_number(pixels + nudge * tf.sign(slope)) - number
    assert float(rise) == pytest.approx(nudge * np.abs(slope).sum(), rel=0.05)
    assert rise > 0


def test_a_run_gives_its_metrics_and_scores_its_weights_as_they_now_are(tmp_path):
    short = [*tiny("walker"), "train.num_frames = 16", "train.eval_episodes = 1"]
    run = latentmdp.fit(
        "gin_configs/sac_walker.gin", [*short, "ControlEnv.eval_angles = (0,)"], tmp_path
    )
    logged, scored = run.metrics
    assert (logged["frames"], logged["updates"]) == (16, 0)
    assert run.evaluate()["eval/return"] == scored["eval/return"] > 0
    assert "eval/return/angle_+30" in run.evaluate("ControlEnv.eval_angles = (30,)")
    for weight in run.model.encoder.weights:
        weight.assign(-weight)
    assert run.evaluate()["eval/return"] != scored["eval/return"]
    assert not (tmp_path / "evaluations").exists()


def test_wrong_inputs_are_named(runs):
    run = runs["c51"]
    pixels, context = state = states(run.spec, 2)
    faults = {
        "must be uint8": lambda: run.act(State(pixels / 255, context)),
        "`pixels` must end in": lambda: run.encode(State(pixels[:, 0], context)),
        "`context` must have shape": lambda: run.encode(State(pixels, np.zeros((2, 2)))),
        "`actions` must have shape": lambda: run.roll_out(run.encode(state), [0, 1, 2]),
        "must be integers in": lambda: run.roll_out(run.encode(state), [[0, 99]]),
        r"run.observe\(observation\) makes one": lambda: run.act({"pixels": pixels[0, 0]}),
        "not this ndarray": lambda: run.act(pixels[0, 0]),
        "is float64 from 0 to .* reads uint8 from 0 to 255": lambda: run.observe(
            pixels[0, 0] / 255
        ),
        "is int64 from 256 ": lambda: run.observe(pixels[0, 0].astype(int) + 256),
    }
    for cause, call in faults.items():
        with pytest.raises(UserError, match=cause):
            call()
