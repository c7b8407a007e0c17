import numpy as np
import pytest
import tensorflow as tf

from benchmarks.real_batch import AS_DBC
from tests.helpers import as_batch, build, random_window


def test_the_compiled_update_has_the_losses_and_gradients_of_separate_plain_passes():
    sizes = "DenseTransition.hidden = (8,)", "RewardModel.hidden = (8,)"
    agent = build(AS_DBC[0], *AS_DBC[1], *sizes, "SAC.hidden = (8,)")
    window, expected, gradients = random_window(agent), {}, {"critic_adam": [], "adam": []}
    for name, *others in (["critic"], ["bisimulation"], ["reward", "transition"]):
        with tf.GradientTape() as tape:
            terms = agent.all_losses(as_batch(agent, window))
            found = {key: terms[key] for key in (name, *others)}
            loss = tf.add_n([term.weight * tf.reduce_mean(term.value) for term in found.values()])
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
