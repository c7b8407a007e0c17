"""Draws `curve.png`: scores, loss terms and the latent's health against frames."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib.ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

Lines = Sequence[Mapping[str, float]]
_SIGNED = "Losses that can be negative"
# Each panel's metrics, and whether they may span so many powers of ten as to need a log axis.
_PANELS = {
    "Return": (("eval/return", "train/return"), False),
    "Losses": (("loss/",), True),
    _SIGNED: ((), False),
    "Gradients on the encoder": (("gradient/",), True),
    "The latent's spread": (("latent/spread",), True),
    "Probes (1 is best)": (("probe/", "latent/denoising_factor"), False),
    "The model's error, over the latent's variance": (("model/",), True),
}
_MOST_COLUMNS = 4


def series(lines: Lines, name: str) -> tuple[list[float], list[float]]:
    """The frames at which `name` was logged, and its values."""
    having = [line for line in lines if name in line]
    return [line["frames"] for line in having], [line[name] for line in having]


def label_frames(axes: Axes) -> None:
    axes.set_xlabel("frames")
    axes.xaxis.set_major_formatter(matplotlib.ticker.EngFormatter(sep=""))
    axes.grid(alpha=0.25)


def panels(lines: Lines) -> dict[str, list[str]]:
    """The metrics that each panel shows. A panel with none is left out."""
    logged = list(dict.fromkeys(name for line in lines for name in line))
    found = {
        heading: [name for name in logged if name.startswith(prefixes)]
        for heading, (prefixes, _) in _PANELS.items()
    }
    found[_SIGNED] = [name for name in found["Losses"] if min(series(lines, name)[1]) < 0]
    found["Losses"] = [name for name in found["Losses"] if name not in found[_SIGNED]]
    return {heading: names for heading, names in found.items() if names} or {"Return": []}


def draw(lines: Lines, title: str, path: Path, unit: str = "frames") -> None:
    shown = panels(lines)
    rows = math.ceil(len(shown) / _MOST_COLUMNS)
    columns = math.ceil(len(shown) / rows)
    # Training waits for this picture. Fixed margins and plain labels make it quick to draw.
    figure = Figure(figsize=(4.4 * columns, 3.5 * rows + 0.2))
    margin = 0.16 / columns
    figure.subplots_adjust(margin, 0.14 / rows, 1 - margin / 4, 1 - 0.17 / rows, 0.22, 0.38)
    figure.suptitle(title, parse_math=False)
    for index, (heading, names) in enumerate(shown.items()):
        axes = figure.add_subplot(rows, columns, index + 1, title=heading)
        _draw_panel(axes, lines, names, may_use_log=_PANELS[heading][1])
        axes.set_xlabel(unit)
    figure.savefig(path, dpi=100)


def _draw_panel(axes: Axes, lines: Lines, names: Sequence[str], may_use_log: bool) -> None:
    positive = []
    for name in names:
        frames, values = series(lines, name)
        positive += [value for value in values if value > 0]
        style = {"linewidth": 1.0, "marker": "." if len(frames) < 3 else ""}
        if name == "eval/return":
            style = {"linewidth": 2.2, "marker": "o", "color": "black", "zorder": 3}
        label = name if name.endswith("/return") else name.rpartition("/")[2]
        axes.plot(frames, values, label=label, **style)  # type: ignore[arg-type]
    if "latent/spread" in names:
        for untrained in series(lines, "untrained/spread")[1]:
            axes.axhline(untrained, color="grey", linestyle="--", linewidth=1, label="untrained")
            positive += [untrained] if untrained else []
    if may_use_log and positive and max(positive) > 30 * min(positive):
        axes.set_yscale("log", nonpositive="mask")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_locator(matplotlib.ticker.NullLocator())
    if names:
        axes.legend(fontsize="x-small", framealpha=0.7)
    label_frames(axes)
