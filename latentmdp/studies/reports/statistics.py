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


def profile(scores: Scores) -> tuple[np.ndarray, np.ndarray]:
    """Each score that a run has, in rising order, and the share of runs that score above it."""
    thresholds, places = np.unique(np.concatenate(scores), return_inverse=True)
    shares = np.bincount(places, _weights(scores))
    return thresholds, np.append(shares[:0:-1].cumsum()[::-1], 0)


def interquartile_mean(scores: Scores) -> Estimate:
    """The mean of the middle half of all runs.

    It is the trimmed mean that they would have if each task's were repeated to the same number.
    """
    weights = _weights(scores)
    repeated = len(scores) * math.lcm(*map(len, scores))
    trim = repeated // 4 / repeated  # A trimmed mean drops only whole runs.

    def statistic(*tasks: np.ndarray) -> np.ndarray:
        pooled = np.concatenate(tasks, -1)
        order = pooled.argsort(-1)
        edges = weights[order].cumsum(-1).clip(trim, 1 - trim)
        kept = np.diff(edges, prepend=trim)
        return np.average(np.take_along_axis(pooled, order, -1), -1, kept)

    return _estimate(statistic, scores)


def probability_of_improvement(scores: Scores, baseline: Scores) -> Estimate:
    """The chance that a run beats one of the baseline's on a random task. A tie counts half."""

    def chance(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        ours, theirs = x.shape[-1], y.shape[-1]
        ranks = stats.rankdata(np.concatenate([x, y], -1), axis=-1)
        return (ranks[..., :ours].mean(-1) - (ours + 1) / 2) / theirs

    def statistic(*tasks: np.ndarray) -> np.ndarray:
        return np.mean([*map(chance, tasks[: len(scores)], tasks[len(scores) :])], 0)

    return _estimate(statistic, [*scores, *baseline])


def _weights(scores: Scores) -> np.ndarray:
    """Each run's share of the whole."""
    return np.concatenate([np.full(len(x), 1 / (len(x) * len(scores))) for x in scores])


def _estimate(statistic: Callable[..., np.ndarray], strata: Scores) -> Estimate:
    value = float(statistic(*strata))
    if min(map(len, strata)) < 2:
        return Estimate(value, None, None)
    low, high = stats.bootstrap(
        strata,
        lambda *resampled, axis: statistic(*resampled),
        n_resamples=_RESAMPLES,
        batch=200,
        vectorized=True,
        method="percentile",
        rng=np.random.default_rng(0),
    ).confidence_interval
    return Estimate(value, float(low), float(high))
