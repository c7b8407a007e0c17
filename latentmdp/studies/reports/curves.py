"""The sections that follow each run: over its length, over camera angles, and in its latent."""

import collections
from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from latentmdp.studies.reports import conditions, plots
from latentmdp.studies.reports.comparison import Comparison
from latentmdp.studies.reports.plots import Colors, Trace
from latentmdp.studies.reports.sections import Section

_LINES = (
    f"A thick line is the mean of the finished seeds. With {plots.FEWEST_FOR_BAND} or more, its "
    "band is that mean's 95% interval from Student's t. With fewer, each seed is a thin line."
)
_REPRESENTATION = (
    *("probe/pose_r2", "untrained/pose_r2", "probe/reward_r2", "untrained/reward_r2"),
    *("latent/denoising_factor", "model/error_at_1", "model/no_change_error_at_1"),
)


def figure(comparison: Comparison, color: Colors) -> Figure:
    panels = collections.defaultdict(list)
    for result in comparison.results:
        panels[result.task].append(Trace(result.method, *result.curve, result.counts))
    return plots.bands(dict(sorted(panels.items())), color, comparison.unit, comparison.label)


def scores(comparison: Comparison, color: Colors) -> Iterator[Section]:
    tail = f"mean over the last tenth of its {comparison.unit}"
    score = tail if comparison.metric.startswith("train/") else "last value"
    yield Section(
        "scores",
        "Scores",
        f"{_LINES} Dotted lines are single runs that have not finished. A run's score is its "
        f"{score}.",
        figure(comparison, color),
        ("method", "task", "seeds", "mean", "lowest", "highest"),
        [
            (method, task, len(x), np.mean(x), min(x), max(x))
            for method, by_task in comparison.scores.items()
            for task, x in by_task.items()
        ],
    )
    rows = [
        (result.method, result.task, result.seed, result.metric, *point)
        for result in comparison.results
        for point in zip(*result.curve, strict=True)
    ]
    header = ("method", "task", "seed", "metric", comparison.unit, "value")
    text = "Every point of every run's curve, to draw in your own style."
    yield Section("curves", "Curves", text, None, header, rows, on_page=False)


def representations(comparison: Comparison) -> Iterator[Section]:
    finals = comparison.each(lambda x: {key: v for line in x.lines for key, v in line.items()})
    rows = [
        (method, task, name, len(values), np.mean(values), min(values), max(values))
        for name in _REPRESENTATION
        for method, by_task in finals.items()
        for task, seeds in by_task.items()
        if (values := [final[name] for final in seeds if name in final])
    ]
    if rows:
        yield Section(
            "representations",
            "The latent",
            "The last values of each finished run. A probe's R² and the denoising factor are best "
            "at 1. The model's error is a share of the latent's variance, and should be below "
            "that of predicting no change. Untrained figures are from before the first update.",
            None,
            ("method", "task", "measure", "seeds", "mean", "lowest", "highest"),
            rows,
        )


def angles(comparison: Comparison, color: Colors) -> Iterator[Section]:
    traces = collections.defaultdict(list)
    for result in comparison.finished if comparison.metric == "eval/return" else ():
        found = ((conditions.ANGLE.fullmatch(key), x) for key, x in result.last.items())
        if len(points := sorted((float(match[1]), x) for match, x in found if match)) > 1:
            across, returns = zip(*points, strict=True)
            traces[result.method, result.task].append(Trace(result.method, across, returns))
    panels: dict[str, list[Trace]] = {}
    rows = []
    for (method, task), own in traces.items():
        panels.setdefault(task, []).extend(own)
        x, y = plots.band(own)
        rows += [(method, task, *row) for row in zip(x, y.mean(0), y.min(0), y.max(0), strict=True)]
    if panels:
        yield Section(
            "angles",
            "Return against camera angle",
            f"At the last evaluation. {_LINES}",
            plots.bands(panels, color, "camera angle, degrees", comparison.label),
            ("method", "task", "angle", "mean", "lowest", "highest"),
            rows,
        )
