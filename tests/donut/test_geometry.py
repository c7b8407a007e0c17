import numpy as np
import pytest

from latentmdp.donut import geometry
from latentmdp.envs.donut import DonutWorld, cells

RNG = np.random.default_rng(0)
POSITION = DonutWorld().sample_states(RNG, 700).position
APART = np.arange(700)


def test_a_turned_copy_is_perfect_and_noise_is_not():
    turned, noise = POSITION @ [[0, 3], [-3, 0]], RNG.normal(size=(700, 2))
    assert geometry.position_r2(turned, POSITION, APART) > 0.995
    assert geometry.distance_spearman(turned, POSITION) == pytest.approx(1)
    assert geometry.position_r2(noise, POSITION, APART) == pytest.approx(-1 / 5, abs=0.1)
    assert geometry.distance_spearman(0 * noise, POSITION) == 0


def test_the_angle_alone_loses_the_radial_variance():
    angle = POSITION / np.linalg.norm(POSITION, axis=1, keepdims=True)
    radial_share = 1 - (14 / 3) ** 2 / 22.5  # 1 - E[r]² / E[r²] on the ring.
    assert geometry.position_r2(angle, POSITION, APART) == pytest.approx(
        1 - 1.2 * radial_share, abs=0.005
    )


def test_states_in_one_pixel_do_not_vouch_for_each_other():
    states = DonutWorld().sample_states(RNG, 3000)
    pixel = cells(states, 32)
    scrambled = RNG.normal(size=(32 * 32, 2))[pixel]
    assert geometry.position_r2(scrambled, states.position, np.arange(3000)) > 0.7
    assert geometry.position_r2(scrambled, states.position, pixel) < 0


def test_track_ratio_by_hand():
    assert geometry.track_ratio(np.array([[[0.0], [4]], [[1], [5]]])) == 1 / 4
    assert geometry.track_ratio(np.zeros((2, 2, 1))) == 1
