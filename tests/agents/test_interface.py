"""What someone who writes an agent, an objective or an encoder relies on."""

import gymnasium
import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

from latentmdp.agents import Agent, Group
from latentmdp.agents.compiled import CompiledAgent
from latentmdp.agents.optimization import Adam
from latentmdp.data.rollout import Player
from latentmdp.envs import slots
from latentmdp.envs.pool import Pool
from latentmdp.errors import UserError
from latentmdp.networks import Embedding
from latentmdp.objectives import Loss, Objective, Spec
from tests.helpers import Built, random_window

SPEC = Spec((2, 2, 1), frame_stack=2, views=1, context_size=0, actions=3, discrete=True)


class Normalising(keras.layers.Layer):
    def __init__(self):
        super().__init__()
        self.norm = keras.layers.BatchNormalization(momentum=0.5, name="norm")

    def call(self, pixels, context):
        latent = self.norm(tf.reshape(tf.cast(pixels, tf.float32), [-1, 8]))
        return Embedding(latent, latent)


class Learner(Agent):
    acts = False


def compiled(kind, *objectives):
    return Built(CompiledAgent(kind(SPEC, Normalising, objectives), seed=0, xla=False))


def test_layers_in_dicts_and_bare_variables_are_trained_and_saved():
    class Scattered(Objective):
        def __init__(self):
            self.heads = {"a": [keras.layers.Dense(1, name="dense")]}
            self.scale, self.shift = tf.Variable(1.0), keras.Variable(1.0)

        def losses(self, batch):
            value = self.scale * self.heads["a"][0](batch.latent()) + self.shift
            return {"scattered": Loss(tf.square(value))}

    agent = compiled(Learner, Scattered())
    before = {name: x.numpy() for name, x in agent.variables().items()}
    agent.update(random_window(agent), 0, 0)
    for name in ("objective0/heads[a][0]/kernel", "objective0/scale", "objective0/shift"):
        # Adam's first step is its learning rate.
        assert_allclose(np.abs(agent.variables()[name] - before[name]), 3e-4, rtol=0.01)
        assert np.all(agent.variables()[f"adam/{name}/m"])


def test_layers_train_in_updates_but_not_as_targets_or_when_measured():
    class Dropping(Objective):
        def __init__(self):
            self.dropout = keras.layers.Dropout(0.5)

        def losses(self, batch):
            batch.latent(), batch.latent(target=True)
            return {"dropped": Loss(tf.cast(self.dropout(tf.ones(4000)) == 0, tf.float32))}

        def diagnostics(self, batch):
            return {"dropped": tf.reduce_mean(self.losses(batch)["dropped"].value)}

    agent = compiled(Learner, Dropping())
    window = random_window(agent)
    before = {name: x.numpy() for name, x in agent.variables().items()}
    assert agent.diagnose(window, 0)["dropped"] == 0
    np.testing.assert_equal({name: x.numpy() for name, x in agent.variables().items()}, before)

    assert agent.update(window, 0, 0)["loss/dropped"].numpy() == pytest.approx(0.5, abs=0.05)
    mean = window.pixels[:, :2].reshape(4, 8).mean(0)
    assert_allclose(agent.model.encoder.norm.moving_mean, mean / 2, rtol=1e-5)
    assert_allclose(agent.model.target_encoder.norm.moving_mean, mean / 200, rtol=1e-5)


def test_clipping_and_weight_decay_by_hand():
    weight = tf.Variable([2.0, -4.0])
    adam = Adam(Group([weight], learning_rate=0.1, clip_norm=1.0, weight_decay=0.5))
    adam.apply([tf.constant([30.0, 40.0])])
    assert_allclose(adam._moments[0][0], [0.06, 0.08], rtol=1e-5)
    assert_allclose(weight, [2 * 0.95 - 0.1, -4 * 0.95 - 0.1], rtol=1e-5)


class TwoGroups(Learner):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.x = tf.Variable(0.0)

    def losses(self, batch):
        return {"up": Loss(-self.x, 3.0), "down": Loss(self.x), "also_down": Loss(self.x)}

    def groups(self):
        return {"named": Group([self.x], losses=["up"]), "rest": Group([self.x])}


def test_each_group_follows_its_own_losses():
    agent = compiled(TwoGroups)
    agent.update(random_window(agent), 0, 0)
    moments = [agent.variables()[f"{group}/x/m"] for group in ("named", "rest")]
    assert_allclose(moments, [-0.3, 0.2], rtol=1e-5)


@pytest.mark.parametrize(
    ("group", "message"),
    [
        (lambda x: Group([x], losses=["upp"]), "follows the loss 'upp', but .* up, down"),
        (lambda x: Group([tf.Variable(1.0)]), "would not be saved"),
    ],
)
def test_a_group_that_cannot_work_is_refused(monkeypatch, group, message):
    monkeypatch.setattr(TwoGroups, "groups", lambda self: {"adam": group(self.x)})
    with pytest.raises(UserError, match=message):
        agent = compiled(TwoGroups)
        agent.update(random_window(agent), 0, 0)


class Counter(Agent):
    """Its action tells what it was given."""

    def initial_memory(self):
        return {"steps": np.array(0, np.int32)}

    def policy(self, step, memory):
        action = memory["steps"] + 10 * tf.cast(step.first, tf.int32) + 100 * step.evaluating
        return action, {"steps": memory["steps"] + 1}


def test_memory_and_the_frame_stack_last_for_one_episode_of_one_environment():
    class Clock(gymnasium.Env):
        action_space = gymnasium.spaces.Discrete(200)
        observation_space = gymnasium.spaces.Box(0, 255, (2, 2, 1), np.uint8)

        def reset(self, seed=None, options=None):
            self.time = seed
            return np.full((2, 2, 1), self.time, np.uint8), {}

        def step(self, action):
            return self.reset(self.time + 1)[0], 0.0, False, False, {}

    player = Player(Pool([Clock] * 2, workers=0), 2, compiled(Counter).compiled)
    rng = np.random.default_rng(0)
    player.run({0: slots.Reset(10), 1: slots.Reset(20)})
    assert_array_equal(player.choose(rng, 0), [10, 10])
    player.run({0: np.array(0), 1: np.array(0)})
    assert_array_equal(player.choose(rng, 0), [1, 1])
    player.run({0: slots.Reset(50), 1: np.array(0)})
    assert_array_equal(player.choose(rng, None), [110, 102])
    assert_array_equal(player.stacks[:, :, 0, 0, 0], [[50, 50], [21, 22]])
