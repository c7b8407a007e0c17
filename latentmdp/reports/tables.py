"""A report's tables for a paper: methods against tasks, and against test conditions."""

import math
from collections.abc import Iterator, Mapping, Sequence

from latentmdp.reports import statistics
from latentmdp.reports.results import ANGLE, Result
from latentmdp.reports.sections import Section

_CELL = (
    "A cell is the mean of the finished seeds, ± the half-width of its 95% interval from Student's "
    "t, with the number of seeds in brackets."
)
_OWN = "as trained"


def sections(results: Sequence[Result]) -> Iterator[Section]:
    counted = [result for result in results if result.counts]
    scores: dict[str, dict[str, list[float]]] = {}
    for result in counted:
        scores.setdefault(result.method, {}).setdefault(result.task, []).append(result.score or 0)
    if scores:
        yield _grid("table", "Methods and tasks", _CELL, scores)

    tested: dict[str, dict[str, list[float]]] = {}
    several = len({result.task for result in counted}) > 1
    for result in (result for result in counted if result.metric == "eval/return"):
        row = tested.setdefault(f"{result.method}, {result.task}" if several else result.method, {})
        for name, score in ({_OWN: result.score or 0} | _conditions(result)).items():
            row.setdefault(name, []).append(score)
    if any(len(row) > 1 for row in tested.values()):
        text = f"The return at the last evaluation, under each test condition. {_CELL}"
        yield _grid("conditions", "Methods and conditions", text, tested)


def _conditions(result: Result) -> dict[str, float]:
    last = next(line for line in reversed(result.lines) if result.metric in line)
    scores = {
        name.removeprefix("eval/return/"): score
        for name, score in (result.tested | last).items()
        if name.startswith("eval/return/") and not name.startswith(ANGLE)
    }
    return dict(sorted(scores.items()))


def _grid(
    name: str, title: str, text: str, cells: Mapping[str, Mapping[str, Sequence[float]]]
) -> Section:
    columns = list(dict.fromkeys(column for row in cells.values() for column in row))
    # The means of a column have the same decimals, enough for three figures of the largest.
    largest = {c: max(abs(x) for row in cells.values() for x in row.get(c, [0])) for c in columns}
    decimals = {c: min(max(2 - math.floor(math.log10(x or 1)), 0), 6) for c, x in largest.items()}
    rows = [
        (method, *(_cell(row[x], decimals[x]) if x in row else "" for x in columns))
        for method, row in cells.items()
    ]
    return Section(name, title, text, None, ("method", *columns), rows, for_paper=True)


def _cell(scores: Sequence[float], decimals: int) -> str:
    mean, half = statistics.mean_interval(scores)
    interval = f" ± {half:.{decimals}f}" if len(scores) > 1 else ""
    return f"{mean:.{decimals}f}{interval} ({len(scores)})".replace("-", "−")
