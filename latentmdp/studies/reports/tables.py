"""A report's tables for a paper: methods against tasks, and against test conditions."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from latentmdp.studies.reports import published, statistics
from latentmdp.studies.reports.results import ANGLE, Result
from latentmdp.studies.reports.sections import Section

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
        yield _with_published(_grid("table", "Methods and tasks", _CELL, scores), counted)
    if normalised := _human_normalised(counted):
        yield normalised

    tested: dict[str, dict[str, list[float]]] = {}
    several = len({result.task for result in counted}) > 1
    for result in (result for result in counted if result.metric == "eval/return"):
        row = tested.setdefault(f"{result.method}, {result.task}" if several else result.method, {})
        for name, score in ({_OWN: result.score or 0} | _conditions(result)).items():
            row.setdefault(name, []).append(score)
    if any(len(row) > 1 for row in tested.values()):
        text = f"The return at the last evaluation, under each test condition. {_CELL}"
        yield _grid("conditions", "Methods and conditions", text, tested)


def _with_published(table: Section, results: Sequence[Result]) -> Section:
    """Adds a row for each published agent, on the tasks where every run followed its protocol."""
    theirs: dict[str, dict[str, float]] = {}
    for task in table.header[1:]:
        first, *others = (published.scores(x) for x in results if x.task == task)
        for name, score in first.items() if all(x == first for x in others) else ():
            theirs.setdefault(f"{name}, published", {})[task] = score
    rows = [
        (name, *(f"{row[x]:g}".replace("-", "−") if x in row else "" for x in table.header[1:]))
        for name, row in theirs.items()
    ]
    note = " Published scores are means under the same protocol." * bool(rows)
    return table._replace(text=table.text + note, rows=[*table.rows, *rows])


def _human_normalised(results: Sequence[Result]) -> Section | None:
    scaled: dict[str, dict[str, list[float]]] = {}
    for result in (result for result in results if result.env == "AtariEnv"):
        if ends := published.random_and_human(result.task):
            score = ((result.score or 0) - ends[0]) / (ends[1] - ends[0])
            scaled.setdefault(result.method, {}).setdefault(result.task, []).append(score)
    if not (games := sorted(set.intersection(*map(set, scaled.values()))) if scaled else []):
        return None
    rows = []
    for method, by_game in scaled.items():
        runs = [np.array(by_game[game]) for game in games]
        means, middle = [x.mean() for x in runs], statistics.interquartile_mean(runs)
        figures = np.mean(means), np.median(means), *middle
        cells = ("" if x is None else f"{x:.3f}".replace("-", "−") for x in figures)
        rows.append((method, str(len(games)), *cells))
    text = (
        "A random policy scores 0 and a human 1. The mean and the median are over the games, and "
        "the interquartile mean, with its bootstrap interval, is over all runs. It covers the "
        f"games of Atari 100k that each of these methods has finished: {', '.join(games)}."
    )
    header = "method", "games", "mean", "median", "interquartile mean", "95% low", "95% high"
    return Section("human", "Human-normalised scores", text, None, header, rows, for_paper=True)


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
