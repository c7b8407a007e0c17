"""Draws `curve.png`: scores, loss terms and the latent's health against frames."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib.ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

Lines = Sequence[Mapping[str, float]]
_PANELS = {
    "Return": ("eval/return", "train/return"),
    "Probes": ("probe/",),
    "Losses": ("loss/",),
    "Representation": ("latent/",),
}


def series(lines: Lines, name: str) -> tuple[list[float], list[float]]:
    """The frames at which `name` was logged, and its values."""
    having = [line for line in lines if name in line]
    return [line["frames"] for line in having], [line[name] for line in having]


def label_frames(axes: Axes) -> None:
    axes.set_xlabel("frames")
    axes.xaxis.set_major_formatter(matplotlib.ticker.EngFormatter(sep=""))
    axes.grid(alpha=0.25)


def draw(lines: Lines, title: str, path: Path) -> None:
    logged = list(dict.fromkeys(name for line in lines for name in line))
    panels = {
        heading: names
        for heading, prefixes in _PANELS.items()
        if (names := [name for name in logged if name.startswith(prefixes)])
    } or {"Return": []}
    # Training waits for this picture. Fixed margins and plain labels make it quick to draw.
    figure = Figure(figsize=(4.4 * len(panels), 3.6))
    margin = 0.16 / len(panels)
    figure.subplots_adjust(margin, 0.13, 1 - margin / 4, 0.84, wspace=0.2)
    figure.suptitle(title, parse_math=False)
    for index, (heading, names) in enumerate(panels.items()):
        axes = figure.add_subplot(1, len(panels), index + 1, title=heading)
        for name in names:
            frames, values = series(lines, name)
            style = {"linewidth": 1.0, "marker": "." if len(frames) < 3 else ""}
            if name == "eval/return":
                style = {"linewidth": 2.2, "marker": "o", "color": "black", "zorder": 3}
            label = (
                name.removeprefix("eval/return/") if heading == "Return" else name.split("/")[-1]
            )
            axes.plot(frames, values, label=label, **style)  # type: ignore[arg-type]
        if heading == "Losses":
            axes.set_yscale("symlog", linthresh=0.01)
            axes.yaxis.set_major_formatter("{x:g}")
        if names:
            axes.legend(fontsize="x-small", framealpha=0.7)
        label_frames(axes)
    figure.savefig(path, dpi=100)
