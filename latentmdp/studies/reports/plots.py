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
from latentmdp.studies.reports.statistics import Estimate, mean_interval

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
    """The points that all the traces span, and each trace's values at them [traces, points]."""
    x = np.unique(np.concatenate([trace.x for trace in traces]))
    x = x[(x >= max(t.x[0] for t in traces)) & (x <= min(t.x[-1] for t in traces))]
    return x, np.array([np.interp(x, trace.x, trace.y) for trace in traces])


def bands(
    panels: Mapping[str, Sequence[Trace]], color: Mapping[str, Any], across: str, up: str
) -> Figure:
    """In each panel, each method's mean with its 95% interval.

    Unfinished runs are dotted and stand alone.
    """
    columns = min(len(panels), _COLUMNS)
    rows = math.ceil(len(panels) / columns)
    legend_rows = math.ceil(len(color) / 2)
    size = (max(3.4 * columns, 6.4), (2.7 if columns > 1 else 3.6) * rows + 0.25 * legend_rows)
    figure = Figure(figsize=size, layout="constrained")
    for index, (title, traces) in enumerate(panels.items()):
        axes = figure.add_subplot(rows, columns, index + 1, title=title, xlabel=across)
        axes.set_ylabel(up if index % columns == 0 else "")
        for method, own in color.items():
            if finished := [t for t in traces if t.method == method and t.finished]:
                x, y = band(finished)
                axes.plot(x, y.mean(0), color=own, marker="o" if len(x) < 10 else "", ms=3)
                mean, half = mean_interval(y)
                edges = mean - half, mean + half
                # A band over a single point has no width, so it is drawn as a bar.
                axes.fill_between(x, *edges, color=own, alpha=0.18, linewidth=8 * (len(x) == 1))
        for trace in (trace for trace in traces if not trace.finished):
            axes.plot(trace.x, trace.y, ":.", color=color[trace.method], linewidth=1, ms=2)
        axes.grid(alpha=0.25)
        if across in ("frames", "updates"):
            label_frames(axes)
            axes.set_xlabel(across)
        # The interval of two or three seeds can be so wide as to flatten every line.
        values = np.concatenate([trace.y for trace in traces])
        (low, high), room = axes.get_ylim(), 0.25 * np.ptp(values)
        if room:
            axes.set_ylim(max(low, values.min() - room), min(high, values.max() + room))
    _legend(figure, color)
    return figure


def profiles(
    thresholds: np.ndarray, shares: Mapping[str, np.ndarray], color: Mapping[str, Any], label: str
) -> Figure:
    """For each method, the share of its runs that score above each threshold."""
    figure = Figure(figsize=(6.4, 3.4 + 0.125 * len(shares)), layout="constrained")
    axes = figure.add_subplot(xlabel=label, ylabel="share of runs that score more")
    for method, share in shares.items():
        axes.step(thresholds, share, where="post", color=color[method])
    axes.grid(alpha=0.25)
    _legend(figure, {method: color[method] for method in shares})
    return figure


def intervals(estimates: Mapping[str, Estimate], label: str, mark: float | None = None) -> Figure:
    """A row for each estimate. `mark` is the value of no effect."""
    width = 5 + 0.07 * max(map(len, estimates))
    figure = Figure(figsize=(width, 0.9 + 0.35 * len(estimates)), layout="constrained")
    axes = figure.subplots()
    for row, (value, low, high) in enumerate(estimates.values()):
        if low is not None and high is not None:
            axes.plot([low, high], [row, row], color="C0", alpha=0.45, lw=9, solid_capstyle="butt")
        axes.plot(value, row, "|", color="black", ms=13, mew=2)
    if mark is not None:
        axes.axvline(mark, color="0.5", linestyle="--", linewidth=1)
    _name_rows(axes, list(estimates), label)
    return figure


def bars(values: Mapping[str, Mapping[str, float]], color: Mapping[str, Any], label: str) -> Figure:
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
    _name_rows(axes, rows, label)
    _legend(figure, {name: color[name] for name in values})
    return figure


def _name_rows(axes: Axes, names: Sequence[str], label: str) -> None:
    axes.set_yticks(range(len(names)), names)
    axes.set(ylim=(len(names) - 0.5, -0.5), xlabel=label)
    axes.grid(axis="x", alpha=0.25)


def _legend(figure: Figure, color: Mapping[str, Any]) -> None:
    handles = [Line2D([], [], color=own, linewidth=3) for own in color.values()]
    columns = 2 if max(map(len, color)) < 36 else 1
    figure.legend(handles, list(color), loc="outside lower center", ncols=columns, frameon=False)
