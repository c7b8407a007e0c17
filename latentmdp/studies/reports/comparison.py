"""Runs whose scores can stand in one table."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from latentmdp.studies.reports import methods, metrics, published
from latentmdp.studies.reports.results import Result


class Scale(NamedTuple):
    """Puts the scores of several tasks in one range."""

    name: str  # Empty if it leaves them as they are.
    ends: Mapping[str, tuple[float, float]]  # For each task, the scores that become 0 and 1.

    def __call__(self, task: str, scores: Any) -> Any:
        low, high = self.ends[task]
        return (np.asarray(scores) - low) / (high - low or 1)


class Comparison:
    """Runs that share an environment class, a metric that they have logged, and a unit of length.

    Attributes:
        results: Those runs.
        finished: Those that have a final score.
        counted: The same, by method and then by task.
        scores: Their scores, likewise.
        shared: The tasks that each of those methods has finished.
        identities: Each one's identity.
        unlike: The bindings by which those methods' tests differ.
    """

    def __init__(self, results: Sequence[Result]) -> None:
        self.env, self.metric, self.unit = results[0].env, results[0].metric, results[0].unit
        self.label = metrics.label(self.metric)
        self.results = results
        self.finished = [result for result in results if result.counts]
        self.counted: dict[str, dict[str, list[Result]]] = {}
        for result in self.finished:
            self.counted.setdefault(result.method, {}).setdefault(result.task, []).append(result)
        self.scores = self.each(lambda result: result.score)
        tasks = [set(by_task) for by_task in self.counted.values()]
        self.shared = sorted(set.intersection(*tasks)) if tasks else []
        self.identities = {result.method: result.identity for result in self.finished}
        self.unlike = methods.unlike(list(self.identities.values()))

    def each(self, function: Callable[[Result], Any]) -> dict[str, dict[str, list[Any]]]:
        """`counted`, with the function's value in place of each run."""
        return {
            method: {task: list(map(function, runs)) for task, runs in by_task.items()}
            for method, by_task in self.counted.items()
        }

    def human_scale(self) -> Scale:
        """For those of the shared tasks on which every run can be set against a human."""
        ends = {}
        for task in self.shared:
            runs = (run for by_task in self.counted.values() for run in by_task[task])
            first, *others = map(published.random_and_human, runs)
            if first and all(others):
                ends[task] = first
        return Scale("human-normalised", ends)

    def scale(self) -> Scale:
        """For the shared tasks. Returns have a range in common only in dm_control."""
        if len(self.shared) < 2 or self.env == "ControlEnv" or not metrics.is_return(self.metric):
            return Scale("", dict.fromkeys(self.shared, (0, 1)))
        if len((human := self.human_scale()).ends) == len(self.shared):
            return human
        every = {t: [x for row in self.scores.values() for x in row[t]] for t in self.shared}
        return Scale("worst run 0, best 1", {task: (min(x), max(x)) for task, x in every.items()})
