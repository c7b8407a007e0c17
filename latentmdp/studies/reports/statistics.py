"""Aggregates over seeds and tasks, after Agarwal et al. 2021.

Scores are given as one array of seeds for each task. Tasks count equally, whatever their seeds.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

Scores = Sequence[np.ndarray]
_RESAMPLES = 2000


class Estimate(NamedTuple):
    """With a 95% stratified bootstrap interval, unless some task has a single seed."""

    value: float
    low: float | None
    high: float | None


def mean_interval(seeds: ArrayLike) -> tuple[Any, Any]:
    """The mean along the first axis, and the half-width of its 95% interval from Student's t."""
    values = np.asarray(seeds, float)
    if len(values) < 2:
        return values.mean(0), 0 * values.mean(0)
    return values.mean(0), stats.t.ppf(0.975, len(values) - 1) * stats.sem(values, 0)


def profile(scores: Scores, thresholds: np.ndarray) -> np.ndarray:
    """The share of runs that score above each threshold."""
    return np.mean([(x[:, None] > thresholds).mean(0) for x in scores], 0)


def interquartile_mean(scores: Scores) -> Estimate:
    """The mean of the middle half of all runs."""
    common = math.lcm(*map(len, scores))

    def statistic(*tasks: np.ndarray) -> np.ndarray:
        pooled = np.concatenate([x.repeat(common // x.shape[-1], -1) for x in tasks], -1)
        return stats.trim_mean(pooled, 0.25, -1)

    return _estimate(statistic, scores)


def probability_of_improvement(scores: Scores, baseline: Scores) -> Estimate:
    """The chance that a run beats one of the baseline's on a random task. A tie counts half."""

    def statistic(*tasks: np.ndarray) -> np.ndarray:
        pairs = zip(tasks[: len(scores)], tasks[len(scores) :], strict=True)
        leads = [np.sign(x[..., :, None] - y[..., None, :]).mean((-2, -1)) for x, y in pairs]
        return (np.mean(leads, 0) + 1) / 2

    return _estimate(statistic, [*scores, *baseline])


def _estimate(statistic: Callable[..., np.ndarray], strata: Scores) -> Estimate:
    value = float(statistic(*strata))
    if min(map(len, strata)) < 2:
        return Estimate(value, None, None)
    low, high = stats.bootstrap(
        strata,
        lambda *resampled, axis: statistic(*resampled),
        n_resamples=_RESAMPLES,
        batch=100,
        vectorized=True,
        method="percentile",
        rng=np.random.default_rng(0),
    ).confidence_interval
    return Estimate(value, float(low), float(high))
