import numpy as np
import pytest
from numpy.testing import assert_allclose

from latentmdp import theory
from latentmdp.errors import UserError
from latentmdp.theory import MDP, LatentModel, deepmdp, rcb

STAY = np.repeat(np.eye(2)[:, None], 2, 1)  # Two absorbing states, with two actions.


def distributions(rng, *shape):
    return rng.dirichlet(np.full(shape[-1], 0.7), shape[:-1])


def near(rng, table, amount):
    return (1 - amount) * table + amount * distributions(rng, *table.shape)


def random_model(rng):
    """A true MDP that is close to a latent one, so that the bounds are close to tight."""
    discount, error = rng.uniform(0.1, 0.7), rng.choice([0.0, 0.02, 0.3])
    shared = np.tile(distributions(rng, 1, 2, 3), (3, 1, 1))
    latent = MDP(rng.random((3, 2)), near(rng, shared, rng.random()), discount)
    embedding = np.array([0, 1, 2, *rng.integers(3, size=2)])
    spread = latent.transitions[embedding][..., embedding] / np.bincount(embedding)[embedding]
    rewards = latent.rewards[embedding] + error * rng.random((5, 2))
    mdp = MDP(rewards, near(rng, spread, error), discount)
    return LatentModel(mdp, latent, embedding, np.eye(3) + 0.3 * rng.random((3, 3)))


@pytest.mark.parametrize("seed", range(25))
def test_deepmdp_bounds_hold(seed):
    rng = np.random.default_rng(seed)
    model, policy = random_model(rng), distributions(rng, 3, 2)
    bounds = [
        deepmdp.lemma1_optimal(model),
        deepmdp.lemma1_policy(model, policy),
        deepmdp.lemma1_constant(model, policy[0]),
        deepmdp.lemma2(model, policy),
        deepmdp.lemma3(model, policy),
        deepmdp.theorem1(model, policy),
        deepmdp.theorem2(model, policy),
        deepmdp.theorem3(model),
    ]
    assert [bound.holds for bound in bounds] == [True] * 8
    assert all(np.isfinite(bound.right).all() for bound in bounds)


@pytest.mark.parametrize("seed", range(25))
def test_rcb_bounds_hold(seed):
    rng = np.random.default_rng(seed)
    model = random_model(rng)
    mdp, start, policy = model.mdp, distributions(rng, 5), distributions(rng, 5, 2)
    shifted = near(rng, policy, rng.choice([0.01, 0.5]))
    rewards = mdp.rewards + 0.05 * rng.random((5, 2))
    simulator = MDP(rewards, near(rng, mdp.transitions, 0.05), mdp.discount)
    # Half the metric's rows, under L1, roughly embed the metric.
    metric = theory.bisimulation_metric(mdp.rewards, mdp.transitions, mdp.discount)
    latents = metric / 2 + 0.005 * rng.random((2, 5, 5))
    bounds = [
        rcb.theorem2(mdp, latents, [model.embedding] * 2, c=mdp.discount),
        rcb.theorem3(mdp, start, policy, shifted),
        rcb.theorem4(mdp, simulator, start, policy),
        rcb.theorem5(mdp, simulator, start, policy, shifted),
    ]
    assert [bound.holds for bound in bounds] == [True] * 4


def test_losses_and_bounds_by_hand():
    # The true states stay put. The model overpays by 0.25, and slips from 1 to 0 half the time.
    mdp = MDP([[0], [1]], STAY[:, :1], 0.5)
    latent = MDP([[0.25], [1.25]], [[[1, 0]], [[0.5, 0.5]]], 0.5)
    model, policy = LatentModel(mdp, latent, [0, 1], [[0], [2]]), np.ones((2, 1))
    assert_allclose(model.global_losses(), [0.25, 1])
    assert_allclose(model.local_losses(np.array([[0.8], [0.2]])), [0.25, 0.2])
    assert_allclose(model.lipschitz_constants(), [0.5, 0.5])
    assert_allclose(deepmdp.lemma1_optimal(model), [2 / 3, 2 / 3])
    left, right = deepmdp.lemma2(model, policy)
    assert_allclose([*left.ravel(), right], [0.5, 1 / 6, (0.25 + 1 / 3) / 0.5])
    assert_allclose(deepmdp.lemma3(model, policy), [1 / 3, (0.25 + 1 / 6) / 0.5])
    assert_allclose(deepmdp.theorem1(model, policy).right[0, 1], 4 / 3 + 2 * 7 / 6)
    assert_allclose(deepmdp.theorem2(model, policy).right[0, 1], 4 / 3 + 4 * 5 / 6)
    assert_allclose([side[0, 1] for side in deepmdp.theorem3(model)], [1, 2 / 3 + 0.5 + 2 / 3])
    assert_allclose(rcb.theorem4(mdp, latent, [1, 0], policy), [0.5, 0.5 + 0.5 * 0.5 * 1.25 / 0.25])


def test_an_expanding_model_makes_lemma_1_vacuous():
    mdp = MDP([[0], [1], [2]], np.eye(3)[[0, 2, 2], None], 0.5)
    model = LatentModel(mdp, mdp, [0, 1, 2], [[0], [1], [3]])
    assert deepmdp.lemma1_optimal(model).right == deepmdp.theorem3(model).right == np.inf


def test_the_conditional_metric_ignores_a_context_that_the_policy_ignores():
    first, second = np.eye(2)[[0, 0]], np.eye(2)[[1, 0]]
    metric = theory.conditional_bisimulation_metric(
        [[0, 3], [1, 1]], STAY, [first, first, second], 0.5
    )
    # For absorbing states the metric is the gap between their rewards.
    assert_allclose(metric[0, 0], [[0, 1], [0, 1], [3, 1]], atol=1e-7)


def test_lemma_1_as_printed_fails_for_q():
    mdp = MDP([[0, 0], [0, 1]], STAY, 0.5)
    model, policy = LatentModel(mdp, mdp, [0, 1], [[0], [1]]), np.eye(2)[[0, 0]]
    assert deepmdp.lemma1_policy(model, policy, as_printed=True) == (1, 0)
    assert deepmdp.lemma1_policy(model, policy).holds


def test_rcb_theorem_2_as_printed_fails_where_best_actions_differ():
    arguments = MDP(np.eye(2), STAY, 0.5), np.zeros((1, 2, 1)), [[0, 0]], 0.5
    left, right = rcb.theorem2(*arguments, as_printed=True)
    assert_allclose([*left.ravel(), right], [1, 1, 0])
    assert rcb.theorem2(*arguments).holds


def test_rcb_theorems_3_and_5_as_printed_have_a_negative_right_side():
    mdp, policies = MDP([[1, 0]], [[[1], [1]]], 0.5), ([[1, 0]], [[0.75, 0.25]])
    assert_allclose(rcb.theorem3(mdp, [1], *policies, as_printed=True), [0.5, -0.25])
    assert_allclose(rcb.theorem5(mdp, mdp, [1], *policies, as_printed=True), [0.5, -0.25])
    assert_allclose(rcb.theorem3(mdp, [1], *policies), [0.5, 0.75])


@pytest.mark.parametrize(
    ("row", "message"),
    [([0.5, 0.4], "sums to 0.9"), ([1.5, -0.5], "has a negative"), ([np.nan, 1], "sums to nan")],
)
def test_rows_that_are_not_probabilities_are_named(row, message):
    with pytest.raises(
        UserError, match=rf"transitions\[1, 0\] is not a distribution: it {message}"
    ):
        theory.bisimulation_metric([[0], [1]], [[[1, 0]], [row]], 0.9)
