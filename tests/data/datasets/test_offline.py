"""Whole runs that record data, learn from it, or start from another run."""

import csv
import shutil

import minari
import numpy as np
import pytest
import tensorflow as tf

import latentmdp
from latentmdp import evaluate, report
from latentmdp.errors import UserError
from latentmdp.runs import launch
from latentmdp.runs.experiment import Experiment
from latentmdp.spec import Needs
from latentmdp.storage.checkpoints import Checkpoints
from latentmdp.storage.folder import RunFolder
from tests import helpers, toys
from tests.data.datasets.test_formats import OFFLINE, write_hdf5
from tests.faults import no_pictures  # noqa: F401

SIGNPOST = [*toys.TINY, "train.env = @Signpost"]
MODEL = ["C51.objectives = [@DeepMDP()]", "DeepMDP.reward = @RewardModel()"]


def on(path, updates):
    return ["train.data = @Dataset()", f"Dataset.path = '{path}'", f"train.num_updates = {updates}"]


def weights(folder):
    return Checkpoints(folder / "checkpoints").load_weights().group("agent")


@pytest.fixture(scope="module")
def random_play(tmp_path_factory):
    """A run whose replay holds random actions in three environments, and has wrapped round."""
    folder = tmp_path_factory.mktemp("random")
    playing = ["train.num_envs = 3", "train.num_frames = 400", "train.replay_capacity = 300"]
    playing += ["train.warmup_frames = 9000", "train.checkpoint_every = 50", "train.seed = 5"]
    launch.train([], [*SIGNPOST, *MODEL, *playing], folder)
    return folder


@pytest.fixture(scope="module")
def learned(random_play, tmp_path_factory):
    folder = tmp_path_factory.mktemp("learned")
    learning = ["C51.discount = 0.5", "C51.cloning = 0.1", "train.log_every = 300"]
    launch.train([], [*SIGNPOST, *on(random_play, 300), *learning], folder)
    return folder


def test_a_runs_replay_keeps_each_action_and_reward_beside_its_state(random_play):
    with Experiment.read([], [*SIGNPOST, *on(random_play, 1)]) as experiment:
        experiment.source.load()
        window = experiment.source.sample(np.random.default_rng(0), 2000, Needs())
    level, right = window.pixels[:, :, 0].mean((2, 3, 4)), window.context[:, 0, 0, 0] > 0
    np.testing.assert_array_equal(window.reward[:, 0], window.action[:, 0].argmax(1) == right)
    np.testing.assert_array_equal(level[:, 2], level[:, 1] + 10)
    np.testing.assert_array_equal(window.terminal, level[:, 2] == 60)


def test_a_policy_is_learned_from_random_play_and_evaluated(learned):
    summary = RunFolder(learned).summary()
    assert (summary["eval/return"], summary["updates"]) == (6, 300)


def test_a_recording_is_lossless_and_minari_reads_it(learned, tmp_path):
    flags = [f"--root_dir={learned}", f"--record={tmp_path}/my data"]
    assert evaluate.main([*flags, "--gin_param=train.eval_episodes = 3"]) == 0
    dataset = minari.MinariDataset(tmp_path / "my data/data")
    assert (dataset.total_episodes, dataset.storage.jpeg_encoding) == (3, False)
    for episode in dataset:
        env, (notes,) = toys.Signpost(), dataset.storage.get_episode_metadata([episode.id])
        again = [env.reset(seed=notes["seed"])]
        again += [env.step(action) for action in episode.actions]
        for name, recorded in episode.observations.items():
            np.testing.assert_array_equal(recorded, [step[0][name] for step in again])
        assert (episode.rewards.sum(), episode.terminations.tolist()) == (6, [False] * 5 + [True])
    assert evaluate.main(flags) == 2
    with Experiment.read([], [*SIGNPOST, *on(tmp_path / "my data", 1)]) as experiment:
        assert experiment.interface == experiment.played


def test_without_a_simulator_a_run_resumes_exactly_loads_and_is_reported(tmp_path):
    data = write_hdf5(tmp_path / "walks.hdf5", [0, 1] * 10)
    for folder, updates in [("whole", 40), ("broken", 23), ("broken", 40)]:
        launch.train([], [*OFFLINE, *on(data, updates)], tmp_path / "runs" / folder)
    np.testing.assert_equal(*(weights(tmp_path / "runs" / x) for x in ("whole", "broken")))
    write_hdf5(data, [1, 0] * 10)
    with pytest.raises(UserError, match="has changed since"):
        launch.train([], [*OFFLINE, *on(data, 50)], tmp_path / "runs/whole")
    data.unlink()
    run = latentmdp.load(tmp_path / "runs/whole")
    assert run.encode(run.observe({"observation": np.zeros((3, 8, 8), np.uint8)})).shape == (8,)
    with pytest.raises(UserError, match="no environment"):
        run.make_env()
    assert report.main([f"--root_dir={tmp_path / 'runs'}"]) == 0
    with (tmp_path / "runs/report/representations.csv").open(encoding="utf-8-sig") as file:
        means = {row["measure"]: float(row["mean"]) for row in csv.DictReader(file)}
    last = helpers.lines(tmp_path / "runs/whole")[-1]
    assert means["probe/reward_r2"] == last["probe/reward_r2"]


def test_an_environment_that_does_not_fit_the_data_is_named(tmp_path):
    bindings = [*SIGNPOST, *on(helpers.STORED / "c51", 1)]
    with pytest.raises(UserError, match=r"dataset has frames of .* but Signpost has frames of 8"):
        Experiment.read([], bindings)
    assert Experiment.read([], [*bindings, "train.eval_episodes = 0"]).env is None


def test_the_replay_of_the_last_release_is_a_dataset(tmp_path):
    summary = launch.train([], [*OFFLINE, *on(helpers.STORED / "sac", 2)], tmp_path)
    assert summary["updates"] == 2


def test_cloning_adds_the_distance_to_the_datas_action_times_the_size_of_q(tmp_path):
    sac = ["train.agent = @SAC", "SAC.encoder = @Encoder", "SAC.hidden = (4,)"]
    sac += [line for line in toys.TINY if line.startswith("Encoder")]
    experiment = Experiment.read([], [*sac, *on(write_hdf5(tmp_path / "a.hdf5"), 1)])
    experiment.build()
    built = helpers.Built(experiment.compiled)
    for weight in built.critic.weights:
        weight.assign(0 * weight)
    built.critic.mlp.stack[-1].bias.assign([[[-5.0]], [[-5.0]]])
    state, seed = helpers.as_batch(built, helpers.random_window(built)).embedding(), (1, 2)
    own = built._sample(state.features, tf.constant(seed))[0]
    near, far = (built.actor_loss(state, tf.constant(seed), own + gap)[0] for gap in (0, 0.5))
    assert float(far - near) == pytest.approx(0.4 * 5 * 0.25, rel=1e-4)


@pytest.mark.parametrize(
    ("parts", "frozen"), [("encoder", True), ("model", True), ("model", False)]
)
def test_a_run_starts_from_anothers_weights(random_play, tmp_path, parts, frozen):
    donor = shutil.copytree(random_play, tmp_path / "donor")
    reuse = [f"train.init_from = '{donor}'", f"train.init_parts = {parts}"]
    reuse += [f"train.init_frozen = {frozen}", "C51.learning_rate = 1e-5"]
    launch.train([], [*SIGNPOST, *MODEL, *reuse], tmp_path / "run")
    theirs = weights(donor)
    shutil.rmtree(donor)  # Neither resuming nor loading needs it.
    latentmdp.fit([], [*SIGNPOST, *MODEL, *reuse, "train.num_frames = 61"], tmp_path / "run")
    ours = weights(tmp_path / "run")

    def moved(prefix):
        kernels = [name for name in ours if name.startswith(prefix) and name.endswith("kernel")]
        return max(np.abs(ours[name] - theirs[name]).max() for name in kernels)

    for prefix in ["encoder/", *["objective0/"] * (parts == "model")]:
        assert moved(prefix) == 0 if frozen else 0 < moved(prefix) < 1e-3
    assert moved("target_encoder/") == 0
    assert moved("head/") > 0.1 and (parts == "model" or moved("objective0/") > 0.1)


def test_weights_that_do_not_fit_are_named_with_both_shapes(random_play, tmp_path):
    wider = [f"train.init_from = '{random_play}'", "Encoder.latent_size = 9"]
    with pytest.raises(UserError, match=r"latent/kernel: \(37, 8\) there, and \(37, 9\) here"):
        launch.train([], [*SIGNPOST, *wider], tmp_path / "run")
    assert not (tmp_path / "run").exists()
