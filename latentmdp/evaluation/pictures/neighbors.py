"""Latent distance where states have no map: each frame beside those whose latents are nearest."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial import distance

_SHOWN = 5


class Visited(NamedTuple):
    """States in the order that they were played."""

    frames: np.ndarray  # uint8 [states, height, width, channels]
    latents: np.ndarray  # [states, dim]
    episode: np.ndarray  # [states], rising from 0


def nearest(apart: np.ndarray, episode: np.ndarray, state: int) -> list[int]:
    """From each episode but the state's own, the state at the least distance; nearest first."""
    others = [np.flatnonzero(episode == e) for e in np.unique(episode) if e != episode[state]]
    best = [int(states[apart[state, states].argmin()]) for states in others]
    return sorted(best, key=lambda other: apart[state, other])


def draw(runs: Sequence[tuple[str, Visited]]) -> Figure:
    """For each run: frames with their neighbours, and the distance between every two states."""
    figure = Figure(figsize=(12.5, 6 * len(runs)), layout="constrained")
    for part, (name, visited) in zip(
        figure.subfigures(len(runs), squeeze=False)[:, 0], runs, strict=True
    ):
        part.suptitle(name, parse_math=False)
        left, right = part.subfigures(1, 2)
        apart = distance.squareform(distance.pdist(visited.latents))
        apart /= apart.mean() or 1
        columns = visited.episode[-1] + 2
        grid = left.subplots(_SHOWN, columns, subplot_kw={"xticks": [], "yticks": []})
        states = np.linspace(0.03, 0.97, _SHOWN) * len(apart)
        for row, state in zip(grid, states.astype(int), strict=True):
            shown = [state, *nearest(apart, visited.episode, state), apart[state].argmax()]
            for axes, other in zip(row, shown, strict=True):
                frame = visited.frames[other]
                image = frame if frame.shape[-1] == 3 else frame[..., 0]
                axes.imshow(image, cmap="gray", vmin=0, vmax=255, interpolation="nearest")
                axes.set_xlabel(f"{apart[state, other]:.2f}", fontsize="small", labelpad=1)
        for column, title in ((0, "state"), (1, "nearest"), (-1, "farthest")):
            grid[0, column].set_title(title, fontsize="medium")
        axes = right.subplots()
        axes.set(xlabel="state, episode after episode", title="latent distance, over its mean")
        right.colorbar(axes.imshow(apart, cmap="magma_r"), shrink=0.7)
    return figure
