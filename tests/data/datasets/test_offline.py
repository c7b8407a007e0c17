"""Whole runs that record data, learn from it, or start from another run."""

import csv
import json
import shutil
import signal
from pathlib import Path

import gymnasium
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
from tests.data.datasets.test_formats import OFFLINE, edited, loaded, write_hdf5
from tests.faults import no_pictures  # noqa: F401

SIGNPOST = [*toys.TINY, "train.env = @Signpost"]
FIRST_FORMAT = Path(__file__).parent / "signposts-v0"
MODEL = ["C51.objectives = [@DeepMDP()]", "DeepMDP.reward = @RewardModel()"]
PENDULUM = [line for line in toys.TINY if "C51" not in line]
PENDULUM += ["train.agent = @SAC", "SAC.encoder = @Encoder", "SAC.hidden = (4,)"]
PENDULUM += ["train.env = @GymEnv", "GymEnv.id = 'Pendulum-v1'", "GymEnv.action_repeat = 2"]
PENDULUM += ["import tests.data.datasets.worlds"]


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


def check_signposts(source):
    window = source.sample(np.random.default_rng(0), 2000, Needs())
    level, right = window.pixels[:, :, 0].mean((2, 3, 4)), window.context[:, 0, 0, -1] > 0
    np.testing.assert_array_equal(window.reward[:, 0], window.action[:, 0].argmax(1) == right)
    np.testing.assert_array_equal(level[:, 2], level[:, 1] + 10)
    np.testing.assert_array_equal(window.terminal, level[:, 2] == 60)


def test_a_runs_replay_keeps_each_action_and_reward_beside_its_state(random_play):
    check_signposts(loaded(random_play).source)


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


@pytest.mark.parametrize(
    ("ending", "code"), [("SIGTERM", 143), ("SIGINT", 130), ("fault", 2), ("full disk", 2)]
)
def test_whatever_ends_a_recording_the_episodes_so_far_are_saved(
    random_play, tmp_path, monkeypatch, untraced, ending, code
):
    step, taken, output = toys.Signpost.step, [], tmp_path / "data"

    def ending_step(self, action):
        taken.append(action)
        if len(taken) == 15:  # The third step of the third episode. A kill would leave these.
            assert minari.MinariDataset(output / "data").total_steps == 12
            if ending == "fault":
                return None
            if ending == "full disk":
                usage = shutil.disk_usage(tmp_path)._replace(free=10**6)
                monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
            else:
                signal.raise_signal(getattr(signal, ending))
        return step(self, action)

    monkeypatch.setattr(toys.Signpost, "step", ending_step)
    flags = [f"--root_dir={random_play}", f"--record={output}"]
    assert evaluate.main([*flags, "--gin_param=train.eval_episodes = 9"]) == code
    episodes = list(minari.MinariDataset(output / "data"))
    rest = {"fault": [2], "full disk": []}.get(ending, [3])
    assert [(len(x), x.truncations[-1]) for x in episodes] == [
        (6, 0),
        (6, 0),
        *((n, 1) for n in rest),
    ]
    assert np.concatenate([x.actions for x in episodes]).tolist() == taken[: 12 + sum(rest)]
    assert list(tmp_path.iterdir()) == [output]


def test_a_recording_of_the_first_format_opens():
    """Version 0.3 recorded it. Never make it again."""
    with Experiment.read([], [*SIGNPOST, *on(FIRST_FORMAT, 1)]) as experiment:
        experiment.source.load()
        check_signposts(experiment.source)


def test_without_a_simulator_a_run_resumes_exactly_loads_and_is_reported(tmp_path):
    data = write_hdf5(tmp_path / "walks.hdf5", [0, 1] * 50)
    for folder, updates in [("whole", 40), ("broken", 23), ("broken", 40)]:
        launch.train([], [*OFFLINE, *on(data, updates)], tmp_path / "runs" / folder)
    np.testing.assert_equal(*(weights(tmp_path / "runs" / x) for x in ("whole", "broken")))
    stored = Checkpoints(tmp_path / "runs/whole/checkpoints").load().group("experience")["files"]
    (record,) = json.loads(stored.item()).values()
    assert (record["episodes"], record["steps"], len(record["held_out"])) == (100, 400, 50)
    write_hdf5(data, [1, 0] * 50)
    with pytest.raises(UserError, match=r"has changed since.*changed: walks\.hdf5"):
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


@pytest.fixture(scope="module")
def pendulum(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pendulum")
    launch.train([], [*PENDULUM, "train.num_frames = 8", "train.eval_episodes = 0"], folder)
    return folder


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("GymEnv.action_repeat = 4", "an action repeat of 2, but .* an action repeat of 4"),
        ("GymEnv.id = 'Heavy-v0'", "the task Pendulum-v1, but .* the task Heavy-v0"),
        ("train.wrappers = [@rescaled]", r"the actions Box\(-2.0, 2.0.*, but .* Box\(-1.0, 1.0"),
    ],
)
def test_data_from_another_environment_of_the_same_shapes_is_refused(pendulum, change, message):
    bindings = [*PENDULUM, *on(pendulum, 1), change]
    with pytest.raises(UserError, match=message):
        Experiment.read([], bindings)
    assert Experiment.read([], [*bindings, "Dataset.check_env = False"]).env


def test_a_replay_that_stored_no_action_repeat_is_checked_by_its_counts():
    stored = helpers.STORED / "c51"
    bindings = [*on(stored, 1), "AtariEnv.action_repeat = 3"]
    with pytest.raises(UserError, match="an action repeat of 4, but"):
        Experiment.read([stored / "config.gin"], bindings)


def test_what_minari_notes_of_the_environment_is_checked(tmp_path):
    spec = gymnasium.make("ale_py:ALE/Pong-v5").spec.to_json()
    folder = edited(shutil.copytree(FIRST_FORMAT, tmp_path / "a"), ["latentmdp"], env_spec=spec)
    with pytest.raises(UserError, match="the task ALE/Pong-v5 and an action repeat of 4, but"):
        Experiment.read([], [*SIGNPOST, *on(folder, 1)])


def test_files_that_do_not_say_their_scale_or_repeat_need_bindings(tmp_path):
    np.savez(tmp_path / "a", state=np.ones((3, 3)), action=np.zeros((3, 1)), reward=np.ones(3))
    bindings = [*PENDULUM, *on(tmp_path, 1)]
    with pytest.raises(UserError, match=r"Dataset\.action_bounds.*\[-2\.0\], \[2\.0\]"):
        Experiment.read([], bindings)
    bindings += ["Dataset.action_bounds = ([-2.0], [2.0])"]
    with pytest.raises(UserError, match=r"repeat of 2.*Dataset\.action_repeat"):
        Experiment.read([], bindings)
    with pytest.raises(UserError, match="an action repeat of 1, but"):
        Experiment.read([], [*bindings, "Dataset.action_repeat = 1"])
    assert Experiment.read([], [*bindings, "Dataset.action_repeat = 2"]).env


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

    for prefix in ["encoder/", *["model/"] * (parts == "model")]:
        assert moved(prefix) == 0 if frozen else 0 < moved(prefix) < 1e-3
    assert moved("target_encoder/") == 0
    assert moved("head/") > 0.1 and (parts == "model" or moved("model/") > 0.1)


def test_weights_that_do_not_fit_are_named_with_both_shapes(random_play, tmp_path):
    wider = [f"train.init_from = '{random_play}'", "Encoder.latent_size = 9"]
    with pytest.raises(UserError, match=r"latent/kernel: \(38, 8\) there, and \(38, 9\) here"):
        launch.train([], [*SIGNPOST, *wider], tmp_path / "run")
    assert not (tmp_path / "run").exists()
