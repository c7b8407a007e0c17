"""A report's tables for a paper: methods against tasks, and against test conditions."""

import collections
import math
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from latentmdp.studies.reports import conditions, metrics, published, statistics
from latentmdp.studies.reports.comparison import Comparison
from latentmdp.studies.reports.conditions import Condition, Score
from latentmdp.studies.reports.results import Result
from latentmdp.studies.reports.sections import Section

_CELL = (
    "A cell is the mean of the finished seeds, ± the half-width of its 95% interval from Student's "
    "t, with the number of seeds in brackets."
)


class _Row(NamedTuple):
    names: tuple[str, ...]  # The method, and maybe a task. Rows with the same task are rivals.
    cells: Mapping[str, Sequence[Score]]
    ours: bool = True


def by_task(comparison: Comparison) -> Section:
    """With a row for each published agent, on the tasks where every run followed its protocol."""
    cells = comparison.each(lambda result: Score(result.score or 0, result.cut))
    rows = [_Row((method,), row) for method, row in cells.items()]
    theirs: dict[str, dict[str, list[Score]]] = {}
    for task, by_agent in _published(comparison).items():
        for agent, score in by_agent.items():
            theirs.setdefault(f"{agent}, published", {})[task] = [Score(score)]
    rows += [_Row((agent,), row, ours=False) for agent, row in theirs.items()]
    text = f"The {comparison.label} at the end. {_CELL}"
    text += " Published scores are means after as many frames, on the same task." * bool(theirs)
    return _grid(
        Section("table", "Methods and tasks", text, None, ["method"], []), rows, comparison
    )


def beside_published(comparison: Comparison) -> Iterator[Section]:
    """A table for each length with published scores that `by_task` does not already show."""
    shown, wanted = _published(comparison), set()
    stages = collections.defaultdict(list)
    for result in comparison.finished:
        for frames, stage in published.stages(result):
            stages[frames].append(stage)
            if result.task not in shown or stage.last != result.last:
                wanted.add(frames)
    for frames in sorted(wanted):
        table, length = by_task(Comparison(stages[frames])), f"{frames // 1000}k"
        yield table._replace(
            name=f"published_{length}",
            title=f"Beside published scores at {length} frames",
            text=table.text.replace(
                "the end", f"{length} frames, in the runs under their protocol"
            ),
        )


def human_normalised(comparison: Comparison) -> Iterator[Section]:
    scale = comparison.human_scale()
    if not (games := list(scale.ends)):
        return
    rows = []
    for method, by_game in comparison.scores.items():
        runs = [scale(game, by_game[game]) for game in games]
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
    yield Section("human", "Human-normalised scores", text, None, header, rows, for_paper=True)


def by_condition(comparison: Comparison) -> Iterator[Section]:
    if comparison.metric != "eval/return":
        return
    tested = [(result, _conditions(result)) for result in comparison.finished]
    labels = conditions.labels(condition for _, scores in tested for condition in scores)
    if len(labels) < 2:
        return
    header = ["method", "task"][: 1 + (len({result.task for result, _ in tested}) > 1)]
    cells: dict[tuple[str, ...], dict[str, list[Score]]] = {}
    for result, scores in tested:
        row = cells.setdefault((result.method, result.task)[: len(header)], {})
        for condition, score in scores.items():
            row.setdefault(labels[condition], []).append(score)
    text = f"The return at the last checkpoint, under each test condition. {_CELL}"
    empty = Section("conditions", "Methods and conditions", text, None, header, [])
    yield _grid(empty, [_Row(*row) for row in cells.items()], comparison, of_tasks=False)
    if any(label != condition.name for condition, label in labels.items()):
        text = "Conditions share a column only if they agree on all of these."
        rows = [(label, "; ".join(x.definition + x.changes)) for x, label in labels.items()]
        title = "What each condition changes"
        yield Section("condition_settings", title, text, None, ("condition", "bindings"), rows)


def _conditions(result: Result) -> dict[Condition, Score]:
    own = {Condition("as trained"): Score(result.score or 0, result.cut)}
    own |= conditions.scores(result.last, result.settings.get("train.conditions") or {})
    return own | {key: score for key, score in result.tested.items() if key not in own}


def _published(comparison: Comparison) -> dict[str, dict[str, float]]:
    """By task and then by agent, the published scores that suit every run on that task."""
    found = collections.defaultdict(list)
    for result in comparison.finished:
        found[result.task].append(published.scores(result))
    return {task: x[0] for task, x in found.items() if x[0] and x.count(x[0]) == len(x)}


def _grid(
    empty: Section, rows: Sequence[_Row], comparison: Comparison, of_tasks: bool = True
) -> Section:
    """Fills a table, adds the mean of the columns that all our rows have, and marks the best."""
    columns = list(dict.fromkeys(column for row in rows for column in row.cells))
    means = [{c: fmean(x.value for x in row.cells[c]) for c in row.cells} for row in rows]
    values = [[mean.get(column) for mean in means] for column in columns]
    texts = [_cells(rows, column) for column in columns]
    text = empty.text

    shared = [x for x in columns if all(x in row.cells for row in rows if row.ours)]
    if len(shared) > 1:
        scale = comparison.scale() if of_tasks else None
        overall = [
            fmean(scale(x, mean[x]) if scale else mean[x] for x in shared)
            if mean.keys() >= set(shared)
            else None
            for mean in means
        ]
        decimals = _decimals([x for x in overall if x is not None])
        values.append(overall)
        texts.append(["" if x is None else f"{x:.{decimals}f}" for x in overall])
        name = "mean" if shared == columns else f"mean of {len(shared)}"
        text += f" The last column is the mean of these: {', '.join(shared)}."
        columns.append(f"{name}, {scale.name}" if scale and scale.name else name)

    sign = 0 if comparison.unlike else metrics.direction(comparison.metric)
    best = {
        (row, column)
        for column, own in enumerate(values, len(empty.header))
        for row in (_best(rows, own, sign) if sign else ())
    }
    text += " The best of our means is bold." * bool(best)
    if comparison.unlike:
        text += f" None is marked best, since the tests differ in {', '.join(comparison.unlike)}."
    if any(x.cut for row in rows for scores in row.cells.values() for x in scores):
        text += " † marks evaluations in which some episodes were cut at train.eval_max_steps."
    filled = [
        (*row.names, *(cell.replace("-", "−") for cell in cells))
        for row, cells in zip(rows, zip(*texts, strict=True), strict=True)
    ]
    header = (*empty.header, *columns)
    return empty._replace(text=text, header=header, rows=filled, for_paper=True, best=best)


def _best(rows: Sequence[_Row], values: Sequence[float | None], sign: int) -> Iterator[int]:
    """The rows that lead their rivals in one column."""
    rivals: dict[tuple[str, ...], dict[int, float]] = {}
    for index, (row, value) in enumerate(zip(rows, values, strict=True)):
        if row.ours and value is not None:
            rivals.setdefault(row.names[1:], {})[index] = sign * value
    for group in rivals.values():
        if (top := max(group.values())) > min(group.values()):
            yield from (index for index, value in group.items() if value == top)


def _cells(rows: Sequence[_Row], column: str) -> list[str]:
    decimals = _decimals([x.value for row in rows if row.ours for x in row.cells.get(column, ())])

    def cell(scores: Sequence[Score], ours: bool) -> str:
        if not ours:
            return f"{scores[0].value:g}"
        mean, half = statistics.mean_interval([x.value for x in scores])
        interval = f" ± {half:.{decimals}f}" if len(scores) > 1 else ""
        return f"{mean:.{decimals}f}{interval} ({len(scores)})" + "†" * any(x.cut for x in scores)

    return [cell(row.cells[column], row.ours) if column in row.cells else "" for row in rows]


def _decimals(values: Sequence[float]) -> int:
    """Enough for three figures of the largest."""
    return min(max(2 - math.floor(math.log10(max(map(abs, values)) or 1)), 0), 6)
