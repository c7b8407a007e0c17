import numpy as np
import pytest
import tensorflow as tf

from latentmdp.runs.experiment import Experiment
from tests import helpers


@pytest.fixture
def agent():
    sizes = [
        "ControlEnv.image_size = 16",
        "Encoder.convolutions = [(4, 3, 2)]",
        "DrQV2.hidden = (8,)",
    ]
    with Experiment.read(["gin_configs/drqv2_walker.gin"], sizes) as experiment:
        experiment.build()
    return helpers.Built(experiment.compiled)


def make_constant(network, outputs):
    last = network.mlp.stack[-1]
    last.kernel.assign(0 * last.kernel)
    last.bias.assign(np.reshape(outputs, last.bias.shape))


def test_the_critics_target_is_the_reward_and_the_smaller_target_value(agent):
    make_constant(agent.critic, [1.0, 2.0])
    make_constant(agent.target_critic, [10.0, 5.0])
    window = helpers.random_window(agent)
    target = window.reward[:, 0] + 0.99 * 5 * ~window.terminal
    loss = agent.losses(helpers.as_batch(agent, window))["critic"].value
    np.testing.assert_allclose(loss, (1 - target) ** 2 + (2 - target) ** 2, rtol=1e-5)


@pytest.mark.parametrize(("frames", "std"), [(None, 0), (180_000, 0.19), (900_000, 0.1)])
def test_the_noise_falls_on_its_schedule_and_is_off_in_evaluation(agent, frames, std):
    make_constant(agent.actor, np.zeros(6))
    pixels, context = np.zeros((300, 3, 16, 16, 3), np.uint8), np.zeros((300, 0), "f")
    actions = agent.choose(pixels, context, np.random.default_rng(0), frames)
    assert actions.std() == pytest.approx(std, rel=0.05)


def test_the_critics_train_the_encoder_and_the_actor_only_itself(agent, untraced):
    assert helpers.reached(agent, agent.losses) == {"critic": {"encoder", "critic"}}
    window, key = helpers.random_window(agent), tf.constant(agent.key("update", 0))
    before = agent.actor_loss(agent.batch(window, key, tf.zeros([])))
    kept = [(x, x.numpy()) for x in (*agent.critic.weights, *agent.model.encoder.weights)]
    agent.update(window, 0, 0)
    for weight, value in kept:
        weight.assign(value)
    assert agent.actor_loss(agent.batch(window, key, tf.zeros([]))) < before
