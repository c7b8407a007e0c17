"""At the paper's sizes and on real frames, each Atari loss is strong enough to move a weight."""

import numpy as np
import pytest
import tensorflow as tf

from latentmdp.runs.experiment import Experiment
from tests.helpers import as_batch, opened

pytestmark = pytest.mark.usefixtures("untraced")
LIGHT = ["train.num_workers = 0", "train.num_envs = 1", "train.replay_capacity = 200"]


@pytest.fixture(scope="module")
def window():
    with Experiment.read(["gin_configs/c51_atari.gin"], LIGHT) as experiment:
        source = opened(experiment)
        for _ in range(150):
            source.start_tick()
            source.finish_tick()
        drawn = source.sample(np.random.default_rng(0), 32, experiment.agent.needs)
    drawn.reward[0] = -1  # About one step of Pong in forty loses a point.
    return drawn


def too_weak(window, name, *bindings):
    """The losses that C51's drowns on the encoder, and the networks that Adam's ε holds still."""
    with Experiment.read([f"gin_configs/{name}.gin"], [*LIGHT, *bindings]) as experiment:
        experiment.build()
    agent, compiled = experiment.agent, experiment.compiled
    with tf.GradientTape(persistent=True) as tape:
        losses = agent.all_losses(as_batch(compiled, window))
        weighted = {term: x.weight * tf.reduce_mean(x.value) for term, x in losses.items()}
        total = tf.add_n(list(weighted.values()))
    encoder = agent.model.encoder.trainable_variables
    norms = {term: tf.linalg.global_norm(tape.gradient(x, encoder)) for term, x in weighted.items()}
    weak = {term for term, norm in norms.items() if norm < 0.03 * norms["c51"]}
    # Adam moves a weight by g / (g + ε) of its learning rate.
    epsilon = compiled.optimizers["adam"].group.epsilon
    kernels = {
        group: [x for x in part.trainable_variables if len(x.shape) > 1]
        for group, part in compiled.parts.items()
        if not group.startswith("target")
    }
    for group, gradients in tape.gradient(total, kernels).items():
        if min(np.abs(gradient).max() for gradient in gradients) < epsilon / 30:
            weak.add(group)
    return weak


VARIANTS = ["dense2", "energy", "next_observation", "next_logits", "bisimulation"]


@pytest.mark.parametrize("name", ["deepmdp_atari", *(f"atari/{name}" for name in VARIANTS)])
def test_no_loss_starts_inert(window, name):
    assert too_weak(window, name) == set()


def test_a_mean_over_the_latents_coordinates_is_caught(window):
    mean = "Wasserstein.norm = 'huber'", "DeepMDP.transition_weight = 1"
    plain = "Wasserstein.relative = False", "ConvTransition.predicts_change = False"
    plain += ("ConvTransition.start_as_identity = True",)
    assert too_weak(window, "deepmdp_atari", *mean, *plain) == {
        "transition",
        "model/transition",
    }
