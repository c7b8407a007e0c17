"""Finite MDPs and their exact values. A policy is [states, actions] of probabilities."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from latentmdp.errors import UserError


class Bound(NamedTuple):
    """Both sides of `left <= right`. The right is infinite where the bound is vacuous."""

    left: np.ndarray | float
    right: np.ndarray | float

    @property
    def holds(self) -> bool:
        return bool(np.all(self.left <= self.right + 1e-7))


class MDP:
    """Rewards [states, actions], transitions [states, actions, states] and a discount."""

    def __init__(self, rewards: ArrayLike, transitions: ArrayLike, discount: float) -> None:
        self.rewards, self.discount = np.asarray(rewards, float), discount
        if self.rewards.ndim != 2 or not self.rewards.size or not np.isfinite(self.rewards).all():
            raise UserError("rewards must be a [states, actions] table of finite numbers.")
        if not 0 <= discount < 1:
            raise UserError(f"The discount must be >= 0 and < 1, not {discount}.")
        self.states, self.actions = self.rewards.shape
        self.transitions = probabilities(
            "transitions", transitions, (self.states, self.actions, self.states)
        )

    def under(self, policy: ArrayLike) -> "MDP":
        """The Markov chain that a policy induces, as an MDP with one action."""
        table = probabilities("policy", policy, self.rewards.shape)
        transitions = np.einsum("sa,sat->st", table, self.transitions)
        return MDP((table * self.rewards).sum(1)[:, None], transitions[:, None], self.discount)

    def values(self, policy: ArrayLike) -> np.ndarray:
        """V^π, as [states]."""
        chain = self.under(policy)
        system = np.eye(self.states) - self.discount * chain.transitions[:, 0]
        return np.linalg.solve(system, chain.rewards[:, 0])

    def action_values(self, policy: ArrayLike) -> np.ndarray:
        """Q^π, as [states, actions]."""
        return self.rewards + self.discount * self.transitions @ self.values(policy)

    def optimal_policy(self) -> np.ndarray:
        """A deterministic one, by policy iteration."""
        choice = np.zeros(self.states, int)
        while True:
            policy = np.eye(self.actions)[choice]
            q = self.action_values(policy)
            better = q.max(1) > (q * policy).sum(1) + 1e-12 * (1 + np.abs(q).max())
            if not better.any():
                return policy
            choice = np.where(better, q.argmax(1), choice)

    def occupancy(self, policy: ArrayLike, start: ArrayLike) -> np.ndarray:
        """The discounted distribution of states from `start` [states]. It sums to 1."""
        system = np.eye(self.states) - self.discount * self.under(policy).transitions[:, 0].T
        first = probabilities("start", start, (self.states,))
        return (1 - self.discount) * np.linalg.solve(system, first)

    def stationary(self, policy: ArrayLike) -> np.ndarray:
        """A stationary distribution ξ [states]. Of several, it is the one of least norm."""
        balance = self.under(policy).transitions[:, 0].T - np.eye(self.states)
        system = np.vstack([balance, np.ones(self.states)])
        return np.linalg.lstsq(system, np.eye(self.states + 1)[-1])[0].clip(0)


def probabilities(name: str, table: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """The table as an array whose last axis sums to 1, or an error that names the first bad row."""
    array = np.asarray(table, float)
    if array.shape != shape:
        raise UserError(f"{name} must have shape {shape}, not {array.shape}.")
    sums = array.sum(-1)
    for index in np.argwhere(~(np.abs(sums - 1) <= 1e-6) | (array < 0).any(-1)):
        row = array[tuple(index)]
        fault = "has a negative entry" if (row < 0).any() else f"sums to {row.sum():g}"
        raise UserError(f"{name}{index.tolist() or ''} is not a distribution: it {fault}.")
    return array / sums[..., None]
