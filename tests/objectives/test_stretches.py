"""Rows that are cut from one window must be what separate windows would have been."""

import numpy as np
import pytest
import tensorflow as tf

from latentmdp.data.sampling import Draw, Sampler
from latentmdp.networks import images
from latentmdp.objectives import Batch
from latentmdp.objectives.augmentation import Augmentation
from latentmdp.spec import Needs
from latentmdp.storage.ring import Ring
from tests import helpers

AGENT = "demo"
# Two episodes of five steps. The first ends in a terminal state, and the second at a time limit.
STEPS = [0, 1, 2, 3, 4, 5] * 2 + [0] * 6


@pytest.fixture(scope="module")
def agent():
    return helpers.build(AGENT, "WorldModelAgent.max_shift = 0", "WorldModelAgent.reward_scale = 1")


@pytest.fixture(scope="module")
def read(agent):
    rng, spec = np.random.default_rng(0), agent.spec
    ticks = [
        {
            "pixels": rng.integers(256, size=(1, 2, *spec.frame_shape), dtype=np.uint8),
            "context": rng.random((1, 2, spec.context_size), "f"),
            "action": rng.random((1, spec.actions), "f"),
            "reward": rng.random(1, "f"),
            "step": np.array([step], np.int32),
            "last": np.array([step == 5]),
            "terminal": np.array([tick == 5]),
        }
        for tick, step in enumerate(STEPS)
    ]
    ring = Ring(len(ticks), ticks[0])
    ring.allocate(len(ticks))
    for tick in ticks:
        ring.add(tick)

    def read(starts, steps):
        zeros = np.zeros(len(starts), int)
        return Sampler(ring, spec, 1).read(Draw(np.array(starts), zeros, zeros), Needs(steps, 2))

    return read


def test_each_row_is_the_window_that_starts_there(agent, read):
    cut = helpers.as_batch(agent, read([0, 3, 8], agent.needs.steps))
    own = read([0, 1, 2, 3, 3, 4, 4, 4, 8, 9, 10, 10], cut.window.reward.shape[1])
    for name in ("context", "length", "terminal", "reward", "pixels"):
        np.testing.assert_array_equal(getattr(cut.window, name), getattr(own, name), name)
    assert cut.partner.numpy().tolist() == [*range(4, 12), *range(4)]
    own = tf.nest.map_structure(tf.constant, own)
    apart = Batch(
        own, agent.model, {}, tf.constant([1, 2]), tf.zeros([]), agent.discount, Augmentation()
    )
    for step, view, target in [(0, 0, False), (1, 1, True), (3, 1, False)]:
        np.testing.assert_array_equal(cut.pixels(step, view), apart.pixels(step, view))
        alone = agent.model.encode(apart.pixels(step, view), own.context[:, step, view], target)
        np.testing.assert_allclose(cut.latent(step, view, target), alone.latent, atol=1e-5)
        code = agent.model.encoder.codes(apart.pixels(step, view))[:, -1]
        np.testing.assert_allclose(cut.code(step, view), code, atol=1e-5)
    np.testing.assert_allclose(cut.imagined(2), apart.imagined(2), atol=1e-5)


def test_the_views_take_turns_in_training(agent, read):
    window = read([0, 7], agent.needs.steps)
    even, odd = (agent.batch(window, tf.constant([1, n]), tf.zeros([]), True) for n in (4, 5))
    np.testing.assert_array_equal(even.pixels(view=0)[0], window.pixels[0, :3, 0])
    np.testing.assert_array_equal(odd.pixels(view=0)[0], window.pixels[0, :3, 1])
    np.testing.assert_array_equal(odd.pixels(view=1), even.pixels(view=0))


def test_only_the_latents_of_training_are_made_from_noisy_codes(read):
    agent = helpers.build(AGENT, "FrameEncoder.code_noise = 0.3")
    window = read([0, 7], agent.needs.steps)
    held, learning = (agent.batch(window, tf.constant([1, 2]), 0.0, x) for x in (False, True))
    for clean in (held.encoded(), learning.encoded(target=True)):
        np.testing.assert_array_equal(clean.noisy, clean.codes)
    codes, noisy, latents = learning.encoded()
    assert np.std(noisy - codes) == pytest.approx(0.3, rel=0.1)
    stack = tf.reshape(noisy[:2, : agent.spec.frame_stack], [2, -1])
    joined = agent.model.encoder.join(stack, window.context[:, 0, 0])
    np.testing.assert_allclose(latents[:2, 0], joined, atol=1e-5)


@pytest.mark.parametrize(("size", "channels"), [(1, 1), (2, 2)])
def test_each_four_patches_form_a_square(size, channels):
    numbers = np.arange(32, dtype=np.uint8).reshape(1, 4, 8, 1)
    frames = numbers.repeat(size, 1).repeat(size, 2).repeat(channels, 3)
    tiles = images.nested_patches(frames, size, 2).numpy()[0]
    square = [0, 1, 8, 9, 2, 3, 10, 11, 16, 17, 24, 25, 18, 19, 26, 27]
    assert (tiles == np.array([*square, *np.add(square, 4)])[:, None]).all()
