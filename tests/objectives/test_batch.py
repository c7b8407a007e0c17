import collections

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

from latentmdp.networks.encoders import Encoder
from tests.helpers import PLAIN_SAC, as_batch, build, random_window


@pytest.fixture(scope="module")
def agent():
    return build("sac_walker", *PLAIN_SAC, "SAC.n_step = 3", "SAC.discount = 0.5")


def test_n_step_returns_by_hand(agent):
    window = random_window(agent)._replace(
        reward=np.float32([[1, 2, 4], [1, 2, 0], [1, 2, 0], [1, 2, 4]]),
        length=np.int32([3, 2, 2, 3]),
        terminal=np.array([False, False, True, True]),
    )
    assert_allclose(as_batch(agent, window).n_step_return(3), [[3, 2, 2, 3], [1 / 8, 1 / 4, 0, 0]])
    assert_allclose(as_batch(agent, window).n_step_return(1), [[1] * 4, [1 / 2] * 4])


def test_a_stack_past_the_episodes_end_is_its_last_one(agent):
    window = random_window(agent)._replace(length=np.int32([3, 2, 1, 3]))
    expected = [window.pixels[row, at : at + 3, 1] for row, at in enumerate(window.length)]
    assert_array_equal(as_batch(agent, window).pixels(step=3, view=1), expected)
    with pytest.raises(ValueError, match=r"needs\.steps"):
        as_batch(agent, window).pixels(step=4)


@pytest.mark.parametrize("binding", ["SAC.max_shift = 2", "SAC.max_warp = (0.5, 0.3)"])
def test_views_are_augmented_independently(binding):
    agent = build("sac_walker", *PLAIN_SAC, binding)
    window = random_window(agent, rows=20)
    window.pixels[:, :, 1] = window.pixels[:, :, 0]
    batch = as_batch(agent, window)
    assert np.all(batch.pixels(view=0) == batch.pixels(view=1), (1, 2, 3, 4)).mean() < 0.3


@pytest.mark.parametrize(
    ("name", "online", "target"),
    [("rcb_walker", 2, 2), ("deepmdp_walker", 2, 3), ("dbc_walker", 1, 2)],
)
def test_an_update_is_traced_once_and_encodes_each_image_once(monkeypatch, name, online, target):
    # Each view is read at step 0. The target reads the model's views at step 1, and one at step 3.
    agent, calls, call = build(name), collections.Counter(), Encoder.call

    def counting(self, pixels, context):
        calls["online" if self is agent.model.encoder else "target"] += 1
        return call(self, pixels, context)

    monkeypatch.setattr(Encoder, "call", counting)
    for count in range(5):
        scalars = agent.update(random_window(agent, seed=count), count, frames=2 * count)
    assert calls == {"online": online, "target": target}
    assert all(tf.math.is_finite(value) for value in scalars.values())


def test_the_mask_and_the_discounts_by_hand(agent):
    ends = {"length": np.int32([3, 2, 2, 3]), "terminal": np.array([False, False, True, True])}
    batch = as_batch(agent, random_window(agent)._replace(**ends))
    assert_array_equal(batch.mask, [[1, 1, 1], [1, 1, 0], [1, 1, 0], [1, 1, 1]])
    assert_array_equal(2 * batch.discounts, [[1, 1, 1], [1, 1, 0], [1, 0, 0], [1, 1, 0]])
