import os
import subprocess
import sys

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from numpy.testing import assert_allclose, assert_array_equal

from latentmdp.envs.control import ControlEnv, tasks
from latentmdp.envs.control.distractors.spheres import Spheres
from latentmdp.errors import UserError


def play(env, seed, steps=3):
    rng = np.random.default_rng(seed)
    observations, rewards = [env.reset(seed=seed)[0]], []
    for _ in range(steps):
        observation, reward, *_ = env.step(rng.uniform(-1, 1, env.action_space.shape))
        observations.append(observation)
        rewards.append(reward)
    return {key: np.stack([o[key] for o in observations]) for key in observations[0]}, rewards


def changed(a, b):
    """The share of each image's pixels that plainly differ."""
    return (np.abs(a.astype(int) - b).max(-1) > 30).mean((-2, -1))


@pytest.mark.parametrize("task", tasks.all_tasks())
def test_every_task_renders_and_an_episode_depends_only_on_its_seed(task):
    with ControlEnv(task, image_size=24) as env:
        first = play(env, seed=1, steps=2)
        other = play(env, seed=2, steps=2)
        np.testing.assert_equal(play(env, seed=1, steps=2), first)
    assert not np.array_equal(first[0]["pixels"], other[0]["pixels"])
    assert first[0]["pixels"].std((2, 3, 4)).min() > 5


def test_it_follows_the_gymnasium_api():
    with pytest.warns(UserWarning, match="infinity"):  # Poses are unbounded.
        check_env(ControlEnv(image_size=16), skip_render_check=True)


def test_physics_and_rewards_are_the_suites_own():
    env, plain = ControlEnv("quadruped_walk", 16), tasks.load("quadruped", "walk")
    env.reset(seed=0)
    plain.reset()
    with plain.physics.reset_context():
        plain.physics.set_state(env.physics.get_state())
    bounds = plain.action_spec()
    assert bounds.maximum.max() > 1
    for action, control in ((1, bounds.maximum), (-1, bounds.minimum)):
        observation, reward, *_ = env.step(np.full(12, action))
        assert_allclose(env.physics.data.ctrl, control)
        assert reward == pytest.approx(sum(plain.step(control).reward for _ in range(2)), abs=1e-5)
    assert_allclose(observation["pose"], plain.physics.data.qpos, atol=1e-5)


def test_spheres_and_angles_change_the_picture_and_nothing_else():
    full, rewards = play(ControlEnv(image_size=48), seed=3, steps=20)
    clean, clean_rewards = play(ControlEnv(image_size=48, num_spheres=0), seed=3, steps=20)
    front, _ = play(ControlEnv(image_size=48, num_spheres=0, angle_range=(0, 0)), seed=3, steps=20)
    assert rewards == clean_rewards
    assert_array_equal(full["pose"], front["pose"])
    assert changed(full["pixels"], clean["pixels"]).min() > 0.015
    assert changed(front["pixels"], clean["pixels"]).mean() > 0.015


def test_the_first_frame_is_dm_controls_own_picture_of_the_new_state():
    env = ControlEnv(views=1, num_spheres=0, angle_range=(0, 0))
    play(env, seed=0)
    pixels = env.reset(seed=1)[0]["pixels"][0]
    plain = tasks.load("walker", "walk").physics
    with plain.reset_context():
        plain.data.qpos[:] = env.physics.data.qpos
    assert np.abs(plain.render(84, 84, camera_id=0).astype(int) - pixels).mean() < 1


def test_the_orbit_is_in_azimuth_around_the_agent():
    # From the front the cart's rail spans the image; from the end it cannot.
    def width(angle):
        env = ControlEnv("cartpole_balance", 64, views=1, num_spheres=0, angle_range=(angle, angle))
        red, _, blue = np.moveaxis(env.reset(seed=0)[0]["pixels"][0].astype(int), -1, 0)
        columns = np.flatnonzero((red > blue + 30).any(0))
        assert abs(columns.mean() - 31.5) < 2
        return np.ptp(columns)

    assert width(90) < width(0) < width(45)  # The cart is a box, widest across its diagonal.


def test_environments_in_one_process_do_not_leak_into_each_other():
    a, b = ControlEnv(image_size=24), ControlEnv("cheetah_run", image_size=32, num_spheres=20)
    expected = play(a, seed=0, steps=1)[0]["pixels"][1]
    a.reset(seed=0)
    play(b, seed=5)
    assert_array_equal(a.step(np.random.default_rng(0).uniform(-1, 1, 6))[0]["pixels"], expected)


def test_angles_fill_their_range_and_follow_the_context_seed():
    env = ControlEnv(image_size=8, num_spheres=0)
    angles = np.array([np.arctan2(*env.reset(seed=s)[0]["context"].T) for s in range(100)])
    assert -np.pi / 4 <= angles.min() < -0.7 < 0.7 < angles.max() <= np.pi / 4
    assert abs(np.corrcoef(angles.T)[0, 1]) < 0.3
    a, b = (env.reset(seed=seed, options={"context_seed": 7})[0] for seed in (0, 1))
    assert_array_equal(a["context"], b["context"])
    assert not np.array_equal(a["pose"], b["pose"])


@pytest.mark.parametrize("shared", [True, False])
def test_views_share_their_spheres_only_if_asked(shared):
    env = ControlEnv(image_size=24, angle_range=(10, 10), shared_spheres=shared)
    assert np.array_equal(*env.reset(seed=0)[0]["pixels"]) == shared


def test_a_time_limit_is_not_terminal():
    env = ControlEnv(image_size=8, action_repeat=4, episode_frames=6)
    env.reset(seed=0)
    assert [env.step(np.zeros(6))[2:4] for _ in range(2)] == [(False, False), (False, True)]


def test_rerendering_restores_the_state_and_the_episodes_target():
    env = ControlEnv("reacher_easy", 32, num_spheres=0, angle_range=(20, 20))
    stored, _ = play(env, seed=4)
    play(env, seed=5)
    pixels, context = env.rerender(4, stored["pose"], np.arange(4) * 2, context_seed=0)
    assert_array_equal(pixels, stored["pixels"][:, 0])
    assert_allclose(context, [np.sin(np.radians(20)), np.cos(np.radians(20))], rtol=1e-6)


def test_the_quadruped_stays_in_view_far_from_the_origin():
    env = ControlEnv("quadruped_run", 48, num_spheres=0)
    pose = env.reset(seed=0)[0]["pose"]
    pose[:2] = 8
    image = env.rerender(0, pose[None], np.zeros(1), 0)[0][0].astype(int)
    assert (image[..., 0] > image[..., 2] + 30).mean() > 0.02


def test_spheres_bounce_at_constant_speed_inside_their_box():
    spheres = Spheres(np.random.default_rng(0), 5, speed=0.01)
    path = np.array([spheres.positions(frame) for frame in range(3000)])
    steps = np.linalg.norm(np.diff(path, axis=0), axis=-1)
    assert 0 <= path.min() < 0.01 < 0.99 < path.max() <= 1
    assert_allclose([np.median(steps), steps.max()], 0.01)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ball_in_cup_catch", ("ball_in_cup", "catch")),
        ("point_mass_easy", ("point_mass", "easy")),
        ("cartpole_swingup_sparse", ("cartpole", "swingup_sparse")),
        ("humanoid_cmu_run", ("humanoid_CMU", "run")),
        (" Walker-Walk", ("walker", "walk")),
    ],
)
def test_task_names(name, expected):
    assert tasks.find(name) == expected


def test_an_unknown_task_names_the_nearest():
    with pytest.raises(UserError, match="Nearest: walker_walk"):
        tasks.find("walker_wlak")


@pytest.mark.parametrize("order", ["{tf}; {render}", "{render}; {tf}"])
def test_it_renders_headless_in_either_import_order(order):
    render = "from latentmdp.envs.control import ControlEnv; ControlEnv().reset()"
    code = order.format(tf="import tensorflow", render=render) + "; ControlEnv().reset()"
    unset = ("MUJOCO_GL", "PYOPENGL_PLATFORM", "DISPLAY")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    result = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert result.returncode == 0, result.stderr
    assert b"Traceback" not in result.stderr


def test_simulators_and_replay_do_not_import_tensorflow():
    modules = ["envs.control", "envs.atari", "envs.donut", "envs.pool", "data.sampling"]
    code = "".join(f"import latentmdp.{module}\n" for module in modules)
    code += "import sys; print('tensorflow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.parametrize("give_angle", [True, False])
def test_the_context_ends_with_this_episodes_last_actions(give_angle):
    with ControlEnv(
        "cartpole_balance", 16, angle_range=(90, 90), give_angle=give_angle, past_actions=2
    ) as env:
        contexts = [env.reset(seed=0)[0]["context"]]
        contexts += [env.step(np.array([action]))[0]["context"] for action in (0.5, -3, 0.25)]
        contexts += [env.reset(seed=1)[0]["context"]]
        assert all(map(env.observation_space["context"].contains, contexts))
    past = [[0, 0], [0, 0.5], [0.5, -1], [-1, 0.25], [0, 0]]
    assert_allclose(contexts, [[[1, 0] * give_angle + row] * 2 for row in past], atol=1e-7)


def test_withholding_the_angle_changes_no_picture():
    with ControlEnv(image_size=16) as told, ControlEnv(image_size=16, give_angle=False) as untold:
        (seen, _), (blind, _) = play(told, seed=0), play(untold, seed=0)
    assert_array_equal(seen["pixels"], blind["pixels"])
    assert blind["context"].size == 0


def test_a_picture_does_not_depend_on_what_the_scenes_memory_held():
    env = ControlEnv(image_size=48, views=1, num_spheres=30)
    expected = env.reset(seed=0)[0]["pixels"]
    for geom in env._studio._scene.geoms[:100]:
        geom.category = 4  # A decoration, which casts no shadow.
    assert_array_equal(env.reset(seed=0)[0]["pixels"], expected)
