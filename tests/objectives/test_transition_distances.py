import numpy as np
import pytest
import tensorflow as tf

from latentmdp.networks.dynamics import Prediction
from latentmdp.objectives import transition_distances as choices


@pytest.mark.parametrize(
    ("name", "draws"),
    [
        *[(name, 16) for name in ("GaussianWasserstein", "TotalVariation", "SlicedWasserstein")],
        *[(name, draws) for name in ("Energy", "KernelMMD", "Likelihood") for draws in (1, 16)],
        ("Sinkhorn", 16),
    ],
)
def test_each_distance_is_least_at_the_true_distribution(name, draws):
    rows = 4000 // draws
    observed = tf.constant(np.random.default_rng(0).normal(1, 0.3, (rows, draws, 2)), tf.float32)

    def loss(mean, std):
        prediction = Prediction(tf.fill([1, rows, 2], mean), tf.fill([1, rows, 2], std))
        return np.mean(getattr(choices, name)()(prediction, observed, tf.constant([0, 1])))

    assert loss(1.0, 0.3) < min(loss(1.0, 0.12), loss(1.0, 0.6), loss(1.25, 0.3))


@pytest.mark.parametrize(
    ("norm", "expected"), [("squared", [1 / 4, 9 / 4]), ("l2", [1 / 2, 3 / 2])]
)
def test_a_relative_distance_is_a_share_of_the_next_latents_spread(norm, expected):
    observed = tf.constant([[[1.0, 5.0]], [[5.0, 5.0]]])  # Each is 2 from their mean.
    mean = tf.constant([[[1.0, 6.0], [2.0, 5.0]]])
    distance = choices.Wasserstein(norm, relative=True)(Prediction(mean, 0 * mean), observed, None)
    np.testing.assert_allclose(distance, [expected], rtol=1e-5)
