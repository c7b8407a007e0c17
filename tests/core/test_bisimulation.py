import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from latentmdp.core import bisimulation

SWAP = tf.constant([1, 0])
FIRST = tf.constant([[0.0, 0.0], [1.0, 2.0]])
SECOND = tf.constant([[1.0, 0.0], [1.0, 4.0]])
REWARD = tf.constant([1.0, 3.0])
MEAN = tf.constant([[0.0, 0.0], [3.0, 0.0]])
STD = tf.constant([[1.0, 1.0], [1.0, 5.0]])  # W₂ is √(3² + 4²) = 5.


def test_terms_by_hand():
    target = bisimulation.target_distance(REWARD, MEAN, STD, SWAP, discount=0.4)
    assert_allclose(target, [[4], [4]])
    terms = bisimulation.conditional_terms(FIRST, SECOND, target, SWAP)
    assert_allclose(terms.base, [(3 - 4) ** 2 + (4 - 4) ** 2] * 2)
    assert_allclose(terms.icc, [1**2 + 2**2] * 2)
    assert_allclose(terms.cross, [(5 - 4) ** 2 + (2 - 4) ** 2] * 2)


def test_matched_norms_by_hand():
    target = bisimulation.target_distance(REWARD, MEAN, STD, SWAP, 0.4, "matched")
    assert_allclose(target, [[2 + 2**0.5]] * 2, rtol=1e-6)
    loss = bisimulation.pair_loss(FIRST, SECOND, 1.0, "matched")
    assert_allclose(loss, [(0.5**0.5 - 1) ** 2, (2**0.5 - 1) ** 2], rtol=1e-5)


def test_huber_metric_compares_each_coordinate():
    target = bisimulation.target_distance(REWARD, MEAN, STD, SWAP, 0.5, "huber")
    assert_allclose(target, [[1.5 + 1.5, 1.5 + 2]] * 2)
    loss = bisimulation.pair_loss(FIRST, tf.gather(FIRST, SWAP), target, "huber")
    assert_allclose(loss, [((0.5 - 3) ** 2 + (1.5 - 3.5) ** 2) / 2] * 2)


def test_an_ensemble_is_compared_member_by_member():
    # The members' mean predictions agree, so averaging first would give zero.
    mean = tf.stack([MEAN, -MEAN])
    target = bisimulation.target_distance(0 * REWARD, mean, tf.ones_like(mean), SWAP, 1.0)
    assert_allclose(target, [[3], [3]])


def test_only_the_latents_get_a_gradient():
    inputs = [FIRST, SECOND, REWARD, MEAN, STD]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        loss = bisimulation.conditional_bisimulation_loss(*inputs, SWAP, 0.4, 1.0, 0.0, 0.0)
    first, second, *others = tape.gradient(loss, inputs)
    assert_allclose(first, [[4, 4], [-4, -4]])  # Two rows of 2 · (3 - 4) · sign.
    assert_allclose(second, 0)  # That pair is already at its target.
    assert others == [None] * 3


@pytest.mark.parametrize("metric", ["l1", "matched", "huber"])
def test_a_row_paired_with_itself_has_zero_loss_and_gradient(metric):
    with tf.GradientTape() as tape:
        tape.watch(FIRST)
        loss = bisimulation.conditional_bisimulation_loss(
            FIRST, FIRST, REWARD, MEAN, STD, tf.range(2), 0.9, 1.0, 1.0, 1.0, metric
        )
    assert_allclose(loss, 0)
    assert_allclose(tape.gradient(loss, FIRST), 0)


def test_annealing_holds_its_last_value():
    weights = bisimulation.annealed_weight(tf.constant([0, 0.5, 1, 3]))
    assert_allclose(weights, [1, 1.8 - 0.8 * 2**0.5, 0.2, 0.2], rtol=1e-5)


def test_the_normalized_target_is_the_true_metric_over_its_mean():
    # Three states move round a cycle, so the pairs (0, 1), (1, 2) and (2, 0) do too.
    reward, discount, following = np.float32([0, 3, 5]), 0.8, np.array([1, 2, 0])
    gaps = np.abs(reward - reward[following])
    true = np.linalg.solve(np.eye(3) - discount * np.eye(3)[following], gaps)
    a, b, c = true  # The sides of a triangle, in which the states are laid out.
    x = (a**2 + c**2 - b**2) / (2 * a)
    latent = np.float32([[0, 0], [a, 0], [x, (c**2 - x**2) ** 0.5]])
    for reward_unit, latent_unit in ((1, 1), (100, 0.01)):
        given = map(
            tf.constant, (reward_unit * reward, latent_unit * latent[following], 0 * latent)
        )
        target = bisimulation.target_distance(*given, following, discount, "normalized")
        assert_allclose(target[:, 0], true / true.mean(), rtol=1e-5)


def test_without_any_reward_the_normalized_target_still_keeps_states_apart():
    target = bisimulation.target_distance(0 * REWARD, MEAN, STD, SWAP, 0.9, "normalized")
    assert_allclose(target, [[0.9], [0.9]], rtol=1e-6)
