"""Draws `model.png`: the model's errors step by step, and its values against the bound."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure


def draw(title: str, errors: Mapping[str, np.ndarray], values: Mapping[str, float]) -> Figure:
    """`errors` has a curve for each label, from one step on. `values` has a bar for each."""
    columns = 2 if values else 1
    figure = Figure(figsize=(5.4 * columns, 3.8), layout="constrained")
    figure.suptitle(title, parse_math=False)
    axes = figure.add_subplot(1, columns, 1, title="Errors on episodes that it has not seen")
    for label, curve in errors.items():
        axes.plot(np.arange(1, len(curve) + 1), curve, marker=".", label=label)
    axes.axhline(1, color="grey", linestyle="--", linewidth=1, label="Predicting the mean")
    axes.set(xlabel="steps ahead", ylabel="squared error over the variance", ylim=(0, None))
    axes.locator_params("x", integer=True)
    axes.legend(fontsize="small")
    axes.grid(alpha=0.25)
    if values:
        axes = figure.add_subplot(1, 2, 2, title="The policy's value in the model")
        bars = axes.barh(list(values), list(values.values()), color="0.55")
        axes.bar_label(bars, [f"{x:,.1f}" for x in values.values()], padding=3)
        axes.set_xlabel("discounted return")
        axes.margins(x=0.2)
        axes.invert_yaxis()
    return figure
