"""How well latents [count, dim] reflect true positions [count, 2]."""

import numpy as np
from scipy import stats
from scipy.spatial import distance


def position_r2(
    latent: np.ndarray, position: np.ndarray, image: np.ndarray, neighbors: int = 5
) -> float:
    """R² of predicting each position as the mean position of the nearest other latents.

    States with the same `image` number count as one neighbour, and never as each other's.
    """
    images, first = np.unique(image, return_index=True)
    apart = distance.cdist(latent, latent[first])
    apart[image[:, None] == images] = np.inf
    predicted = position[first][np.argpartition(apart, neighbors, 1)[:, :neighbors]].mean(1)
    return float(1 - np.square(predicted - position).sum(1).mean() / position.var(0).sum())


def distance_spearman(latent: np.ndarray, position: np.ndarray) -> float:
    """Spearman's correlation of latent with true distance, over all pairs. 0 on collapse."""
    apart = distance.pdist(latent)
    return float(stats.spearmanr(apart, distance.pdist(position))[0]) if apart.any() else 0.0


def track_ratio(latents: np.ndarray) -> float:
    """From [tracks, places, dim]: the mean distance between one place on different tracks, over
    that between different places on one track. 0 merges the tracks; a collapse counts as 1."""
    across = np.mean([distance.pdist(place) for place in latents.swapaxes(0, 1)])
    within = np.mean([distance.pdist(track) for track in latents])
    return float(across / within) if within else 1.0
