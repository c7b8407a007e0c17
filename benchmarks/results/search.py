"""Chooses each objective's weight from the records in control/claims/search."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import stats

from benchmarks.results import records, verdicts
from benchmarks.results.records import Record


class Tried(NamedTuple):
    """One objective at one weight, with a run on each task."""

    weight: str
    runs: list[Record]

    @property
    def measure(self) -> float:
        """The geometric mean over the runs, so that the tasks count alike."""
        return float(stats.gmean([*map(records.measure, self.runs)]))


class Search(NamedTuple):
    """The weights that one objective was given. Without any, `tried` has one entry."""

    name: str
    file: Path
    tried: list[Tried]

    @property
    def best(self) -> Tried:
        return max(self.tried, key=lambda x: x.measure)


def load(folder: Path) -> list[Search]:
    """A search for each study in `folder` whose runs are all recorded, the best first."""
    searches = []
    for file in sorted(folder.glob("*.gin")):
        if methods := records.finished(file):
            [name] = records.study_of(file).configs
            tried = [Tried(x.partition(" = ")[2], runs) for x, runs in methods.items()]
            searches.append(Search(name, file, tried))
    return sorted(searches, key=lambda search: -search.best.measure)


def deviations(searches: Sequence[Search]) -> tuple[float, float]:
    """A low and a high estimate of how much the logarithm of two arms' ratio varies with the seed.

    The low one takes whatever a weight does on all tasks alike for its true effect. The high one
    takes every difference between an objective's weights for chance.
    """
    low, high = [], []
    for search in (search for search in searches if len(search.tried) > 1):
        logs = np.log([[*map(records.measure, x.runs)] for x in search.tried])
        low.append(verdicts.residual_variance(logs) / logs.shape[1])
        high.append(logs.mean(1).var(ddof=1))
    return math.sqrt(2 * np.mean(low)), math.sqrt(2 * np.mean(high))
