"""A report's figures."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from latentmdp.evaluation.pictures.curves import label_frames
from latentmdp.studies.reports.markup import drawn
from latentmdp.studies.reports.statistics import Estimate, mean_interval

Colors = Mapping[str, Any]  # By method.
FEWEST_FOR_BAND = 5  # The interval of fewer seeds is several times as wide as their spread.
_COLUMNS = 4


class Trace(NamedTuple):
    """One run's line in a panel."""

    method: str
    x: Sequence[float]
    y: Sequence[float]
    finished: bool = True


def colors(methods: Sequence[str]) -> dict[str, Any]:
    paired = matplotlib.colormaps["tab20"].colors  # type: ignore[attr-defined]
    palette = paired[::2] + paired[1::2]
    return {method: palette[index % len(palette)] for index, method in enumerate(methods)}


def band(traces: Sequence[Trace]) -> tuple[np.ndarray, np.ndarray]:
    """Points within the span of all the traces, and each one's values there [traces, points]."""
    start, stop = max(t.x[0] for t in traces), min(t.x[-1] for t in traces)
    x = np.unique(np.clip(max((trace.x for trace in traces), key=len), min(start, stop), stop))
    return x, np.array([np.interp(x, trace.x, trace.y) for trace in traces])


def bands(panels: Mapping[str, Sequence[Trace]], color: Colors, across: str, up: str) -> Figure:
    """In each panel, each method's mean, with its 95% interval or with its few seeds.

    Unfinished runs are dotted and stand alone.
    """
    present = {trace.method for traces in panels.values() for trace in traces}
    color = {method: own for method, own in color.items() if method in present}
    columns = min(len(panels), _COLUMNS)
    rows = math.ceil(len(panels) / columns)
    legend_rows = math.ceil(len(color) / _legend_columns(color))
    size = (max(3.4 * columns, 6.4), (2.7 if columns > 1 else 3.6) * rows + 0.25 * legend_rows)
    figure = Figure(figsize=size, layout="constrained")
    for index, (title, traces) in enumerate(panels.items()):
        axes = figure.add_subplot(rows, columns, index + 1, title=drawn(title))
        axes.set_ylabel(drawn(up) if index % columns == 0 else "")
        finished: dict[str, list[Trace]] = {}
        for trace in traces:
            if trace.finished:
                finished.setdefault(trace.method, []).append(trace)
            else:
                axes.plot(trace.x, trace.y, ":.", color=color[trace.method], linewidth=1, ms=2)
        for method, seeds in finished.items():
            _draw_seeds(axes, seeds, color[method])
        if across in ("frames", "updates"):
            label_frames(axes)
        axes.grid(alpha=0.25)
        axes.set_xlabel(across)
    _legend(figure, color)
    return figure


def _draw_seeds(axes: Axes, seeds: Sequence[Trace], color: Any) -> None:
    x, y = band(seeds)
    mean, half = mean_interval(y)
    axes.plot(x, mean, color=color, marker="o" if len(x) < 10 else "", ms=3)
    if len(seeds) >= FEWEST_FOR_BAND:
        # A band over a single point has no width, so it is drawn as a bar.
        width = 8 * (len(x) == 1)
        axes.fill_between(x, mean - half, mean + half, color=color, alpha=0.18, linewidth=width)
    elif len(seeds) > 1:
        for seed in seeds:
            style = "_" if len(seed.x) == 1 else "-"
            axes.plot(seed.x, seed.y, style, color=color, alpha=0.55, linewidth=0.6, zorder=1.5)


def profiles(
    steps: Mapping[str, tuple[np.ndarray, np.ndarray]], color: Colors, label: str
) -> Figure:
    """For each method, some scores, and the share of its runs that score above each."""
    color = {method: color[method] for method in steps}
    height = 3.4 + 0.25 * len(color) / _legend_columns(color)
    figure = Figure(figsize=(6.4, height), layout="constrained")
    axes = figure.add_subplot(xlabel=drawn(label), ylabel="share of runs that score more")
    every = np.concatenate([scores for scores, _ in steps.values()])
    start, stop = every.min() - 0.05 * (np.ptp(every) or 1), every.max()
    for method, (scores, shares) in steps.items():
        axes.step([start, *scores, stop], [1, *shares, 0], where="post", color=color[method])
    axes.grid(alpha=0.25)
    _legend(figure, color)
    return figure


def intervals(
    estimates: Sequence[tuple[str, Estimate]], label: str, mark: float | None = None
) -> Figure:
    """A row for each estimate, whose name is `drawn` already. `mark` is the value of no effect."""
    names = [name for name, _ in estimates]
    width = 5 + 0.07 * max(map(len, names))
    figure = Figure(figsize=(width, 0.9 + 0.35 * len(estimates)), layout="constrained")
    axes = figure.subplots()
    for row, (_, (value, low, high)) in enumerate(estimates):
        if low is not None and high is not None:
            axes.plot([low, high], [row, row], color="C0", alpha=0.45, lw=9, solid_capstyle="butt")
        axes.plot(value, row, "|", color="black", ms=13, mew=2)
    if mark is not None:
        axes.axvline(mark, color="0.5", linestyle="--", linewidth=1)
    _name_rows(axes, names, label)
    return figure


def bars(values: Mapping[str, Mapping[str, float]], color: Colors, label: str) -> Figure:
    """For each row, a bar for each series that has it. `values` is by series and then by row."""
    rows = list(dict.fromkeys(row for series in values.values() for row in series))
    height = 1.4 + len(rows) * (0.08 + 0.09 * len(values)) + 0.12 * len(values)
    figure = Figure(figsize=(7, height), layout="constrained")
    axes, thickness = figure.subplots(), 0.8 / len(values)
    for index, (name, series) in enumerate(values.items()):
        places = [rows.index(row) - 0.4 + (index + 0.5) * thickness for row in series]
        axes.barh(places, list(series.values()), thickness, color=color[name])
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_xscale("symlog", linthresh=100)
    axes.xaxis.set_major_formatter("{x:g}")
    _name_rows(axes, [drawn(row) for row in rows], label)
    _legend(figure, {name: color[name] for name in values})
    return figure


def _name_rows(axes: Axes, names: Sequence[str], label: str) -> None:
    axes.set_yticks(range(len(names)), names)
    axes.set(ylim=(len(names) - 0.5, -0.5), xlabel=drawn(label))
    axes.grid(axis="x", alpha=0.25)


def _legend(figure: Figure, color: Colors) -> None:
    handles = [Line2D([], [], color=own, linewidth=3) for own in color.values()]
    names, columns = [drawn(method, formulas=True) for method in color], _legend_columns(color)
    figure.legend(handles, names, loc="outside lower center", ncols=columns, frameon=False)


def _legend_columns(color: Colors) -> int:
    return 2 if max(map(len, color)) < 36 else 1
