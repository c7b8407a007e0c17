"""Bisimulation losses: RCB's Eq. 2, whose base term alone is DBC's."""

from typing import Literal, NamedTuple

import tensorflow as tf

from latentmdp.core.distances import gaussian_w2
from latentmdp.core.norms import TINY, huber, norm

# 'normalized': as 'matched', in units of the mean distance between two states.
# 'matched':    the latent distance and W₂ are both root mean squares over the coordinates.
# 'l1':         as printed, an L1 latent distance against the L2-based W₂.
# 'huber':      DBC's published code, which compares coordinate by coordinate.
Metric = Literal["normalized", "matched", "l1", "huber"]


class Terms(NamedTuple):
    """The three brackets of Eq. 2, unweighted, each [batch]."""

    base: tf.Tensor
    icc: tf.Tensor
    cross: tf.Tensor


def target_distance(
    reward: tf.Tensor,
    next_mean: tf.Tensor,
    next_std: tf.Tensor,
    permutation: tf.Tensor,
    discount: float,
    metric: Metric = "l1",
) -> tf.Tensor:
    """T = |rᵢ - rⱼ| + γ W₂(P̂ᵢ, P̂ⱼ) with j = permutation[i]. It carries no gradient.

    The prediction is [batch, dim], or [members, batch, dim] for an ensemble, whose W₂ is taken
    member by member and averaged. Returns [batch, 1], or [batch, dim] under 'huber'.

    Next states are as far apart on average as states are, so the metric's mean is that of
    |rᵢ - rⱼ| over 1 - γ. Under 'normalized' the equation is divided by that mean, which leaves
    T = (1 - γ) |rᵢ - rⱼ| / mean |rᵢ - rⱼ| + γ W₂ / mean W₂, with the means taken over the batch.
    """
    reward.shape.assert_is_compatible_with(next_mean.shape[-2:-1])
    gaussians = [next_mean, next_std]
    gaussians += [tf.gather(x, permutation, axis=x.shape.rank - 2) for x in gaussians]
    reward_gap = (reward - tf.gather(reward, permutation))[:, None]
    if metric == "huber":
        reward_gap, w2 = huber(reward_gap), gaussian_w2(*(x[..., None] for x in gaussians))
    else:
        reward_gap, w2 = tf.abs(reward_gap), gaussian_w2(*gaussians)[..., None]
    if metric == "matched":
        w2 /= next_mean.shape[-1] ** 0.5
    if next_mean.shape.rank == 3:
        w2 = tf.reduce_mean(w2, 0)
    if metric == "normalized":
        reward_gap, w2 = (1 - discount) * _over_mean(reward_gap), _over_mean(w2)
    return tf.stop_gradient(reward_gap + discount * w2)


def pair_loss(
    a: tf.Tensor, b: tf.Tensor, target: tf.Tensor | float, metric: Metric = "l1"
) -> tf.Tensor:
    """(d(a, b) - target)², as [batch] from two [batch, dim] and a `target_distance`."""
    a.shape.assert_is_compatible_with(b.shape)
    if metric == "huber":
        distance = huber(a - b)
    else:
        distance = norm(a - b, "l1" if metric == "l1" else "rms")[:, None]
    return norm(distance - target, "mean_squared")


def conditional_terms(
    latent: tf.Tensor,
    alternate_latent: tf.Tensor,
    target: tf.Tensor,
    permutation: tf.Tensor,
    metric: Metric = "l1",
) -> Terms:
    """Eq. 2's brackets, for the same states in two contexts, each [batch, dim]."""
    i1, i2 = latent, alternate_latent
    j1, j2 = tf.gather(i1, permutation), tf.gather(i2, permutation)
    between_contexts = pair_loss(i1, i2, 0.0, metric)
    return Terms(
        base=pair_loss(i1, j1, target, metric) + pair_loss(i2, j2, target, metric),
        icc=between_contexts + tf.gather(between_contexts, permutation),
        cross=pair_loss(i1, j2, target, metric) + pair_loss(i2, j1, target, metric),
    )


def conditional_bisimulation_loss(
    latent: tf.Tensor,
    alternate_latent: tf.Tensor,
    reward: tf.Tensor,
    next_mean: tf.Tensor,
    next_std: tf.Tensor,
    permutation: tf.Tensor,
    discount: float,
    base_weight: float,
    icc_weight: float,
    cross_weight: float,
    metric: Metric = "l1",
) -> tf.Tensor:
    """RCB's Eq. 2, as [batch]. Only the two latents get a gradient."""
    target = target_distance(reward, next_mean, next_std, permutation, discount, metric)
    terms = conditional_terms(latent, alternate_latent, target, permutation, metric)
    return base_weight * terms.base + icc_weight * terms.icc + cross_weight * terms.cross


def annealed_weight(progress: tf.Tensor) -> tf.Tensor:
    """1.8 - 0.8 · 2^progress (Appendix B.1). It holds at 0.2, or it would turn negative at 1.17."""
    return 1.8 - 0.8 * 2.0 ** tf.minimum(progress, 1.0)


def _over_mean(x: tf.Tensor) -> tf.Tensor:
    return x / (tf.reduce_mean(x) + TINY)
