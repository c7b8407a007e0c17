"""The world model and the losses on it, with parts that are simple enough to work by hand."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from latentmdp.errors import UserError
from latentmdp.models import WorldModel
from latentmdp.networks import Embedding
from latentmdp.networks.dynamics import Prediction, Transition
from latentmdp.objectives import Batch, Spec
from latentmdp.objectives.augmentation import Augmentation
from latentmdp.objectives.bisimulation import DBC
from latentmdp.objectives.deepmdp import DeepMDP
from latentmdp.objectives.transition_distances import Wasserstein
from latentmdp.spec import Window
from tests.helpers import build, reached

SPEC = Spec((1, 1, 1), frame_stack=1, views=1, context_size=0, actions=1, discrete=False)


class Brightness(keras.layers.Layer):
    def call(self, pixels, context):
        latent = tf.reshape(tf.cast(pixels, tf.float32), [-1, 1])
        return Embedding(latent, latent)


class Adding(Transition):
    def call(self, latent, action):
        return Prediction((latent + action)[None], tf.zeros_like(latent)[None])


class Reading(keras.layers.Layer):
    per_action, running = False, None

    def call(self, latent, action):
        return latent[:, 0]


def model_of(**changes):
    parts = {"transition": Adding(), "reward": Reading(), "continuation": Reading()}
    return WorldModel(SPEC, Brightness, **parts | changes)


def losses(objective, model, pixels, action, reward, length, terminal):
    objective.attach(model)
    objective.build(SPEC)
    rows, steps = np.shape(reward)
    window = Window(
        np.uint8(pixels).reshape(rows, -1, 1, 1, 1, 1),
        np.zeros((rows, steps + 1, 1, 0), "f"),
        np.float32(action)[..., None],
        np.float32(reward),
        np.int32(length),
        np.array(terminal),
        np.int32([1, 0]),
    )
    window = Window(*map(tf.constant, window))
    batch = Batch(window, model, {}, tf.constant([0, 0]), tf.zeros([]), 0.5, Augmentation())
    return {name: np.ravel(term.value) for name, term in objective.losses(batch).items()}


@pytest.mark.parametrize(("source", "rewards"), [("latent", [1, 3]), ("prediction", [3, 0])])
def test_a_roll_out_by_hand(source, rewards):
    model, latent = model_of(reward_from=source), tf.constant([[1.0]])
    actions = tf.constant([[[2.0]], [[-3.0]]])
    imagined = model.roll_out(latent, actions)
    assert_allclose(np.ravel(imagined.latents), [3, 0])
    assert_allclose(np.ravel(imagined.rewards), rewards)
    assert_allclose(np.ravel(imagined.continues), 1 / (1 + np.exp([-1, -3])), rtol=1e-6)
    assert_allclose(model.reward(latent, actions[0]), rewards[:1])


def test_without_those_parts_episodes_go_on_and_rewards_are_refused():
    model, one = model_of(reward=None, continuation=None), tf.ones([1, 1])
    imagined = model.roll_out(one, one[None])
    assert (imagined.rewards, imagined.continues.numpy().tolist()) == (None, [[1]])
    with pytest.raises(UserError, match=r"Bind WorldModel\.reward"):
        model.reward(one, one)


def test_unrolled_losses_by_hand():
    objective = DeepMDP(distance=Wasserstein("l1"), steps=2, step_decay=0.5)
    # Both rows imagine 1, 2, 4. The first sees 1, 3, 9, and the second ends at its first step.
    pixels, rewards = [[1, 3, 9], [1, 3, 3]], [[0, 8], [0, 0]]
    found = losses(objective, model_of(), pixels, [[1, 2]] * 2, rewards, [2, 1], [False, True])
    assert_allclose(found["transition"], np.array([1 + 0.5 * 5, 1]) / 1.5, rtol=1e-6)
    assert_allclose(found["reward"], np.array([1 + 0.5 * 6, 1]) / 1.5, rtol=1e-6)
    softplus = np.log1p(np.exp([-1, -2, 1]))
    expected = np.array([softplus[0] + 0.5 * softplus[1], softplus[2]]) / 1.5
    assert_allclose(found["continue"], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("terminal", "next_distance"), [([False, False], 6), ([True, False], 8), ([True, True], 0)]
)
def test_the_bisimulation_target_stops_at_terminal_states(terminal, next_distance):
    objective = DBC(DeepMDP(distance=Wasserstein("l2")), metric="l1")
    # The latents are equal. The model predicts 2 and 8, and a terminal state is the latent 0.
    found = losses(objective, model_of(), [[1, 0]] * 2, [[1], [7]], [[0], [1]], [1, 1], terminal)
    assert_allclose(found["bisimulation"], (1 + 0.5 * next_distance) ** 2)


def test_the_agent_and_every_objective_share_the_bound_model():
    agent = build(
        "sac_walker",
        "SAC.model = @WorldModel",
        "WorldModel.transition = @DenseTransition()",
        "DenseTransition.hidden = (4,)",
        "SAC.objectives = [@DeepMDP(), @SimSR(), @LatentPrediction()]",
        "DeepMDP.distance = @Likelihood()",
        "LatentPrediction.hidden = None",
    )
    assert all(x.predictor is agent.model.transition for x in agent.objectives[1:])
    assert [name for name in agent.parts if "transition" in name] == ["model/transition"]
    reaches = reached(agent, agent.objective_losses)
    for name in ("transition", "simsr_transition", "latent_prediction"):
        assert reaches[name] == {"encoder", "transition"}


def test_a_second_transition_model_is_refused():
    with pytest.raises(UserError, match="a run has one model"):
        DeepMDP(Adding()).attach(model_of())
