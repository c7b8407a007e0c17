import numpy as np
import pytest
import tensorflow as tf

from benchmarks import flops
from benchmarks.plain import separate_losses, total
from benchmarks.real_batch import WITHOUT_ADDITIONS
from latentmdp.config import gin_files
from tests.helpers import as_batch, build, random_window


def test_the_compiled_update_has_the_losses_and_gradients_of_separate_plain_passes():
    sizes = "DenseTransition.hidden = (8,)", "RewardModel.hidden = (8,)"
    agent = build("dbc_walker", *WITHOUT_ADDITIONS, *sizes)
    window, expected, gradients = random_window(agent), {}, {"critic_adam": [], "adam": []}
    for name, terms in separate_losses(agent).items():
        with tf.GradientTape() as tape:
            loss = total(found := terms(as_batch(agent, window)))
        expected |= {f"loss/{key}": np.mean(term.value) for key, term in found.items()}
        group = "critic_adam" if name == "critic" else "adam"
        gradients[group].append(tape.gradient(loss, agent.optimizers[group].weights))

    agent.compiled.key = lambda *_: np.array([1, 2], np.int32)  # That of `as_batch`.
    logged = agent.update(window, 0, 0)
    for name, value in expected.items():
        np.testing.assert_allclose(logged[name], value, rtol=1e-4)
    # After one step, Adam's first moment is a tenth of the gradient.
    for group, of_losses in gradients.items():
        for (moment, _), *parts in zip(agent.optimizers[group]._moments, *of_losses, strict=True):
            summed = tf.add_n([part for part in parts if part is not None]).numpy()
            np.testing.assert_allclose(10 * moment, summed, atol=1e-4 * np.abs(summed).max())


def test_the_benchmarks_count_of_work_by_hand():
    agent = build("c51_atari", "C51.atoms = 5")
    graph = agent._update.get_concrete_function(random_window(agent), np.int32([0, 0]), 0.0).graph
    convolution, head = 4 * 4 * 4 * (4 * 4 * 4), 64 * 8 + 8 * 6 * 5
    # Two forward passes and a backward one, in which the pixels need no gradient.
    assert flops.count(graph) == 2 * 4 * (3 * convolution + 4 * head)


@pytest.mark.usefixtures("untraced")
def test_bfloat16_gives_nearly_the_losses_and_gradients_of_float32():
    agents = [build("deepmdp_atari", f"Encoder.bfloat16 = {half}") for half in (False, True)]
    plain, fast = (agent.update(random_window(agent, rows=32), 0, 0) for agent in agents)
    assert fast["loss/transition"] != plain["loss/transition"]
    for name, value in plain.items():
        np.testing.assert_allclose(fast[name], value, rtol=0.01, atol=0.01)
    for (expected, _), (moment, _) in zip(
        *(a.optimizers["adam"]._moments for a in agents), strict=True
    ):
        assert moment.dtype == tf.float32
        assert np.linalg.norm(moment - expected) < 0.1 * np.linalg.norm(expected)


def test_the_comparisons_undo_every_addition():
    def names(files, bindings):
        return {(x.name, x.parameter) for x in gin_files.read(files, bindings)}

    assert names([], WITHOUT_ADDITIONS) == names(["gin_configs/include/additions.gin"], [])
