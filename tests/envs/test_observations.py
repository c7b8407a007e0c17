import dataclasses
import json
import math

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from latentmdp.envs.layout import Layout
from latentmdp.envs.observations import Observations, Reading
from latentmdp.errors import UserError
from latentmdp.spec import Spec
from tests import toys
from tests.toys import picture

RGB = np.random.default_rng(0).integers(256, size=(12, 10, 3), dtype=np.uint8)
ONE_FRAME = Spec((1, 1, 1), 1, views=1, context_size=0, actions=1, discrete=False)
PLANES = RGB.transpose(2, 0, 1)


def layout(space, stack=0, **bindings):
    return Reading(Observations(**bindings)).of_space(space, stack)


@pytest.mark.parametrize(
    ("space", "observation", "bindings"),
    [
        (picture(12, 10, 3), RGB, {}),
        (picture(3, 12, 10), PLANES, {}),
        (spaces.Box(0, 1, (3, 12, 10)), PLANES / 255, {}),
        (spaces.Box(-0.5, 0.5, (12, 10, 3)), RGB / 255 - 0.5, {}),
        (spaces.Box(0, 255, (12, 10, 3)), RGB.astype("f"), {}),
        (spaces.Box(0, 65535, (12, 10, 3), np.uint16), RGB * np.uint16(257), {}),
        (spaces.Box(-np.inf, np.inf, RGB.shape), RGB * 2.0, {"ranges": {"observation": (0, 510)}}),
        (spaces.Dict(rgb=picture(12, 10, 3), task=spaces.Text(5)), {"rgb": RGB, "task": "go"}, {}),
        (spaces.Tuple([spaces.Dict(eye=picture(12, 10, 3))]), ({"eye": RGB},), {}),
        (picture(10, 12, 3), RGB.transpose(1, 0, 2), {"axes": "whc"}),
        (picture(2, 12, 10, 3), np.stack([0 * RGB, RGB]), {"axes": "THWC"}),
    ],
)
def test_every_form_of_one_picture_is_read_as_that_picture(space, observation, bindings):
    found = layout(space, **bindings)
    np.testing.assert_array_equal(found.read(observation)["pixels"], RGB)
    assert Layout.from_json(json.loads(json.dumps(dataclasses.asdict(found)))) == found


@pytest.mark.parametrize(
    ("shape", "stack", "frame"),
    [
        ((7, 7, 3), 0, (7, 7, 3)),
        ((4, 4, 3), 0, (4, 4, 3)),
        ((7, 9, 20), 0, (7, 9, 20)),
        ((9, 84, 84), 0, (84, 84, 9)),
        ((1, 20, 30), 0, (20, 30, 1)),
        ((4, 84, 84), 4, (84, 84, 1)),
        ((4, 3, 84, 84), 4, (84, 84, 3)),
        ((84, 84, 4), 4, (84, 84, 4)),
    ],
)
def test_the_usual_shapes_need_no_binding(shape, stack, frame):
    assert layout(picture(*shape), stack).frame_shape == frame


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        (picture(3, 3, 3), "Observations.axes to 'HWC' if its channels are last, or 'CHW'"),
        (picture(12, 48, 64), "ambiguous"),
        (picture(4, 16, 16, 3), "'THWC' for a stack in time, 'NHWC' for several cameras"),
        (spaces.Box(0, np.inf, (16, 16)), "Observations.ranges = {'observation'"),
        (spaces.Text(5), "no image and no vector"),
        (spaces.Dict(pixels=picture(2, 6, 5, 3), context=spaces.Box(0, 1, (2,))), "each of the 2"),
    ],
)
def test_what_cannot_be_told_is_refused_with_the_binding(space, cause):
    with pytest.raises(UserError, match=cause):
        layout(space)


def test_a_binding_that_fits_nothing_is_refused():
    space = spaces.Dict(front=picture(8, 8, 3))
    with pytest.raises(UserError, match=r"'frnt'.*Nearest: front"):
        layout(space, images=["frnt"])
    with pytest.raises(UserError, match="a letter for each axis"):
        layout(space, axes="HW")


def test_cameras_are_joined_at_the_size_of_the_largest():
    space = spaces.Dict(wrist=picture(6, 5), front=picture(12, 10, 3))
    pixels = layout(space).read({"front": RGB, "wrist": np.full((6, 5), 9, np.uint8)})["pixels"]
    np.testing.assert_array_equal(pixels, np.dstack([RGB, np.full((12, 10), 9)]))
    pair = layout(picture(2, 12, 10, 3), axes="NHWC").read(np.stack([RGB, ~RGB]))["pixels"]
    np.testing.assert_array_equal(pair, np.dstack([RGB, ~RGB]))


def test_vectors_are_joined_by_name_and_large_ones_are_compressed():
    space = spaces.Dict(
        speed=spaces.Box(np.float32([-8, -np.inf]), np.float32([8, np.inf])),
        gear=spaces.Discrete(3, start=1),
        pose=spaces.Box(0, 1, ()),
        mission=spaces.Text(9),
    )
    found = layout(space)
    context = found.read({"speed": [5, 1 - math.e**2], "gear": 2, "pose": 0.5})["context"]
    np.testing.assert_allclose(context, [0, 1, 0, 0.5, 5, -2], rtol=1e-6)
    assert found.describe(ONE_FRAME) == (
        "The agent reads `gear` as 3 numbers; `pose` as 1 number; `speed` as 2 numbers. It leaves "
        "out `mission`: it is a Text, not an array."
    )


def test_gymnasiums_stack_is_read_by_its_newest_frame():
    env = toys.stacked()
    found = Reading(Observations()).of_env(gymnasium.Wrapper(env))
    env.reset(seed=0), env.step(0)
    assert (found.views, found.stack) == (1, 4)
    assert found.read(env.step(0)[0])["pixels"].mean() == 20


def test_an_unreadable_image_beside_pixels_is_left_out_with_the_reason():
    found = layout(spaces.Dict(pixels=picture(8, 8, 3), depth=spaces.Box(0, np.inf, (8, 8))))
    assert found.frame_shape == (8, 8, 3)
    assert "It leaves out `depth`" in found.describe(ONE_FRAME)
