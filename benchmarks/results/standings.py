"""Tables that set all the arms of one finished study side by side."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from benchmarks.results import records, verdicts
from benchmarks.results.records import Record

Methods = Mapping[str, Sequence[Record]]


def log_measures(arms: Iterable[Sequence[Record]]) -> np.ndarray:
    """[arms, seeds], the logarithms of the measures, averaged over the tasks.

    A seed gives every task the same first weights and angles, so its runs are not independent.
    """

    def of_seed(runs: Sequence[Record], seed: int) -> float:
        return np.mean([math.log(records.measure(x)) for x in runs if x["seed"] == seed])

    return np.array([[of_seed(x, s) for s in sorted({run["seed"] for run in x})] for x in arms])


def returns(methods: Methods, baseline: str) -> str:
    """Each arm against the baseline and against the best arm.

    The best is not known beforehand, so the level is corrected for every pair of arms.
    """
    names, logs = list(methods), log_measures(methods.values())
    level, order = 1 - 0.05 / math.comb(len(names), 2), np.argsort(-logs.mean(1))
    others = list(dict.fromkeys([names.index(baseline), order[0]]))
    tasks = list(dict.fromkeys(run["task"] for run in methods[baseline]))
    titles = map(title, tasks)
    rows = [["Arm", *titles, *(f"Over “{names[x]}” ({level:.1%} interval)" for x in others)]]
    for arm in order:
        runs = methods[names[arm]]
        scores = [np.mean([records.measure(x) for x in runs if x["task"] == t]) for t in tasks]
        ratios = ["" if x == arm else f"{verdicts.ratio(logs, arm, x, level):.2f}" for x in others]
        rows.append([names[arm], *(f"{x:.0f}" for x in scores), *ratios])
    return table(rows)


def reach(methods: Methods, random: Mapping[str, float]) -> str:
    """Where the best arm ends on each task, beside a random policy's return."""
    name = list(methods)[log_measures(methods.values()).mean(1).argmax()]
    ends = {
        task: np.mean([run["eval/return"] for run in methods[name] if run["task"] == task])
        for task in random
    }
    return f"The best arm, “{name}”, ends at " + " and at ".join(
        f"{end:.0f} on {task.replace('_', ' ')} ({end / random[task]:.1f} times random)"
        for task, end in ends.items()
    )


def title(task: str) -> str:
    return task.replace("_", " ").capitalize()


def table(rows: Sequence[Sequence[str]]) -> str:
    """In Markdown. The first row is the heading."""
    heading, *body = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([heading, "|---" * len(rows[0]) + "|", *body])
