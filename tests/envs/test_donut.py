import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from latentmdp.envs import donut
from latentmdp.envs.donut import DonutWorld, States

RNG = np.random.default_rng(0)


def test_it_follows_the_gymnasium_api():
    check_env(DonutWorld(tracks=4, noise=0.1), skip_render_check=True)


def test_moves_by_hand():
    position = np.array([[0, 4.5], [0, 4.5], [5.5, 0], [-4.5, 0], [0, 4.5]])
    action = np.array([[0.2, 0], [-1, 0], [1, 0], [0, 1], [0, 0]])
    end, reward = DonutWorld().move(position, action, RNG)
    assert_allclose(end, [[1, 4.5], [-1, 4.5], [6, 0], [-4.5, 1], [0, 4.5]])
    assert_allclose(reward, np.arctan(1 / 4.5) * np.array([1, -1, 0, 1, 0]), atol=1e-12)


def test_noise_has_its_spread_and_stays_in_bounds():
    start = np.tile([0, 4.5], (5000, 1))
    end, _ = DonutWorld(noise=0.2).move(start, np.array([1, 0]), RNG)
    assert_allclose(end.std(0), 0.2, rtol=0.05)
    radius = np.hypot(*DonutWorld(noise=3).move(start, np.array([1, 0]), RNG)[0].T)
    assert_allclose([radius.min(), radius.max()], [3, 6])


def test_images_by_hand():
    state = States(np.array([0.1, 4.4]), np.array(1))  # Top middle of the top right track.
    image = DonutWorld(tracks=4).observe(state)[..., 0]
    assert np.argwhere(image == 255).tolist() == [[4, 32 + 16]]
    assert image[16, :16].tolist() == [64] * 3 + [191] * 2 + [64] * 3 + [0] * 8
    bare = DonutWorld(tracks=4, subtract_background=True).observe(state)[..., 0]
    assert_array_equal(bare, image - donut.background(64))
    assert np.count_nonzero(bare) == 1


@pytest.mark.parametrize("tracks", [1, 4])
def test_samples_are_uniform_and_cover_the_reachable_pixels(tracks):
    env = DonutWorld(tracks)
    states = env.sample_states(np.random.default_rng(1), 100_000)
    assert stats.kstest(np.square(states.position).sum(1), stats.uniform(9, 27).cdf).pvalue > 0.01
    visited, reachable = np.unique(donut.cells(states, env.size)), donut.reachable(env.size)
    assert reachable.ravel()[visited].all()
    assert len(visited) > 0.96 * reachable.sum()
