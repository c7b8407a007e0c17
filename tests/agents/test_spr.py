"""SPR, and the parts of Rainbow that it brings to C51."""

import numpy as np
import pytest
import tensorflow as tf

from latentmdp.core.norms import unit_range
from latentmdp.errors import UserError
from latentmdp.networks.rainbow import NoisyDense
from latentmdp.runs import launch
from latentmdp.runs.experiment import Experiment
from tests import helpers

NAME = "spr_atari100k"


def say(head, value, advantages):
    """Makes a dueling head's streams constant."""
    for stream, outputs in zip(head.streams, (value, advantages), strict=True):
        stream[-1].kernel.assign(0 * stream[-1].kernel)
        stream[-1].bias.assign(np.ravel(outputs))


def test_noise_on_the_weights_has_the_variance_that_its_factors_give():
    layer, x = NoisyDense(2000, "noisy", 0.5), tf.ones([1, 400])
    plain = layer(x)
    noise = [layer(x, seed=tf.constant([1, n])) - plain for n in range(300)]
    # A factor is ±√|ε|, whose variance is E|ε| = √(2/π). The kernel has two, and the bias one.
    factor = (2 / np.pi) ** 0.5
    assert np.var(noise) == pytest.approx(0.25 * factor**2 + 0.25 / 2000 * factor, rel=0.2)
    np.testing.assert_array_equal(layer(x), plain)


@pytest.mark.parametrize(("double", "expected"), [(True, [0, 1]), (False, [1, 0])])
def test_double_q_lets_the_online_head_choose_the_targets_action(double, expected):
    bindings = "C51.weight_noise = 0", "C51.atoms = 2", f"C51.double = {double}"
    agent = helpers.build(NAME, *bindings)
    online, target = np.zeros((6, 2)), np.zeros((6, 2))
    online[0], online[1:] = (-3, 3), (3, -3)  # It prefers action 0.
    target[:] = 60, -60
    target[0], target[1] = (120, -120), (-360, 360)  # It prefers action 1. The mean is zero.
    say(agent.head, [0, 0], online)
    say(agent.target_head, [0, 0], target)
    _, probabilities = agent._target(helpers.as_batch(agent, helpers.random_window(agent)))
    np.testing.assert_allclose(probabilities, [expected[::-1]] * 4, atol=1e-6)


def test_the_advantages_count_less_their_mean():
    agent = helpers.build(NAME, "C51.atoms = 2")
    say(agent.head, [10, 20], [[6, 0]] + [[0, 0]] * 5)
    logits = agent.head(helpers.as_batch(agent, helpers.random_window(agent)).latent())
    np.testing.assert_allclose(logits[0], [[15, 20]] + [[9, 20]] * 5)


def test_sprs_loss_is_two_less_twice_the_cosine_until_the_episode_ends():
    agent = helpers.build(NAME)
    window = helpers.random_window(agent)
    window.length[0] = 2
    batch, (objective,) = helpers.as_batch(agent, window), agent.objectives
    latent, expected = batch.latent(), []
    for step in range(5):
        latent = agent.model.step(latent, batch.window.action[:, step])
        ours = objective.predictor(agent.head.project(latent)).numpy()
        theirs = agent.head.project(batch.latent(step + 1)).numpy()
        cosine = (ours * theirs).sum(1) / np.sqrt((ours**2).sum(1) * (theirs**2).sum(1))
        expected.append((2 - 2 * cosine) * (step < window.length))
    np.testing.assert_allclose(objective.losses(batch)["spr"].value, expected, atol=1e-5)
    trained = {"encoder", "transition", "head", "predictor"}
    assert helpers.reached(agent, agent.objective_losses) == {"spr": trained}


def test_each_row_spans_zero_to_one():
    scaled = unit_range(tf.constant([[[2.0, 4.0], [3.0, 10.0]], [[1.0, 1.0], [1.0, 1.0]]]))
    np.testing.assert_allclose(scaled, [[[0, 0.25], [0.125, 1]], np.zeros((2, 2))])


def test_weights_on_the_rows_reach_every_loss():
    agent = helpers.build(NAME)
    window = helpers.random_window(agent)._replace(weight=np.float32([0, 0, 1, 0]))
    batch = helpers.as_batch(agent, window)
    losses = agent.all_losses(batch)
    agent.gradients(batch, agent.optimizers)
    for name, loss in losses.items():
        expected = np.mean(loss.value[..., 2]) / 4
        assert float(batch.recorded[f"loss/{name}"]) == pytest.approx(expected)


def test_rows_are_drawn_by_their_priorities_and_weighted_against_them():
    bindings = [*helpers.tiny(NAME), "train.warmup_frames = 1000", "train.num_frames = 1000"]
    bindings += ["PrioritizedReplay.correction_frames = 0", "AtariEnv.episode_frames = 4"]
    with Experiment.read([f"gin_configs/{NAME}.gin"], bindings) as experiment:
        source, rng = helpers.opened(experiment), np.random.default_rng(0)
        for _ in range(13):  # Every other row ends an episode, and a window is ten steps long.
            source.start_tick()
            source.finish_tick()
        assert source.sample(rng, 50, experiment.agent.needs).weight.tolist() == [1] * 50
        ticks = source._drawn[0].tick
        assert set(ticks) == {0, 2}
        source.note_errors(np.where(ticks == 0, 16.0, 1.0))
        weight = source.sample(rng, 2000, experiment.agent.needs).weight
        often = source._drawn[0].tick == 0
    assert often.mean() == pytest.approx(0.8, abs=0.03)
    np.testing.assert_allclose(weight, np.where(often, 4**-0.4, 1), rtol=1e-6)


def test_a_run_with_priorities_and_noise_resumes_exactly(tmp_path):
    def train(name, frames):
        bindings = [*helpers.tiny(NAME), "train.replay_capacity = 18", "C51.n_step = 2"]
        bindings += ["SPR.steps = 2", "C51.epsilon_decay = (0, 1)", f"train.num_frames = {frames}"]
        launch.train([f"gin_configs/{NAME}.gin"], bindings, tmp_path / name)
        return helpers.lines(tmp_path / name)

    train("twice", 80)
    assert train("twice", 112) == train("once", 112)


@pytest.mark.parametrize(
    ("binding", "cause"),
    [
        ("C51.dueling = False", "weight_noise needs"),
        ("WorldModel.transition = None", "SPR needs WorldModel"),
    ],
)
def test_what_cannot_work_is_refused(binding, cause):
    with pytest.raises(UserError, match=cause):
        helpers.build(NAME, binding)
