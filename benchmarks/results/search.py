"""Makes the choices that control/claims/README.md leaves to the search, from the search's records.

python -m benchmarks.results.search
"""

import itertools
from pathlib import Path
from typing import NamedTuple

from scipy import stats

from benchmarks.results import claims, records

_LATER = "MICo", "SimSR", "Self-prediction"
_NEEDED = {"walker_stand": 600, "walker_walk": 180}  # Four times a random policy's return.


class Tried(NamedTuple):
    """One objective at one weight."""

    measure: float  # The geometric mean over its runs, so that the tasks count alike.
    binding: str
    long_enough: bool  # Whether each run ended at the return that its task needs.


def report(folder: Path) -> str:
    """It chooses nothing until every planned run has a record."""
    study, methods = records.study_of(folder), records.read(folder)
    planned = len(study.configs) * len(study.bindings) * len(study.tasks) * len(study.seeds)
    if (recorded := sum(map(len, methods.values()))) < planned:
        return f"{recorded} of {planned} runs are recorded."
    tried: dict[str, list[Tried]] = {name: [] for name in study.configs}
    for name, binding in itertools.product(study.configs, study.bindings):
        runs = methods[f"{name}, {binding}"]
        ends_high = all(run["eval/return"] >= _NEEDED[run["task"]] for run in runs)
        tried[name].append(Tried(stats.gmean([*map(claims.measure, runs)]), binding, ends_high))
    best = {name: max(row) for name, row in tried.items()}
    lines = [
        f"| Objective | {' | '.join(study.bindings)} |",
        "|---" * (len(study.bindings) + 1) + "|",
    ]
    for name, row in tried.items():
        cells = (f"**{x.measure:.0f}**" if x is best[name] else f"{x.measure:.0f}" for x in row)
        lines.append(f"| {name} | {' | '.join(cells)} |")
    length = "are long enough" if max(best.values()).long_enough else "must be longer"
    later = max(_LATER, key=best.__getitem__)
    return "\n".join([*lines, "", f"The best later method is {later}. The runs {length}."])


if __name__ == "__main__":
    print(report(claims.ROOT / "control/claims/search"))
