"""Bisimulation metrics, as fixed points of exact optimal transport."""

import itertools

import numpy as np
import ot
from numpy.typing import ArrayLike
from scipy import linalg

from latentmdp.errors import UserError
from latentmdp.theory.tabular import MDP


def wasserstein(p: np.ndarray, q: np.ndarray, cost: np.ndarray) -> float:
    """W₁ between two distributions over the points whose distances are `cost`."""
    return float(ot.emd2(np.ascontiguousarray(p), np.ascontiguousarray(q), cost))


def bisimulation_metric(rewards: ArrayLike, transitions: ArrayLike, discount: float) -> np.ndarray:
    """DeepMDP's Definition 5, as [states, states], to within 1e-9 of the rewards' range.

    It is the fixed point of d(s, t) = max over a of (1 - γ)|R(s, a) - R(t, a)| + γ W_d.
    """
    mdp = MDP(rewards, transitions, discount)
    gaps = (1 - discount) * np.abs(mdp.rewards[:, None] - mdp.rewards)
    metric = np.zeros((mdp.states, mdp.states))
    while True:
        following = np.zeros_like(metric)
        for s, t in itertools.combinations(range(mdp.states), 2):
            pairs = zip(mdp.transitions[s], mdp.transitions[t], strict=True)
            moved = np.array([wasserstein(p, q, metric) for p, q in pairs])
            following[s, t] = following[t, s] = (gaps[s, t] + discount * moved).max()
        change, metric = np.abs(following - metric).max(), following
        if discount * change <= 1e-9 * (1 - discount) * np.ptp(mdp.rewards):
            return metric


def conditional_bisimulation_metric(
    rewards: ArrayLike, transitions: ArrayLike, policies: ArrayLike, discount: float
) -> np.ndarray:
    """RCB's Theorem 1: the on-policy metric between pairs of a context and a state.

    `policies` is [contexts, states, actions] and `discount` is the theorem's c. A context lasts
    for a whole episode. Returns [contexts, states, contexts, states].
    """
    mdp, tables = MDP(rewards, transitions, discount), np.asarray(policies, float)
    if tables.ndim != 3:
        raise UserError(f"policies must be [contexts, states, actions], not {tables.shape}.")
    chains = [mdp.under(policy) for policy in tables]
    joint = linalg.block_diag(*(chain.transitions[:, 0] for chain in chains))
    joint_rewards = np.concatenate([chain.rewards for chain in chains])
    metric = bisimulation_metric(joint_rewards, joint[:, None], discount)
    return metric.reshape(len(chains), mdp.states, len(chains), mdp.states)
