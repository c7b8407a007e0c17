"""Decides claims from a few seeds, with t intervals: a bootstrap of three runs is too narrow."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats


class Interval(NamedTuple):
    """An estimate and its two-sided interval, which is at 95% unless a level is given."""

    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})".replace("-", "−")


def mean(values: Sequence[float], level: float = 0.95) -> Interval:
    return Interval(np.mean(values), *stats.ttest_1samp(values, 0).confidence_interval(level))


def lead(ours: Sequence[float], theirs: Sequence[float]) -> Interval:
    """The difference of the means, by Welch's method."""
    test = stats.ttest_ind(ours, theirs, equal_var=False)
    return Interval(np.mean(ours) - np.mean(theirs), *test.confidence_interval())


def verdict(intervals: Iterable[Interval], bar: float = 0.0) -> str:
    """On the claim that every one of these lies above `bar`."""
    _, lows, highs = zip(*intervals, strict=True)
    if min(highs) < bar:
        return "not held"
    return "held" if min(lows) > bar else "undecided"


def ratio(
    logs: np.ndarray, first: int, second: int, level: float, seeds: int | None = None
) -> Interval:
    """The ratio of two arms' geometric means, in a design whose blocks are the seeds.

    Args:
        logs: [arms, seeds], the logarithms of the measures. Every arm helps to estimate the noise,
            which is what is left once the effects of arms and of seeds are taken out.
        first: The row of the arm above the line.
        second: That of the arm below it.
        level: Of the interval.
        seeds: Gives the interval of so many seeds, if they had the same means and noise.
    """
    arms, run = logs.shape
    seeds, middle = seeds or run, np.mean(logs[first] - logs[second])
    t = stats.t.ppf((1 + level) / 2, (arms - 1) * (seeds - 1))
    half = t * np.sqrt(2 * residual_variance(logs) / seeds)
    return Interval(*np.exp([middle, middle - half, middle + half]))


def residual_variance(table: np.ndarray) -> float:
    """The variance of a cell about the sum of its row's effect and its column's."""
    left = table - table.mean(0) - table.mean(1, keepdims=True) + table.mean()
    return float(np.square(left).sum() / ((table.shape[0] - 1) * (table.shape[1] - 1)))


def ratio_verdict(intervals: Sequence[Interval], margin: float) -> str:
    """On the claim that every ratio is above 1. If that is open, one may be shown near 1."""
    found = verdict(intervals, bar=1)
    if found == "undecided" and any(1 - margin < x.low and x.high < 1 + margin for x in intervals):
        return f"within ±{margin:.0%}"
    return found
