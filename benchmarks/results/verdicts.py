"""Decides claims from a few seeds, with t intervals: a bootstrap of three runs is too narrow."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats


class Interval(NamedTuple):
    """An estimate and its two-sided 95% interval."""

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
