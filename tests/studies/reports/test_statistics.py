import math

import numpy as np
import pytest
from scipy import stats

from latentmdp.studies.reports.statistics import (
    interquartile_mean,
    probability_of_improvement,
    profile,
)


def test_the_interquartile_mean_drops_a_quarter_at_each_end():
    assert interquartile_mean(np.array([[0, 2, 3, 900], [-50, 4, 7, 8.0]])).value == 4


def test_a_task_with_more_seeds_counts_no_more():
    assert interquartile_mean([np.zeros(6), np.ones(2)]).value == pytest.approx(0.5)


@pytest.mark.parametrize("seeds", [(3,), (5, 5, 5), (1, 1, 1), (2, 3), (7, 5, 4, 9)])
def test_the_interquartile_mean_is_the_trimmed_mean_of_evenly_repeated_runs(seeds):
    rng = np.random.default_rng(0)
    scores = [rng.normal(size=n) for n in seeds]
    pooled = np.concatenate([x.repeat(math.lcm(*seeds) // len(x)) for x in scores])
    assert interquartile_mean(scores).value == pytest.approx(stats.trim_mean(pooled, 0.25))


def test_seeds_whose_common_multiple_no_memory_would_hold():
    # The middle half of eight tasks is the four that score 2, 3, 4 and 5.
    scores = [np.full(n, float(i)) for i, n in enumerate([23, 29, 31, 37, 41, 43, 47, 53])]
    assert interquartile_mean(scores) == pytest.approx((3.5, 3.5, 3.5))


def test_a_profile_weighs_tasks_equally():
    thresholds, shares = profile([np.array([3.0, 1, 3, 2]), np.array([2.0])])
    assert (thresholds.tolist(), shares.tolist()) == ([1, 2, 3], [0.875, 0.25, 0])


def test_seeds_are_resampled_within_their_task():
    assert interquartile_mean([np.zeros(3), np.full(3, 10.0)]) == pytest.approx((5, 5, 5))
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
