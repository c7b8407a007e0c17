"""The DeepMDP paper's bounds. Policies are [latent states, actions]."""

import math

import numpy as np
from numpy.typing import ArrayLike

from latentmdp.errors import UserError
from latentmdp.theory.latent import LatentModel
from latentmdp.theory.metrics import bisimulation_metric
from latentmdp.theory.tabular import Bound


def lemma1_optimal(model: LatentModel) -> Bound:
    """Part 1: the optimal policy's K_V is at most K_R / (1 - γ K_P)."""
    return Bound(model.value_smoothness(model.latent.optimal_policy()), _smoothness_limit(model))


def lemma1_policy(model: LatentModel, policy: ArrayLike, as_printed: bool = False) -> Bound:
    """Part 2: V's slope is at most K_R / (1 - γ K_P), with the constants of the policy's chain.

    As printed it covers Q's slope too, and that is false: Q has actions that the policy avoids.
    """
    slope = model.lipschitz_norm(model.latent.values(policy)[:, None])
    left = model.value_smoothness(policy) if as_printed else slope
    return Bound(left, _smoothness_limit(model, policy))


def lemma1_constant(model: LatentModel, action_probabilities: ArrayLike) -> Bound:
    """Part 3: the same limit as part 1, for a policy that ignores the state."""
    if np.ndim(action_probabilities) != 1:
        raise UserError("A constant policy is one row of action probabilities.")
    policy = np.tile(action_probabilities, (model.latent.states, 1))
    return Bound(model.value_smoothness(policy), _smoothness_limit(model))


def lemma2(model: LatentModel, policy: ArrayLike) -> Bound:
    """|Q - Q̄| [states, actions] against the global losses."""
    return Bound(_value_gap(model, policy), _slack(model, policy, model.global_losses()))


def lemma3(model: LatentModel, policy: ArrayLike) -> Bound:
    """The mean |Q - Q̄| against the local losses, under the policy's stationary distribution."""
    weights = _stationary_pairs(model, policy)
    gap = float((weights * _value_gap(model, policy)).sum())
    return Bound(gap, _slack(model, policy, model.local_losses(weights)))


def theorem1(model: LatentModel, policy: ArrayLike) -> Bound:
    """|Q(s, a) - Q(t, a)| [states, states, actions] against latent distance and global losses."""
    q = model.mdp.action_values(model.lift(policy))
    slack = 2 * _slack(model, policy, model.global_losses())
    right = model.value_smoothness(policy) * _state_distances(model) + slack
    return Bound(np.abs(q[:, None] - q), right[..., None])


def theorem2(model: LatentModel, policy: ArrayLike) -> Bound:
    """|V(s) - V(t)| [states, states] against latent distance and the local losses."""
    values, weights = model.mdp.values(model.lift(policy)), _stationary_pairs(model, policy)
    slack, visits = _slack(model, policy, model.local_losses(weights)), weights.sum(1)
    each = np.divide(slack, visits, out=np.full_like(visits, np.inf), where=visits > 1e-12)
    right = model.value_smoothness(policy) * _state_distances(model) + each[:, None] + each
    return Bound(np.abs(values[:, None] - values), right)


def theorem3(model: LatentModel) -> Bound:
    """The bisimulation metric [states, states] against latent distance and the global losses."""
    mdp, limit = model.mdp, _smoothness_limit(model)
    metric = bisimulation_metric(mdp.rewards, mdp.transitions, mdp.discount)
    if math.isinf(limit):
        return Bound(metric, limit)
    reward_loss, transition_loss = model.global_losses()
    slack = 2 * (reward_loss + mdp.discount * transition_loss * limit)
    return Bound(metric, (1 - mdp.discount) * limit * _state_distances(model) + slack)


def _smoothness_limit(model: LatentModel, policy: ArrayLike | None = None) -> float:
    k_r, k_p = model.lipschitz_constants(policy)
    contraction = model.mdp.discount * k_p
    return k_r / (1 - contraction) if contraction < 1 else math.inf


def _slack(model: LatentModel, policy: ArrayLike, losses: tuple[float, float]) -> float:
    discount = model.mdp.discount
    return (losses[0] + discount * model.value_smoothness(policy) * losses[1]) / (1 - discount)


def _value_gap(model: LatentModel, policy: ArrayLike) -> np.ndarray:
    latent_q = model.latent.action_values(policy)[model.embedding]
    return np.abs(model.mdp.action_values(model.lift(policy)) - latent_q)


def _stationary_pairs(model: LatentModel, policy: ArrayLike) -> np.ndarray:
    return model.mdp.stationary(model.lift(policy))[:, None] * model.lift(policy)


def _state_distances(model: LatentModel) -> np.ndarray:
    return model.distances[np.ix_(model.embedding, model.embedding)]
