import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from latentmdp.envs import slots
from latentmdp.envs.registered import GymEnv
from latentmdp.errors import UserError


def image(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


class Echo(gymnasium.Env):
    """Keeps the action that it was given, and pays 1 for each of its three frames."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, observations=None, actions=None, render_mode=None):
        self.render_mode = render_mode
        self.observation_space = observations or image(6, 5, 3)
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


@pytest.mark.parametrize(
    ("space", "pixels", "context"),
    [
        (image(6, 5), (1, 6, 5, 1), (1, 0)),
        (image(6, 5, 3), (1, 6, 5, 3), (1, 0)),
        (spaces.Dict(pixels=image(6, 5, 3), context=spaces.Box(0, 1, (4,))), (1, 6, 5, 3), (1, 4)),
        (spaces.Dict(pixels=image(2, 6, 5, 3)), (2, 6, 5, 3), (2, 0)),
    ],
)
def test_each_form_of_observation_gives_views_and_contexts(space, pixels, context):
    spec, row = slots.describe(Echo(space), 1), slots.run(Echo(space), slots.Reset(0))
    assert row["pixels"].shape == pixels == (spec.views, *spec.frame_shape)
    assert row["context"].shape == context == (spec.views, spec.context_size)


@pytest.mark.parametrize(
    ("space", "action", "own"),
    [
        (spaces.Discrete(3, start=-1), np.array(0), -1),
        (spaces.Box(np.float32([0, -4]), np.float32([1, 2])), np.float32([0.5, -1]), [0.75, -4]),
        (spaces.Box(0, 10, (2, 1)), np.float32([1, 0]), [[10], [5]]),
    ],
)
def test_actions_are_mapped_to_the_environments_own(space, action, own):
    env = Echo(actions=space)
    slots.run(env, slots.Reset(0)), slots.run(env, action)
    assert np.array_equal(env.action, own)
    assert env.action in space


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        (gymnasium.make("CartPole-v1"), "must be uint8.*from_render"),
        (Echo(image(3, 64, 64)), "channels-first"),
        (Echo(spaces.Dict(image=image(6, 5, 3))), "such `pixels`"),
        (Echo(spaces.Dict(pixels=image(2, 6, 5, 3), context=spaces.Box(0, 1, (2,)))), "each view"),
        (Echo(actions=spaces.Box(0, np.inf, (2,))), "finite bounds"),
        (Echo(actions=spaces.MultiDiscrete([2, 3])), "Actions must be"),
    ],
)
def test_an_unsupported_space_is_refused_with_the_reason(env, cause):
    with pytest.raises(UserError, match=cause):
        slots.describe(env, 1)


def test_a_registered_environment_is_rendered_resized_and_repeated():
    env = GymEnv("Echo-v0", from_render=True, image_size=8, action_repeat=2)
    rows = [slots.run(env, command) for command in (slots.Reset(0), np.array(1), np.array(1))]
    assert [(row["score"], row["terminal"]) for row in rows[1:]] == [(2, False), (1, True)]
    assert [row["pixels"].mean() for row in rows] == [0, 2, 3]
    assert rows[0]["pixels"].shape == (1, 8, 8, 3)
    assert slots.attribute(env, "action_repeat", 1) == 2
    with pytest.raises(UserError, match="Did you mean: `CartPole`"):
        GymEnv("CartPol-v1")
