import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

from latentmdp.envs import slots
from latentmdp.envs.actions import Actions
from latentmdp.envs.observations import Observations, Reading
from latentmdp.envs.registered import GymEnv
from latentmdp.errors import EnvError, UserError
from tests.toys import picture

BLACK = np.zeros((6, 5, 3), np.uint8)


class Echo(gymnasium.Env):
    """Keeps the action that it was given, and pays 1 for each of its three frames."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, observations=None, actions=None, render_mode=None):
        self.render_mode = render_mode
        self.observation_space = observations or picture(6, 5, 3)
        self.action_space = actions or spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.frames = 0
        return self.observation_space.sample(), {}

    def render(self):
        return np.full((9, 9, 3), self.frames, np.uint8)

    def step(self, action):
        self.action, self.frames = action, self.frames + 1
        return self.observation_space.sample(), 1.0, self.frames == 3, False, {"score": 50}


gymnasium.register("Echo-v0", Echo, disable_env_checker=True)


def second_step(results, space=None):
    """The row of an environment whose second step returns `results`."""
    env = Echo(space)
    slot = slots.Slot(env)
    slot.run(slots.Trial())
    env.step = lambda _: results
    return slot.run(np.array(0))


@pytest.mark.parametrize(
    ("space", "action", "own"),
    [
        (spaces.Discrete(3, start=-1), np.array(0), -1),
        (spaces.MultiDiscrete([2, 3], start=[5, -1]), np.array(4), [6, 0]),
        (spaces.MultiBinary(3), np.array(6), [1, 1, 0]),
        (spaces.Box(np.float32([0, -4]), np.float32([1, 2])), np.float32([0.5, -1]), [0.75, -4]),
        (spaces.Box(0, 10, (2, 1)), np.float32([1, 0]), [[10], [5]]),
    ],
)
def test_actions_are_mapped_to_the_environments_own_and_back(space, action, own):
    slot = slots.Slot(env := Echo(actions=space))
    slot.run(slots.Reset(0)), slot.run(action)
    assert np.array_equal(env.action, own)
    assert env.action in space
    assert np.array_equal(slot.actions.of_agent(np.array([own])), [action])


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        (spaces.Box(0, np.inf, (2,)), "finite bounds"),
        (spaces.Dict(a=spaces.Discrete(2)), "Actions must be"),
        (spaces.MultiDiscrete([10] * 30), "combinations.*1,024 at most"),
    ],
)
def test_unsupported_actions_are_refused_with_the_reason(space, cause):
    with pytest.raises(UserError, match=cause):
        Actions.of(space)


@pytest.mark.parametrize(
    ("results", "fault"),
    [
        ((BLACK, 0, False, {}), "4 values from step.*old Gym interface.*shimmy"),
        (None, "1 value from step"),
        ((BLACK[1:], 0, False, False, {}), r"shape \(5, 5, 3\), but declares \(6, 5, 3\)"),
        ((BLACK / 1, 0, False, False, {}), "as float64, but declares uint8"),
        ((BLACK.astype(int) + 300, 0, False, False, {}), "from 300 to 300, but declares 0 to 255"),
        ((BLACK, np.inf, False, False, {}), "a reward of inf"),
        ((BLACK, 1e60, False, False, {}), r"a reward of 1e\+60"),
        ((BLACK, None, False, False, {}), "a reward of None"),
        ((BLACK, [1, 2], False, False, {}), "not one number"),
        ((BLACK, 0, False, False, None), "NoneType as its info"),
    ],
)
def test_a_fault_is_the_environments_and_has_its_step(results, fault):
    with pytest.raises(EnvError, match=f"At step 2 of an episode, the environment Echo .*{fault}"):
        second_step(results)


@pytest.mark.parametrize(
    ("observation", "fault"),
    [
        ({"eye": BLACK + 255.0, "speed": [0.0]}, "`eye` with values from 255 to 255"),
        ({"eye": BLACK, "speed": [np.nan]}, "`speed` with a value of nan"),
        ({"eye": BLACK}, "no array `speed`"),
        (BLACK, "no array `eye`"),
    ],
)
def test_a_fault_names_its_part_of_a_dict(observation, fault):
    space = spaces.Dict(eye=spaces.Box(0, 1, BLACK.shape), speed=spaces.Box(-1, 1, (1,)))
    with pytest.raises(EnvError, match=fault):
        second_step((observation, 0, False, False, {}), space)


def test_harmless_slips_are_read_as_meant(caplog):
    row = second_step((BLACK.astype(int) + 7, np.array([2]), np.True_, 0, {}))
    assert (row["pixels"].dtype, row["pixels"].mean()) == (np.uint8, 7)
    assert (row["reward"].shape, row["reward"], row["terminal"]) == ((), 2, True)
    row = second_step(([3.0], 0, False, False, {}), spaces.Box(-1, 1, (1,)))
    assert row["context"] == 3
    assert "3 in `observation`, outside its declared bounds" in caplog.text


def test_frames_that_use_a_sliver_of_their_range_are_refused():
    env = Echo(spaces.Box(0, 255, BLACK.shape))
    env.step = lambda _: (np.linspace(0, 1, 90).reshape(BLACK.shape), 0, False, False, {})
    with pytest.raises(EnvError, match=r"from 0 to 1, but declares 0 to 255.*Observations\.ranges"):
        slots.Slot(env).run(slots.Trial())
    told = Reading(Observations(ranges={"observation": (0, 1)}))
    assert slots.Slot(env, told).run(slots.Trial())["pixels"].max() == 255


def test_an_image_with_only_its_integer_types_bounds_keeps_its_brightness():
    env = Echo(spaces.Box(-np.inf, np.inf, BLACK.shape, np.int64))
    env.reset = lambda **_: (BLACK.astype(int) + 7, {})
    assert slots.Slot(env).run(slots.Reset(0))["pixels"].mean() == 7


def test_a_registered_environment_is_rendered_resized_and_repeated():
    slot = slots.Slot(GymEnv("Echo-v0", from_render=True, image_size=8, action_repeat=2))
    rows = [slot.run(command) for command in (slots.Reset(0), np.array(1), np.array(1))]
    assert [(row["score"], row["terminal"]) for row in rows[1:]] == [(2, False), (1, True)]
    assert [row["pixels"].mean() for row in rows] == [0, 2, 3]
    assert rows[0]["pixels"].shape == (1, 8, 8, 3)
    assert slots.attribute(slot.env, "action_repeat", 1) == 2
    with pytest.raises(UserError, match="Did you mean: `CartPole`"):
        GymEnv("CartPol-v1")
    with pytest.raises(UserError, match=r"no image to resize.*from_render"):
        GymEnv("CartPole-v1", image_size=8)
    in_dict = {"observations": spaces.Dict(eye=picture(3, 20, 30))}
    assert slots.Slot(GymEnv("Echo-v0", in_dict, image_size=8)).layout.frame_shape == (8, 8, 3)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("name", "shape"),
    [("Control", (84, 84, 3)), ("Atari", (210, 160, 3)), ("DonutWorld", (32, 32, 3))],
)
def test_our_environments_are_in_the_registry_and_pass_gymnasiums_checks(name, shape):
    with gymnasium.make(f"latentmdp/{name}-v0", render_mode="rgb_array") as env:
        check_env(env.unwrapped, skip_close_check=True)
        env.reset(seed=0)
        assert (frame := env.render()).shape == shape
        assert frame.dtype == np.uint8 and frame.std() > 10
