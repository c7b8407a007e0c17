"""The objectives from later papers, on latents that are small enough to work by hand."""

from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from latentmdp.core import similarity
from latentmdp.networks.dynamics import Prediction
from latentmdp.objectives.latent_prediction import LatentPrediction
from latentmdp.objectives.mico import MICo
from latentmdp.objectives.simsr import SimSR
from latentmdp.objectives.view_contrast import ViewContrast
from tests.helpers import build, reached

RIGHT_ANGLE = np.pi / 2


def batch_of(latents, ended=(0, 0), **fields):
    """`latents` maps (step, target) to two rows. Their rewards are 0 and 1."""
    return SimpleNamespace(
        latent=lambda step, view, target=False: tf.constant(latents[step, target], tf.float32),
        seed=lambda name: [1, 2],
        reward=tf.constant([0.0, 1.0]),
        action=tf.zeros([2, 1]),
        discount=0.5,
        terminal=lambda: tf.constant(ended, tf.float32),
        **fields,
    )


def test_micos_distance_by_hand():
    a, b = tf.constant([[3.0, 0.0]]), tf.constant([[1.0, 0.0], [0.0, 2.0], [-1.0, 0.0]])
    expected = [[5, 6.5 + 0.1 * RIGHT_ANGLE, 5 + 0.1 * np.pi]]
    assert_allclose(similarity.mico_distance(a, b, 0.1), expected, rtol=1e-5)


@pytest.mark.parametrize("row", [[1.0, 2.0], [-1.0, -2.0], [0.0, 0.0]])
def test_micos_distance_has_a_gradient_for_parallel_and_zero_latents(row):
    latent = tf.Variable([row])
    with tf.GradientTape() as tape:
        distance = similarity.mico_distance(latent, tf.constant([[1.0, 2.0]]), 0.1)
    assert np.isfinite(tape.gradient(distance, latent)).all()


def test_micos_loss_by_hand():
    eye = np.eye(2)
    batch = batch_of({(0, False): 2 * eye, (0, True): eye, (1, True): [[1, 0], [1, 0]]})
    # U is 2.5, plus a right angle between the rows. The target is 0.5 · 1, plus their reward gap.
    same, different = 2 - 0.5, 1 + RIGHT_ANGLE - 0.5
    loss = MICo(beta=1).losses(batch)["mico"].value
    assert_allclose(loss, [[[same, different], [different, same]]], rtol=1e-4)


def test_simsrs_loss_by_hand():
    prediction = Prediction(tf.constant([[[1.0, 0.0], [-1.0, 0.0]]]), tf.fill([1, 2, 2], 1e-3))
    batch = batch_of({(0, False): [[3, 0], [0, 5]], (1, False): [[7, 0], [-2, 0]]})
    losses = SimSR(lambda *_: prediction, reward_scale=0.4).losses(batch)
    # The rows are at distance 1, and their next states at 2: a target of 0.4 + 0.5 · 2.
    assert_allclose(losses["simsr"].value, [[[0, 0.08], [0.08, 0]]], atol=1e-4)
    assert_allclose(losses["simsr_transition"].value, np.log(1e-3), rtol=1e-5)


def test_nothing_follows_two_terminal_states():
    eye = np.eye(2)
    batch = batch_of({(0, False): 2 * eye, (0, True): eye, (1, True): 9 * eye}, ended=(1, 1))
    same, different = 2.5 - 0.5, 2.5 + RIGHT_ANGLE - 1 - 0.5  # The target is the reward gap.
    loss = MICo(beta=1).losses(batch)["mico"].value
    assert_allclose(loss, [[[same, different], [different, same]]], rtol=1e-4)

    prediction = Prediction(tf.constant([[[1.0, 0.0], [-1.0, 0.0]]]), tf.fill([1, 2, 2], 1e-3))
    batch = batch_of({(0, False): [[3, 0], [0, 5]], (1, False): eye}, ended=(1, 1))
    loss = SimSR(lambda *_: prediction, reward_scale=0.4).losses(batch)["simsr"].value
    assert_allclose(loss, [[[0, 0.18], [0.18, 0]]], atol=1e-4)


def test_latent_prediction_rolls_out_to_the_episodes_end():
    actions = tf.constant([[[0.0, 1.0], [-1.0, 0.0]]] * 2)
    window = SimpleNamespace(action=actions, length=tf.constant([2, 1]))
    batch = batch_of({(0, False): [[1, 0]] * 2, (2, True): [[0, 3]] * 2}, window=window)
    objective = LatentPrediction(steps=2)
    objective.transition = lambda latent, action: Prediction((latent + action)[None], None)
    # Row 0 reaches (0, 1). Row 1 stops at (1, 1).
    loss = objective.losses(batch)["latent_prediction"].value
    assert_allclose(loss, [[0, 1 - 0.5**0.5]], atol=1e-6)


@pytest.mark.parametrize("joined", [True, False])
def test_the_view_contrast_by_hand_ignores_the_context_and_nothing_else(joined):
    views = np.float32([[[2, 0, 9], [0, 3, -9]], [[1, 0, 9], [1, 0, -9]]])[..., : 2 + joined]
    batch = SimpleNamespace(
        embedding=lambda view: SimpleNamespace(features=tf.constant(views[view])),
        spec=SimpleNamespace(context_size=1),
        model=SimpleNamespace(encoder=SimpleNamespace(context_to_agent=joined)),
    )
    objective = ViewContrast(temperature=0.5)
    objective.projection = tf.identity
    # The similarities are [[2, 2], [0, 0]]: each row is a coin's toss, and each column favours 0.
    expected = (np.log(2) + np.log1p(np.exp([-2, 2]))) / 2
    assert_allclose(objective.losses(batch)["view_contrast"].value, expected, rtol=1e-5)


@pytest.mark.usefixtures("untraced")
def test_the_single_view_objectives_train_c51s_encoder():
    agent = build(
        "c51_atari",
        "C51.objectives = [@MICo(), @SimSR(), @LatentPrediction()]",
        "SimSR.transition = @DenseTransition()",
    )
    assert reached(agent, agent.objective_losses) == {
        "mico": {"encoder"},
        "simsr": {"encoder"},
        "simsr_transition": {"encoder", "transition"},
        "latent_prediction": {"encoder", "transition"},
    }
