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


def mean(values: Sequence[float]) -> Interval:
    return Interval(np.mean(values), *stats.ttest_1samp(values, 0).confidence_interval())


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


def ratio(log_ratios: Sequence[float], level: float, pairs: int | None = None) -> Interval:
    """The geometric mean of paired ratios, from their logarithms.

    With `pairs`, the interval that so many pairs of the same mean and deviation would give.
    """
    pairs, middle = pairs or len(log_ratios), np.mean(log_ratios)
    half = stats.t.ppf((1 + level) / 2, pairs - 1) * np.std(log_ratios, ddof=1) / pairs**0.5
    return Interval(*np.exp([middle, middle - half, middle + half]))


def ratio_verdict(intervals: Sequence[Interval], margin: float) -> str:
    """On the claim that every ratio is above 1. If that is open, one may be shown near 1."""
    found = verdict(intervals, bar=1)
    if found == "undecided" and any(1 - margin < x.low and x.high < 1 + margin for x in intervals):
        return f"within ±{margin:.0%}"
    return found
