"""The RCB paper's bounds. Three fail as printed; each takes `as_printed` to show it."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import distance

from latentmdp.errors import UserError
from latentmdp.theory.metrics import bisimulation_metric
from latentmdp.theory.tabular import MDP, Bound, probabilities


def theorem2(
    mdp: MDP, latents: ArrayLike, clusters: ArrayLike, c: float, as_printed: bool = False
) -> Bound:
    """|V* - V̂*| [contexts, states] after merging clusters, against 2(ε + δ) / ((1 - γ)(1 - c)).

    ε is half the widest cluster, and δ the largest error of L1 latent distance against the
    metric. As printed that is the optimal policy's metric, which can put states that need
    different actions at distance zero. The bound holds for the metric over all actions, if c >= γ.

    Args:
        mdp: The MDP under the observations.
        latents: [contexts, states, dim], the embedding of each state in each context.
        clusters: [contexts, states], a label for each. A cluster averages its members.
        c: The metric's discount.
        as_printed: Uses the optimal policy's metric, and allows any c.
    """
    points, labels = np.asarray(latents, float), np.asarray(clusters)
    if points.ndim != 3 or labels.shape != points.shape[:2] or labels.shape[1] != mdp.states:
        raise UserError("latents must be [contexts, states, dim] and clusters [contexts, states].")
    if c < mdp.discount and not as_printed:
        raise UserError(f"Theorem 2 needs c >= γ, but c is {c} and γ is {mdp.discount}.")
    best = mdp.optimal_policy()
    source = mdp.under(best) if as_printed else mdp
    metric = bisimulation_metric(source.rewards, source.transitions, c)
    apart = distance.squareform(distance.pdist(points.reshape(labels.size, -1), "cityblock"))
    delta = np.abs(apart - np.tile(metric, (len(labels), len(labels)))).max()
    epsilon = apart[labels.reshape(-1, 1) == labels.ravel()].max() / 2

    member = (labels[..., None] == np.unique(labels)).astype(float)
    share = member / member.sum((0, 1))
    merged = MDP(
        np.einsum("ksc,sa->ca", share, mdp.rewards),
        np.einsum("ksc,sat,ktd->cad", share, mdp.transitions, member),
        mdp.discount,
    )
    gap = np.abs(mdp.values(best) - member @ merged.values(merged.optimal_policy()))
    return Bound(gap, 2 * (epsilon + delta) / ((1 - mdp.discount) * (1 - c)))


def theorem3(
    mdp: MDP, start: ArrayLike, policy: ArrayLike, shifted: ArrayLike, as_printed: bool = False
) -> Bound:
    """The return that is lost when wrong observations turn `policy` into `shifted`.

    The paper's product of Lipschitz constants only bounds the total variation between the two,
    so that stands in its place. As printed the mean advantage keeps its sign, and the right side
    can be negative. The bound holds with its absolute value.
    """
    gap = abs(_return(mdp, start, policy) - _return(mdp, start, shifted))
    return Bound(gap, _shift_slack(mdp, start, policy, shifted, as_printed))


def theorem4(mdp: MDP, simulator: MDP, start: ArrayLike, policy: ArrayLike) -> Bound:
    """The gap between a policy's real and simulated returns. Rewards must not be negative."""
    gap = abs(_return(mdp, start, policy) - _return(simulator, start, policy))
    return Bound(gap, _simulator_slack(mdp, simulator))


def theorem5(
    mdp: MDP,
    simulator: MDP,
    start: ArrayLike,
    policy: ArrayLike,
    shifted: ArrayLike,
    as_printed: bool = False,
) -> Bound:
    """Theorems 3 and 4 together: `policy` in the simulator against `shifted` in the real MDP."""
    gap = abs(_return(mdp, start, shifted) - _return(simulator, start, policy))
    shift = _shift_slack(simulator, start, policy, shifted, as_printed)
    return Bound(gap, _simulator_slack(mdp, simulator) + shift)


def _return(mdp: MDP, start: ArrayLike, policy: ArrayLike) -> float:
    return float(probabilities("start", start, (mdp.states,)) @ mdp.values(policy))


def _shift_slack(
    mdp: MDP, start: ArrayLike, policy: ArrayLike, shifted: ArrayLike, as_printed: bool
) -> float:
    other, discount = np.asarray(shifted), mdp.discount
    advantage = (other * mdp.action_values(policy)).sum(1) - mdp.values(policy)
    mean = mdp.occupancy(policy, start) @ advantage
    variation = np.abs(np.asarray(policy) - other).sum(1).max() / 2
    drift = 2 * discount * np.abs(advantage).max() * variation / (1 - discount)
    return ((mean if as_printed else abs(mean)) + drift) / (1 - discount)


def _simulator_slack(mdp: MDP, simulator: MDP) -> float:
    if (mdp.rewards.shape, mdp.discount) != (simulator.rewards.shape, simulator.discount):
        raise UserError("The two MDPs must have the same states, actions and discount.")
    rewards, discount = np.stack([mdp.rewards, simulator.rewards]), mdp.discount
    if rewards.min() < 0:
        raise UserError("The simulator bounds assume that no reward is negative.")
    reward_error = np.ptp(rewards, axis=0).max()
    transition_error = np.abs(mdp.transitions - simulator.transitions).sum(-1).max() / 2
    drift = discount * transition_error * rewards.max() / (1 - discount)
    return (reward_error + drift) / (1 - discount)
