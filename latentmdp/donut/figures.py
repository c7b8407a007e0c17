"""The DeepMDP paper's DonutWorld figures."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from latentmdp.envs import donut
from latentmdp.envs.donut import DonutWorld, States
from latentmdp.evaluation.pictures.curves import Lines, label_frames, series

# The states of Fig. 4's columns: (radius, degrees), and the track where there are four.
_SHOWN = [(4.5, 90, 0), (5.4, 10, 1), (3.6, -110, 2), (4.5, 200, 3)]


class DrawnRun(NamedTuple):
    name: str
    env: DonutWorld
    encode: Callable[[States], np.ndarray]
    lines: Lines


def heatmaps(runs: Sequence[DrawnRun]) -> Figure:
    """Fig. 4: a row of states, then each run's latent distances from them. Light is near."""
    worlds = {run.env.tracks: run.env for run in runs}
    rows = len(runs) + len(worlds)
    figure = Figure(figsize=(2 * len(_SHOWN) + 0.4, 2 * rows), layout="constrained")
    grid = iter(figure.subplots(rows, len(_SHOWN), subplot_kw={"xticks": [], "yticks": []}))
    colors = matplotlib.colormaps["magma_r"].with_extremes(bad="black")
    radius, degrees, track = np.transpose(_SHOWN)
    position = radius[:, None] * np.stack([f(np.radians(degrees)) for f in (np.cos, np.sin)], -1)
    for tracks, env in worlds.items():
        shown = States(position, track.astype(int) % tracks)
        row = next(grid)
        row[0].set_ylabel("state")
        for axes, cell in zip(row, donut.cells(shown, env.size), strict=True):
            image = donut.background(env.size)
            image.flat[cell] = 255
            axes.imshow(image, cmap="gray", vmin=0, vmax=255)
            axes.plot(*reversed(divmod(cell, env.size)), "o", color="red", fillstyle="none", ms=10)
        everywhere = _one_state_a_pixel(env)
        for run in (run for run in runs if run.env.tracks == tracks):
            row, latents = next(grid), run.encode(everywhere)
            row[0].set_ylabel(run.name, parse_math=False)
            for axes, latent in zip(row, run.encode(shown), strict=True):
                image = np.full((env.size, env.size), np.nan)
                apart = np.linalg.norm(latents - latent, axis=-1)
                image.flat[donut.cells(everywhere, env.size)] = apart
                axes.imshow(image, cmap=colors, vmin=0, vmax=np.quantile(apart, 0.7) or 1)
    return figure


def latent_plane(runs: Sequence[DrawnRun]) -> Figure:
    """The first two latent coordinates of each pixel, by true angle and by true radius."""
    figure = Figure(figsize=(3.1 * (len(runs) + 1), 6), layout="constrained")
    grid = figure.subplots(2, len(runs) + 1)
    truth = DrawnRun("true position", runs[0].env, lambda states: states.position, [])
    for column, run in zip(grid.T, [truth, *runs], strict=True):
        states = _one_state_a_pixel(run.env)
        x, y = states.position.T
        latent = np.pad(run.encode(states), [(0, 0), (0, 1)])
        column[0].scatter(*latent.T[:2], c=np.arctan2(y, x), cmap="hsv", s=6)
        column[1].scatter(*latent.T[:2], c=np.hypot(x, y), cmap="viridis", s=6)
        column[0].set_title(run.name, parse_math=False)
    grid[0, 0].set_ylabel("coloured by angle")
    grid[1, 0].set_ylabel("coloured by distance from the centre")
    return figure


def competing_losses(runs: Sequence[DrawnRun]) -> Figure | None:
    """Fig. 5: the reward and transition losses, each on its own scale."""

    def plot(axes: Axes, lines: Lines) -> None:
        for own, name, color in ((axes, "reward", "C0"), (axes.twinx(), "transition", "C1")):
            own.plot(*series(lines, f"loss/{name}"), color=color)
            own.set_ylabel(f"{name} loss", color=color)

    return _panels(runs, "loss/transition", plot)


def value_bound(runs: Sequence[DrawnRun]) -> Figure | None:
    """Fig. 9: the measured value error under its bounds, shaded where Lemma 1 is vacuous."""

    def plot(axes: Axes, lines: Lines) -> None:
        axes.plot(*series(lines, "value/bound"), label="Lemma 3, K_V measured")
        axes.plot(*series(lines, "value/error"), label="measured error")
        axes.plot(*series(lines, "value/lemma1_bound"), "x", label="Lemma 3, K_V from Lemma 1")
        frames, contraction = series(lines, "value/gamma_kp")
        shade = {"transform": axes.get_xaxis_transform(), "color": "0.9", "label": "γ·K_P ≥ 1"}
        axes.fill_between(frames, np.array(contraction) >= 1, step="mid", lw=0, **shade)  # type: ignore[arg-type]
        axes.set(yscale="log", ylabel="value difference")
        axes.legend(fontsize="small")

    return _panels(runs, "value/bound", plot)


def _panels(
    runs: Sequence[DrawnRun], needed: str, plot: Callable[[Axes, Lines], None]
) -> Figure | None:
    runs = [run for run in runs if series(run.lines, needed)[0]]
    if not runs:
        return None
    figure = Figure(figsize=(5 * len(runs), 3.6), layout="constrained")
    for axes, run in zip(figure.subplots(1, len(runs), squeeze=False)[0], runs, strict=True):
        axes.set_title(run.name, parse_math=False)
        plot(axes, run.lines)
        label_frames(axes)
    return figure


def _one_state_a_pixel(env: DonutWorld) -> States:
    states = env.sample_states(np.random.default_rng(0), 20_000 * env.tracks)
    kept = np.unique(donut.cells(states, env.size), return_index=True)[1]
    return States(states.position[kept], states.track[kept])
