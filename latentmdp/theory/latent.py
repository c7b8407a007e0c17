"""A latent space model (DeepMDP, Section 2.2) with finitely many latent states."""

import itertools

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import distance

from latentmdp.errors import UserError
from latentmdp.theory.metrics import wasserstein
from latentmdp.theory.tabular import MDP, probabilities


class LatentModel:
    """An MDP, a latent MDP, and the embedding φ from the states of one to those of the other.

    Args:
        mdp: The true MDP.
        latent: The latent MDP, with the same actions and discount.
        embedding: [states], the index of each state's latent state.
        points: [latent states, dim], where those lie. Distance is Euclidean.

    Policies are defined on latent states.
    """

    def __init__(self, mdp: MDP, latent: MDP, embedding: ArrayLike, points: ArrayLike) -> None:
        self.mdp, self.latent, self.embedding = mdp, latent, np.asarray(embedding)
        if (mdp.actions, mdp.discount) != (latent.actions, latent.discount):
            raise UserError("The two MDPs must have the same actions and discount.")
        known = np.isin(self.embedding, range(latent.states)).all()
        if self.embedding.shape != (mdp.states,) or self.embedding.dtype.kind != "i" or not known:
            raise UserError(f"embedding must be {mdp.states} integers below {latent.states}.")
        where = np.asarray(points, float)
        if where.ndim != 2 or len(where) != latent.states or not distance.pdist(where).all():
            raise UserError(f"points must be {latent.states} different rows.")
        self.distances = distance.cdist(where, where)

    def lift(self, policy: ArrayLike) -> np.ndarray:
        """A latent policy as a policy on true states."""
        return probabilities("policy", policy, self.latent.rewards.shape)[self.embedding]

    def losses(self) -> tuple[np.ndarray, np.ndarray]:
        """The reward and transition losses (Eqs. 1 and 2), each [states, actions]."""
        embedded = self.mdp.transitions @ np.eye(self.latent.states)[self.embedding]
        predicted = self.latent.transitions[self.embedding]
        transition = [
            wasserstein(embedded[index], predicted[index], self.distances)
            for index in np.ndindex(self.mdp.rewards.shape)
        ]
        reward = np.abs(self.mdp.rewards - self.latent.rewards[self.embedding])
        return reward, np.reshape(transition, reward.shape)

    def global_losses(self) -> tuple[float, float]:
        """The largest of each loss (Eqs. 4 and 5)."""
        reward, transition = self.losses()
        return float(reward.max()), float(transition.max())

    def local_losses(self, weights: np.ndarray) -> tuple[float, float]:
        """The mean of each loss under ξ [states, actions] (Eqs. 6 and 7)."""
        reward, transition = self.losses()
        return float((weights * reward).sum()), float((weights * transition).sum())

    def lipschitz_norm(self, values: np.ndarray) -> float:
        """The largest slope of any column of `values` [latent states, columns]."""
        rises = distance.pdist(values, "chebyshev")
        return float((rises / distance.squareform(self.distances)).max(initial=0))

    def lipschitz_constants(self, policy: ArrayLike | None = None) -> tuple[float, float]:
        """K_R and K_P (Definition 3) of the latent MDP, or of its chain under a policy."""
        mdp = self.latent if policy is None else self.latent.under(policy)
        slopes = [
            wasserstein(p, q, self.distances) / self.distances[s, t]
            for s, t in itertools.combinations(range(mdp.states), 2)
            for p, q in zip(mdp.transitions[s], mdp.transitions[t], strict=True)
        ]
        return self.lipschitz_norm(mdp.rewards), max(slopes, default=0.0)

    def value_smoothness(self, policy: ArrayLike) -> float:
        """The least K_V for which a policy is Lipschitz-valued (Definition 2)."""
        values = [self.latent.values(policy), self.latent.action_values(policy)]
        return self.lipschitz_norm(np.column_stack(values))
