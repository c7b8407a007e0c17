import numpy as np
import ot
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy import integrate, stats

from latentmdp.core import distances

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(12, 3)), 1 + 2 * RNG.normal(size=(12, 3))


def tensors(*values):
    return [tf.constant(value, tf.float64) for value in values]


def test_gaussian_w2_matches_bures_distance():
    mean_a, mean_b, std_a, std_b = X[0], X[1], abs(Y[0]), abs(Y[1])
    expected = ot.gaussian.bures_wasserstein_distance(
        mean_a, mean_b, np.diag(std_a**2), np.diag(std_b**2)
    )
    assert_allclose(distances.gaussian_w2(*tensors(mean_a, std_a, mean_b, std_b)), expected)


def test_gaussian_w2_has_zero_gradient_at_zero():
    mean, std = tensors([[1.0]], [[2.0]])
    with tf.GradientTape() as tape:
        tape.watch([mean, std])
        distance = distances.gaussian_w2(mean, std, mean + 0, std + 0)
    assert_allclose([distance[0], *np.ravel(tape.gradient(distance, [mean, std]))], 0)


def test_kl_and_pinsker_against_integration():
    a, b = stats.norm(0.3, 0.7), stats.norm(-0.5, 1.2)
    kl = distances.gaussian_kl(*tensors([0.3], [0.7], [-0.5], [1.2]))
    assert_allclose(kl, integrate.quad(lambda x: a.pdf(x) * (a.logpdf(x) - b.logpdf(x)), -9, 9)[0])
    variation = integrate.quad(lambda x: abs(a.pdf(x) - b.pdf(x)) / 2, -9, 9)[0]
    assert variation < distances.total_variation_bound(kl) < 1.3 * variation
    assert_allclose(distances.total_variation_bound(tf.constant(0.5)), 0.5)


def test_likelihood_matches_scipy():
    expected = -stats.norm(X, abs(Y)).logpdf(Y).sum(1)
    assert_allclose(distances.gaussian_nll(*tensors(X, abs(Y), Y)), expected)


def test_energy_by_hand():
    x, y = tensors([[0], [2]], [[1], [5]])
    assert_allclose(distances.energy_distance(x, y), 2 * (1 + 5 + 1 + 3) / 4 - 2 - 4)
    assert_allclose(distances.energy_score(x, y[1:]), 2 * (5 + 3) / 2 - 2)
    with pytest.raises(ValueError, match="two draws"):
        distances.energy_distance(x, y[1:])


def test_mmd_averages_to_its_closed_form():
    # Under this kernel, E k(x, y) = exp(-gap² / 6) / √3 for unit Gaussians.
    x, y = tensors(RNG.normal(size=(3000, 8, 1)), 2 + RNG.normal(size=(3000, 8, 1)))
    expected = 2 * (1 - np.exp(-4 / 6)) / 3**0.5
    assert_allclose(np.mean(distances.kernel_mmd(x, y)), expected, rtol=0.03)


def test_sliced_wasserstein_matches_scipy():
    directions = np.linalg.qr(RNG.normal(size=(3, 3)))[0]
    expected = np.mean([stats.wasserstein_distance(X @ d, Y @ d) for d in directions.T])
    assert_allclose(distances.sliced_wasserstein(*tensors(X, Y, directions)), expected)


def test_sinkhorn_matches_pot_and_tends_to_w1():
    cost, even = ot.dist(X, Y, "euclidean"), ot.unif(12)
    entropic = ot.sinkhorn2(even, even, cost, 0.1 * cost.mean())
    assert_allclose(distances.sinkhorn(*tensors(X, Y), 0.1, 200), entropic, rtol=1e-5)
    exact = ot.emd2(even, even, cost)
    assert_allclose(distances.sinkhorn(*tensors(X, Y), 0.005, 500), exact, rtol=0.01)


def test_mismatched_dimensions_do_not_broadcast():
    with pytest.raises(ValueError, match="Last axes"):
        distances.gaussian_w2(*tensors(X, X[:, :1], Y, Y))
