import imageio.v2 as imageio
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from latentmdp import config
from latentmdp.envs.control import ControlEnv
from latentmdp.envs.control.distractors import Shot, Stage
from latentmdp.envs.control.distractors.background import Background
from latentmdp.envs.control.distractors.colors import Colors, Lighting
from latentmdp.envs.control.distractors.views import Camera, Tilt

PLAIN = {"num_spheres": 0, "angle_range": (0, 0)}
# A camera four metres in front, and 30° above the horizon.
STAGE = Stage("walker", 8, np.array([0, -(12**0.5), 2]), np.array([[0.7, 0.5, 0.05]]))
GREEN = np.uint8([0, 255, 0])


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def preset(name, part):
    return config.Maker(config.read([f"gin_configs/include/{name}.gin"], root=part)).make(part)


def blank_shot():
    return Shot(STAGE.arm, np.eye(3), np.zeros(3), np.zeros(3), STAGE.colors)


def clip(path, *levels):
    """A folder of flat images."""
    path.mkdir(parents=True)
    for number, level in enumerate(levels, 9):
        imageio.imwrite(path / f"frame{number}.png", np.full((5, 7, 3), level, np.uint8))
    return path


def shown(background, frames, seed=0):
    background.prepare(STAGE)
    effect, shot = background.episode(STAGE, np.random.default_rng(seed)), blank_shot()
    return [effect(shot, frame) or int(shot.backdrop.mean()) for frame in range(frames)]


@pytest.mark.parametrize(("level", "s"), [("easy", 0.1), ("medium", 0.2), ("hard", 0.3)])
def test_a_level_has_the_ranges_and_speeds_of_the_distracting_control_suite(level, s):
    """The figures are those of google-research's distracting_control/suite_utils.py."""
    camera, colors = (preset(f"distracting_{level}", part) for part in ("Camera", "Colors"))
    walks = [camera.wander(STAGE, np.random.default_rng(seed)) for seed in range(8)]
    place, velocity, roll, rolling = (
        np.array([[walk[frame][field] for frame in range(1, 500)] for walk in walks])
        for field in range(4)
    )
    swing = s * np.pi / 2
    assert_allclose(place.min((0, 1)), [4 - 2 * s, -np.pi / 2 - swing, np.pi / 3 - swing])
    assert_allclose(place.max((0, 1)), [4 + 6 * s, -np.pi / 2 + swing, np.pi / 3 + swing])
    assert_allclose([np.abs(roll).max(), np.abs(rolling).max()], [swing, s * np.pi / 50])
    assert np.linalg.norm(velocity, axis=-1).max() == pytest.approx(0.4 * s, rel=0.02)
    assert (camera.speed_noise, np.radians(camera.roll_noise)) == pytest.approx(
        (s / 10, s * np.pi / 300)
    )

    shot, seen = blank_shot(), []
    for seed in range(30):
        effect = colors.episode(STAGE, np.random.default_rng(seed))
        seen.append([effect(shot, frame) or shot.colors[0] for frame in range(200)])
    assert_allclose(np.min(seen, (0, 1)), [0.7 - s, 0.5 - s, 0], atol=1e-9)
    assert_allclose(np.max(seen, (0, 1)), [0.7 + s, 0.5 + s, 0.05 + s])
    assert np.diff(seen, axis=1)[..., 1].std() == pytest.approx(0.03 * s, rel=0.05)
    clips = preset(f"distracting_{level}", "Background").clips
    assert clips == {"easy": 4, "medium": 8, "hard": None}[level]


@pytest.mark.parametrize("task", ["walker_walk", "cartpole_swingup", "reacher_easy"])
def test_a_camera_without_room_to_move_is_the_tasks_own(task):
    envs = [ControlEnv(task, 32, **PLAIN, distractors=x) for x in ([Camera(), Tilt()], [])]
    ours, own = (env.reset(seed=0)[0]["pixels"].astype(int) for env in envs)
    assert np.abs(ours - own).mean() < 0.1


def test_distractors_differ_by_view_depend_on_the_seed_and_frame_alone_and_spare_the_physics():
    parts = [preset("distracting_hard", "Camera"), Colors(step=0.02), Lighting(), Background()]
    env, plain = ControlEnv(image_size=24, distractors=parts), ControlEnv(image_size=24)

    def play(env, seed):
        env.reset(seed=seed)
        return [env.step(np.ones(6))[:2] for _ in range(5)][-1]

    (first, reward), other, (again, _) = play(env, 1), play(env, 2), play(env, 1)
    np.testing.assert_equal(again, first)
    assert np.abs(np.diff(first["pixels"].astype(int), axis=0)).mean() > 10
    assert not np.array_equal(other[0]["pixels"], first["pixels"])
    np.testing.assert_equal((first["pose"], reward), (play(plain, 1)[0]["pose"], play(plain, 1)[1]))
    poses, frames = np.stack([first["pose"]] * 3), np.array([9, 2, 9])
    late, early, late_again = env.rerender(1, poses, frames, context_seed=3)[0]
    assert np.array_equal(late, late_again) and not np.array_equal(late, early)
    static = ControlEnv(image_size=24, num_spheres=0, distractors=parts, static_distractors=True)
    assert_array_equal(*static.rerender(1, poses[:2], frames[:2], context_seed=3)[0])


@pytest.mark.parametrize("part", [Colors(change=0.3), Lighting(), Tilt(roll=90), Tilt(shift=10)])
def test_each_part_changes_the_picture(part):
    envs = ControlEnv(image_size=24, distractors=[part]), ControlEnv(image_size=24)
    changed, own = (env.reset(seed=0)[0]["pixels"].astype(int) for env in envs)
    assert np.abs(changed - own).mean() > 1


def test_a_background_replaces_the_sky_and_leaves_the_agent_and_the_floor(tmp_path):
    parts = [Background(path=str(clip(tmp_path / "clips/a", GREEN).parent))]
    envs = ControlEnv(image_size=64, **PLAIN, distractors=parts), ControlEnv(image_size=64, **PLAIN)
    ours, own = (env.reset(seed=0)[0]["pixels"][0].astype(int) for env in envs)
    agent = own[..., 0] > own[..., 2] + 60
    assert np.median(np.abs(ours - own)[agent]) == 0 and agent.sum() > 50
    assert not (ours[agent] == GREEN).all(-1).any()
    assert (ours[:8] == GREEN).all(-1).mean() > 0.8 and ours[-8:, :, 1].max() < 200


def test_a_clip_plays_forwards_and_backwards_in_the_order_of_its_names(tmp_path):
    clip(tmp_path / "clips/a", 10, 20, 30)
    levels = shown(Background(path=str(tmp_path / "clips")), 9)
    assert levels[levels.index(10) :][:5] == [10, 20, 30, 20, 10]


def test_training_and_testing_have_clips_of_their_own(tmp_path):
    for name, level in [
        ("flat/a", 1),
        ("flat/b", 2),
        ("flat/c", 3),
        ("named/Val/a", 4),
        ("named/train/b", 5),
    ]:
        clip(tmp_path / name, level)

    def seen(folder, **settings):
        background = Background(path=str(tmp_path / folder), **settings)
        return {shown(background, 1, seed)[0] for seed in range(20)}

    assert (seen("flat"), seen("flat", split="test"), seen("flat", clips=1)) == ({1, 2}, {3}, {1})
    assert (seen("named"), seen("named", split="test")) == ({5}, {4})
    assert shown(Background(clips=1), 3) != shown(Background(clips=1, split="test"), 3)


def test_proprioception_is_the_driven_joints_and_the_true_state_is_the_suites():
    env = ControlEnv(image_size=8, proprioception=True)
    env.reset(seed=0)
    felt, data = env.step(np.ones(6))[0]["proprioception"], env.physics.data
    assert_allclose(felt, [*data.qpos[3:], *data.qvel[3:]], rtol=1e-6)
    env = ControlEnv(true_state=True)
    state = env.reset(seed=0)[0]["state"]
    assert state.shape == (24,) and state[14] == pytest.approx(env.physics.torso_height())
