"""How much of a quantity a linear map can read from the latent."""

import numpy as np
import threadpoolctl

from latentmdp.agents.compiled import CompiledAgent
from latentmdp.data.source import Labelled

_RIDGE = 1e-3  # For each training row, on coordinates of unit variance.


def measure(agent: CompiledAgent, states: Labelled | None) -> dict[str, float]:
    """`NAME_r2` for each of the states' labels that can be scored."""
    if states is None:
        return {}
    latent, scores = agent.latents(states.window), {}
    for name, label in states.labels.items():
        known = np.isfinite(label).all(1) & np.isfinite(latent).all(1)
        if (score := held_out_r2(latent[known], label[known], states.held_out[known])) is not None:
            scores[f"{name}_r2"] = score
    return scores


def held_out_r2(latent: np.ndarray, target: np.ndarray, held_out: np.ndarray) -> float | None:
    """The R² of a ridge regression, on rows that it was not fitted to.

    Args:
        latent: [rows, dim].
        target: [rows, quantities]. The result is the mean over those that vary.
        held_out: [rows], true for the rows that are scored and false for those that are fitted.

    Returns:
        1 if the target is read exactly, about 0 or less if nothing is, and None if there are too
        few rows or nothing varies.
    """
    fit = ~held_out
    if min(fit.sum(), held_out.sum()) < 2:
        return None
    varies = target[held_out].std(0) > 1e-9
    if not varies.any():
        return None
    x, y = (a - a[fit].mean(0, np.float64) for a in (latent, target[:, varies]))
    x /= x[fit].std(0) + 1e-12
    with threadpoolctl.threadpool_limits(1, "blas"):  # More would stall beside other runs.
        u, s, vt = np.linalg.svd(x[fit], full_matrices=False)
    weights = vt.T * (s / (s**2 + _RIDGE * fit.sum())) @ (u.T @ y[fit])
    error = np.square(x[held_out] @ weights - y[held_out]).mean(0)
    return float(np.mean(1 - error / y[held_out].var(0)))
