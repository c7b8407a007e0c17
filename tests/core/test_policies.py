import numpy as np
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy import stats

from latentmdp.core.policies import squashed_sample


def test_density_follows_the_change_of_variables():
    mean, log_std, noise = np.random.default_rng(0).normal(size=(3, 5, 2)) / 2
    action, log_density = squashed_sample(*map(tf.constant, (mean, log_std, noise)))
    gaussian = stats.norm(mean, np.exp(log_std)).logpdf(np.arctanh(action))
    assert_allclose(log_density, (gaussian - np.log(1 - np.square(action))).sum(1))


def test_saturated_tanh_stays_finite():
    mean = tf.constant([[1e4], [-1e4]])
    with tf.GradientTape() as tape:
        tape.watch(mean)
        _, log_density = squashed_sample(mean, tf.zeros([2, 1]), tf.zeros([2, 1]))
    assert_allclose(log_density, 2e4 - np.log(4) - np.log(2 * np.pi) / 2, rtol=1e-6)
    assert_allclose(tape.gradient(log_density, mean), [[2], [-2]])
