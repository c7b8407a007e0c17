import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import latentmdp
from latentmdp import evaluate
from latentmdp.api.run import State
from latentmdp.errors import UserError
from latentmdp.runs import opening
from latentmdp.storage.checkpoints import Checkpoints
from tests.helpers import STORED, Built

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


def test_wrong_inputs_are_named(runs):
    run = runs["c51"]
    pixels, context = state = states(run.spec, 2)
    faults = {
        "must be uint8": lambda: run.act(State(pixels / 255, context)),
        "`pixels` must end in": lambda: run.encode(State(pixels[:, 0], context)),
        "`context` must have shape": lambda: run.encode(State(pixels, np.zeros((2, 2)))),
        "`actions` must have shape": lambda: run.roll_out(run.encode(state), [0, 1, 2]),
        "must be integers in": lambda: run.roll_out(run.encode(state), [[0, 99]]),
    }
    for cause, call in faults.items():
        with pytest.raises(UserError, match=cause):
            call()
