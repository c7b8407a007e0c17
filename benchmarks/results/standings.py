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


def means(methods: Methods) -> str:
    """Each arm's mean measure on each task, for arms whose intervals are in the table of claims."""
    rows = [[name, *_by_task(runs).values()] for name, runs in methods.items()]
    return table([["Arm", *_by_task(next(iter(methods.values())))], *rows])


def returns(methods: Methods, baseline: str) -> str:
    """Each arm against the baseline and against the best arm.

    The best is not known beforehand, so the level is corrected for every pair of arms.
    """
    names, logs = list(methods), log_measures(methods.values())
    level, order = 1 - 0.05 / math.comb(len(names), 2), np.argsort(-logs.mean(1))
    others = list(dict.fromkeys([names.index(baseline), order[0]]))
    titles = _by_task(methods[baseline])
    rows = [["Arm", *titles, *(f"Over “{names[x]}” ({level:.1%} interval)" for x in others)]]
    for arm in order:
        ratios = ["" if x == arm else f"{verdicts.ratio(logs, arm, x, level):.2f}" for x in others]
        rows.append([names[arm], *_by_task(methods[names[arm]]).values(), *ratios])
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
    return "Ms. Pac-Man" if task == "ms_pacman" else task.replace("_", " ").capitalize()


def table(rows: Sequence[Sequence[str]]) -> str:
    """In Markdown. The first row is the heading."""
    heading, *body = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([heading, "|---" * len(rows[0]) + "|", *body])


def _by_task(runs: Sequence[Record]) -> dict[str, str]:
    """The cells of one arm's mean measures, by the tasks' titles."""
    measures: dict[str, list[float]] = {}
    for run in runs:
        measures.setdefault(title(run["task"]), []).append(records.measure(run))
    return {task: f"{np.mean(x):.0f}" for task, x in sorted(measures.items())}
