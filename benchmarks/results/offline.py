"""Tables of the offline study, where each objective alone trains an encoder on one dataset."""

from collections.abc import Sequence

import numpy as np

from benchmarks.results import verdicts
from benchmarks.results.records import Record
from benchmarks.results.standings import Methods, table

_FIGURES = {
    "Pose R²": "probe/pose_r2",
    "Reward R²": "probe/reward_r2",
    "Denoising factor": "latent/denoising_factor",
}


def figures(methods: Methods) -> str:
    """Each objective's figures, with intervals that are corrected for all the table's cells.

    The last row has the probes before the first update, which a seed makes alike for every arm.
    """
    values = {name: list(_values(runs)) for name, runs in methods.items()}
    runs = next(iter(methods.values()))
    values["Untrained"] = [[run[f"untrained/{x}_r2"] for run in runs] for x in ("pose", "reward")]
    return _intervals("Objective", values, ".2f")


def changes(methods: Methods, whole: str) -> str:
    """How each arm named "WHOLE, ..." differs from `whole` on the same seeds."""
    values = {
        name.removeprefix(f"{whole}, "): list(_values(runs) - _values(methods[whole]))
        for name, runs in methods.items()
        if name.startswith(f"{whole}, ")
    }
    return _intervals(f"{whole} with", values, "+.3f")


def _values(runs: Sequence[Record]) -> np.ndarray:
    """[figures, seeds]."""
    return np.array([[run[key] for run in runs] for key in _FIGURES.values()])


def _intervals(corner: str, values: dict[str, list[Sequence[float]]], spec: str) -> str:
    level = 1 - 0.05 / sum(map(len, values.values()))
    rows = [[corner, *(f"{title} ({level:.1%} interval)" for title in _FIGURES)]]
    for name, columns in values.items():
        cells = [format(verdicts.mean(seeds, level), spec) for seeds in columns]
        rows.append([name, *cells, *[""] * (len(_FIGURES) - len(cells))])
    return table(rows)
