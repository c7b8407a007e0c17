"""What only a card shows. `make test-gpu` runs these on a GPU, or on the CPU if there is none."""

import numpy as np
import pytest
import tensorflow as tf

import latentmdp
from latentmdp.core.similarity import mico_distance
from latentmdp.networks import kernels
from latentmdp.runs import launch
from tests.helpers import as_batch, build, random_window, tiny

each_flagship = pytest.mark.parametrize(
    "name", ["rcb_walker", "deepmdp_atari", "world_model_walker"]
)
# XLA and plain TensorFlow draw different random numbers, so the comparison does without any.
NO_DRAWS = {
    "rcb_walker": [
        "SAC.max_shift = 0",
        "SAC.log_std_range = (-10, -10)",
        "SAC.initial_temperature = 1e-9",
        "DeepMDP.reward_from = 'latent'",
    ],
    "deepmdp_atari": [],
    "world_model_walker": ["WorldModelAgent.max_shift = 0"],
}


@each_flagship
def test_the_devices_losses_and_gradients_are_the_cpus(name):
    with tf.device("CPU"):
        plain = build(name, *NO_DRAWS[name], "Encoder.bfloat16 = False")
        window = random_window(plain, rows=16)
        with tf.GradientTape() as tape:
            terms = plain.all_losses(as_batch(plain, window))
            total = tf.add_n([x.weight * tf.reduce_mean(x.value) for x in terms.values()])
        expected = tape.gradient(total, plain.model.encoder.trainable_variables)
    agent = build(name, *NO_DRAWS[name])

    def measure(window):
        batch = as_batch(agent, window)
        with tf.GradientTape() as tape:
            own = agent.all_losses(batch)
            total = tf.add_n([x.weight * tf.reduce_mean(x.value) for x in own.values()])
        means = {key: tf.reduce_mean(x.value) for key, x in own.items()}
        return means, tape.gradient(total, agent.model.encoder.trainable_variables)

    means, gradients = kernels.program(measure, xla=True)(window)
    # A card has TF32 and bfloat16, which keep three and two digits.
    for key, term in terms.items():
        assert means[key].numpy() == pytest.approx(np.mean(term.value), rel=0.05, abs=0.005), key
    ours, theirs = (np.concatenate([np.ravel(x) for x in side]) for side in (gradients, expected))
    assert np.linalg.norm(ours - theirs) < 0.15 * np.linalg.norm(theirs)


@each_flagship
def test_it_stops_resumes_and_exports(name, tmp_path):
    files, folder = [f"gin_configs/{name}.gin"], tmp_path / "run"
    bindings = [*tiny(name), "train.xla = True", "train.replay_on_device = True"]
    bindings += ["train.num_envs = 1", "train.log_every = 1000"]
    first = launch.train(files, [*bindings, "train.num_frames = 64"], folder)
    second = launch.train(files, [*bindings, "train.num_frames = 128"], folder)
    assert 0 < first["updates"] < second["updates"]

    run = latentmdp.load(folder)
    state = run.observe(run.make_env().reset(seed=0)[0])
    run.export(tmp_path / "export")
    encode = tf.saved_model.load(str(tmp_path / "export")).signatures["encode"]
    served = encode(pixels=tf.constant(state[0][None]), context=tf.constant(state[1][None]))
    np.testing.assert_allclose(served["output_0"][0], run.encode(state), atol=0.05)


def test_micos_angle_between_a_latent_and_itself_is_nearly_zero():
    latent = tf.constant(np.random.default_rng(0).normal(size=(64, 64)), tf.float32)
    with_angle, without = (mico_distance(latent, latent, beta).numpy() for beta in (1, 0))
    assert np.diag(with_angle - without).max() < 0.002
