import numpy as np
import pytest
from scipy import stats

from latentmdp.studies.reports.statistics import interquartile_mean, probability_of_improvement


def test_the_interquartile_mean_drops_a_quarter_at_each_end():
    assert interquartile_mean(np.array([[0, 2, 3, 900], [-50, 4, 7, 8.0]])).value == 4


def test_a_task_with_more_seeds_counts_no_more():
    assert interquartile_mean([np.zeros(6), np.ones(2)]).value == 0.5


def test_seeds_are_resampled_within_their_task():
    assert interquartile_mean([np.zeros(3), np.full(3, 10.0)]) == (5, 5, 5)
    assert interquartile_mean([np.arange(3.0), np.ones(1)])[1:] == (None, None)


def test_the_interval_has_the_width_of_theory():
    # The 25% trimmed mean of n standard normal draws has the variance 1.195 / n.
    scores = stats.norm.ppf((np.arange(400) + 0.5) / 400)
    _, low, high = interquartile_mean([scores])
    assert high - low == pytest.approx(2 * 1.96 * (1.195 / 400) ** 0.5, rel=0.08)


def test_the_probability_of_improvement_is_mann_whitneys_over_tasks():
    rng = np.random.default_rng(0)
    ours, theirs = rng.integers(5, size=(3, 4)), rng.integers(4, size=(3, 6))
    expected = stats.mannwhitneyu(ours, theirs, axis=1).statistic.mean() / 24
    value, low, high = probability_of_improvement(ours, theirs)
    assert low < value == pytest.approx(expected)
    assert value < high
