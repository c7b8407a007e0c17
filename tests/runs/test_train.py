import errno
import itertools
import json
import math
import random
import re
import shutil
from pathlib import Path

import imageio.v3 as imageio
import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

from latentmdp import train
from latentmdp.errors import RunError, UserError
from latentmdp.runs import launch
from latentmdp.runs.experiment import Experiment
from latentmdp.spec import Needs
from latentmdp.storage.checkpoints import Checkpoints
from latentmdp.storage.folder import RunFolder
from tests import toys
from tests.helpers import build, lines, opened, tiny

EVALUATION = ["train.eval_episodes = 1", "train.eval_every = 32"]
OBJECTIVES = [
    "rcb_walker_no_cross",
    "deepmdp_walker",
    "reconstruction_walker",
    "dbc_walker",
    "sac_walker",
]
TASKS = ["walker_stand", "walker_walk", "walker_run", "cheetah_run", "hopper_hop"]


def run(name, folder, *bindings):
    return launch.train([f"gin_configs/{name}.gin"], [*tiny(name), *bindings], folder)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "my run [1]"
    run("rcb_walker", folder, *EVALUATION)
    return folder


@pytest.fixture
def moved(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "moved $run")


def extend(folder, *bindings):
    """The command's exit code."""
    flags = [f"--gin_param={binding}" for binding in ("train.num_frames = 100", *bindings)]
    return train.main([f"--gin_file={folder / 'config.gin'}", f"--root_dir={folder}", *flags])


def training_lines(folder):
    return [line for line in lines(folder) if "updates" in line]


def test_the_run_folder_is_complete(finished):
    summary = json.loads((finished / "summary.json").read_text())
    assert (summary["frames"], summary["updates"], summary["format"]) == (48, 11, 1)
    assert summary["device"].startswith(("CPU", "GPU"))
    assert {"latentmdp", "tensorflow", "mujoco"} <= summary["versions"].keys()
    *_, last, evaluation = lines(finished)
    angles = [value for name, value in evaluation.items() if name.startswith("eval/return/angle_")]
    assert len(angles) == 5
    assert summary["eval/return"] == evaluation["eval/return"] == pytest.approx(np.mean(angles))
    terms = {"critic", "actor", "reward", "transition", "rcb_base", "rcb_icc", "rcb_cross"}
    assert {f"loss/{term}" for term in terms} | {"latent/spread", "latent/denoising_factor"} < set(
        last
    )
    assert "RCB.base_weight = 0.24" in (finished / "config.gin").read_text()
    assert imageio.imread(finished / "curve.png").std() > 0
    assert imageio.imread(finished / "video.mp4", plugin="FFMPEG").shape == (6, 184, 5 * 160, 3)


def test_the_seed_decides_everything_and_evaluation_and_workers_nothing(finished, tmp_path):
    run("rcb_walker", tmp_path / "same", "train.num_workers = 1")
    assert training_lines(tmp_path / "same") == training_lines(finished)
    run("rcb_walker", tmp_path / "other", "train.seed = 1", *EVALUATION)
    for ours, theirs in zip(lines(finished), lines(tmp_path / "other"), strict=True):
        for name in ours.keys() & {"train/return", "eval/return", "loss/critic"}:
            assert ours[name] != theirs[name]


def test_a_runs_own_config_repeats_it_in_a_folder_named_for_it(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    launch.train([finished / "config.gin"])
    (folder,) = (tmp_path / "runs").iterdir()
    assert re.fullmatch(r"config-seed0-[0-9a-f]{8}", folder.name)
    assert lines(folder) == lines(finished)


def test_a_finished_run_says_so_and_changes_nothing(moved, capsys):
    before = {path: path.stat().st_mtime_ns for path in moved.rglob("*")}
    assert train.main([f"--gin_file={moved / 'config.gin'}", f"--base_dir={moved}"]) == 0
    assert "is finished, at 48 frames" in capsys.readouterr().err
    assert {path: path.stat().st_mtime_ns for path in moved.rglob("*")} == before


def test_an_extended_run_equals_one_that_was_longer_from_the_start(moved, tmp_path):
    for folder in (moved, tmp_path / "long"):
        assert run("rcb_walker", folder, *EVALUATION, "train.num_frames = 70")["frames"] == 70
    assert lines(moved) == lines(tmp_path / "long")
    (events,) = moved.glob("events.out.*")
    curve = (
        EventAccumulator(str(events), size_guidance={"tensors": 0}).Reload().Tensors("loss/critic")
    )
    expected = [
        (line["frames"], line["loss/critic"]) for line in lines(moved) if "loss/critic" in line
    ]
    np.testing.assert_allclose(
        [(e.step, make_ndarray(e.tensor_proto)) for e in curve], expected, 1e-6
    )


def test_other_settings_are_refused_with_the_difference(moved, capsys):
    assert extend(moved, "SAC.discount = 0.9") == 2
    assert "SAC.discount: 0.99 -> 0.9\n" in capsys.readouterr().err


def test_results_are_kept_when_there_is_no_checkpoint_to_extend(moved, finished):
    shutil.rmtree(moved / "checkpoints")
    with pytest.raises(UserError, match="checkpoints are gone"):
        run("rcb_walker", moved, "train.num_frames = 100")
    assert lines(moved) == lines(finished)


def test_a_live_folder_is_refused(moved, capsys):
    with RunFolder(moved).locked():
        assert extend(moved) == 2
    assert "Another process is training" in capsys.readouterr().err


def test_a_read_only_folder_is_refused(moved, finished, capsys, monkeypatch):
    # Permission bits do not stop root, so this stands in for a read-only mount.
    def refuse_writes(path, mode="r", *args, opener=Path.open, **kwargs):
        if "r" not in mode:
            raise OSError(errno.EROFS, "Read-only file system")
        return opener(path, mode, *args, **kwargs)

    monkeypatch.setattr(Path, "open", refuse_writes)
    assert extend(moved) == 2
    assert f"Cannot write to {moved}: Read-only file system" in capsys.readouterr().err
    assert lines(moved) == lines(finished)


def test_someone_elses_files_are_not_overwritten(tmp_path):
    (tmp_path / "config.gin").write_text("mine")
    with pytest.raises(UserError, match=r"would overwrite its config\.gin"):
        run("sac_walker", tmp_path)
    with pytest.raises(UserError, match="Cannot write to"):
        run("sac_walker", tmp_path / "config.gin")
    assert (tmp_path / "config.gin").read_text() == "mine"


def test_a_users_objective_trains_and_its_nan_is_named(tmp_path):
    (tmp_path / "sinking.py").write_text("""
import gin, tensorflow as tf
from latentmdp.objectives import Loss, Objective

@gin.configurable
class Sinking(Objective):
    def losses(self, batch):
        return {"root": Loss(tf.sqrt(35 - batch.frames) * tf.square(batch.latent()))}
""")
    (tmp_path / "mine.gin").write_text("import sinking\nSAC.objectives = [@Sinking()]")
    files = ["gin_configs/rcb_walker.gin", tmp_path / "mine.gin"]
    with pytest.raises(RunError, match=r"diverged at 36 frames: loss/root is nan\. "):
        launch.train(files, tiny("rcb_walker"), tmp_path / "run")
    assert lines(tmp_path / "run")[-1]["loss/root"] > 0
    assert not (tmp_path / "run/summary.json").exists()


@pytest.mark.usefixtures("untraced")
@pytest.mark.parametrize(("name", "task"), list(zip(OBJECTIVES, TASKS, strict=True)))
def test_each_control_config_trains(name, task, tmp_path):
    bindings = f"ControlEnv.task = '{task}'", "train.warmup_frames = 40"
    assert run(name, tmp_path, *bindings)["updates"] == 3
    assert all(map(math.isfinite, lines(tmp_path)[-1].values()))


@pytest.mark.parametrize("game", ["Ms. Pac-Man", "air_raid"])
def test_atari_trains_with_several_games_at_once(game, tmp_path):
    bindings = [f"AtariEnv.game = '{game}'", "train.num_envs = 2", "train.num_frames = 160"]
    assert run("deepmdp_atari", tmp_path, *bindings, *EVALUATION)["updates"] == 8
    assert imageio.imread(tmp_path / "video.mp4", plugin="FFMPEG").shape[0] == 12


def test_evaluation_has_the_asked_angles_and_distractors():
    def frames(*bindings):
        experiment = Experiment.read(
            ["gin_configs/rcb_walker_unseen.gin"], [*tiny("walker"), *EVALUATION, *bindings]
        )
        experiment.build()
        seen = []
        experiment.compiled.act = lambda state, *_: seen.append(state[1]) or (np.zeros((2, 6)), {})
        evaluation = experiment.evaluator.run(experiment.compiled, 0, 1, lambda: False)
        np.testing.assert_allclose(np.degrees(np.arctan2(*seen[0].T)), [-45, 45], rtol=1e-6)
        return np.array(evaluation.video, int)

    clean = frames("ControlEnv.num_spheres = 0")
    few, many = (np.abs(frames(f"ControlEnv.num_spheres = {n}") - clean).mean() for n in (6, 60))
    assert many > 3 * few > 1


@pytest.mark.parametrize("fresh", [False, True])
def test_a_pair_shares_its_two_angles(fresh):
    bindings = ["train.num_frames = 200", "train.warmup_frames = 200", "train.num_envs = 2"]
    bindings += ["train.episodes_per_block = 2", f"train.fresh_contexts = {fresh}"]
    source = opened(Experiment.read(["gin_configs/rcb_walker.gin"], [*tiny("walker"), *bindings]))
    for _ in range(27):  # Four episodes in each of the two streams: four blocks.
        source.start_tick()
        source.finish_tick()
    window = source.sample(np.random.default_rng(0), 80, Needs(views=2, shared_contexts=True))
    np.testing.assert_array_equal(window.context, window.context[window.partner])
    first, second = (len(np.unique(window.context[:, 0, view, 0])) for view in (0, 1))
    assert (first, second) == (4, 20 if fresh else 4)


def test_a_fresh_angle_overwrites_neither_the_joints_nor_the_past_actions():
    def context(fresh):
        bindings = ["train.num_frames = 200", "train.warmup_frames = 200"]
        bindings += ["ControlEnv.proprioception = True", "ControlEnv.past_actions = 1"]
        bindings += [f"train.fresh_contexts = {fresh}"]
        files = ["gin_configs/rcb_walker.gin"]
        with Experiment.read(files, [*tiny("walker"), *bindings]) as experiment:
            source = opened(experiment)
            for _ in range(12):
                source.start_tick()
                source.finish_tick()
            return source.sample(np.random.default_rng(0), 4, Needs(views=2)).context

    stored, fresh = context(False), context(True)
    # The walker has six actions, which come last. The sine and the cosine stand before them.
    changed = np.argwhere((stored != fresh).any((0, 1)))
    size = stored.shape[-1]
    assert changed.tolist() == [[1, size - 8], [1, size - 7]]
    np.testing.assert_allclose(np.hypot(fresh[..., -8], fresh[..., -7]), 1, rtol=1e-6)


def test_a_gpus_config_says_how_long_a_cpu_would_take_before_it_plays(caplog):
    longer = "train.num_frames = 1e9"
    with Experiment.read(
        ["gin_configs/rcb_walker.gin"], [*tiny("rcb_walker"), longer]
    ) as experiment:
        opened(experiment)
    assert re.search(
        r"more than [\d,.]+ hours. gin_configs/rcb_walker_narrow.gin is made", caplog.text
    )


def test_making_an_agent_leaves_the_callers_generators_alone():
    def draws(between):
        keras.utils.set_random_seed(5)
        first = tf.random.uniform([]).numpy()
        between()
        return first, random.random(), np.random.rand(), tf.random.uniform([]).numpy()  # noqa: NPY002

    assert draws(lambda: build("c51_atari")) == draws(lambda: None)


def test_what_was_learned_before_an_environment_failed_is_saved_and_resumes_exactly(
    tmp_path, monkeypatch
):
    def failing(env, action, step=toys.Countdown.step, steps=itertools.count()):  # noqa: B008
        if next(steps) == 53:
            raise ZeroDivisionError
        return step(env, action)

    bindings = [*toys.TINY, "train.env = @Countdown", "train.eval_episodes = 0"]
    launch.train([], bindings, tmp_path / "whole")
    monkeypatch.setattr(toys.Countdown, "step", failing)
    with pytest.raises(ZeroDivisionError):
        launch.train([], bindings, tmp_path / "broken")
    assert Checkpoints(tmp_path / "broken/checkpoints").newest_frames() > 50
    launch.train([], bindings, tmp_path / "broken")
    assert lines(tmp_path / "broken") == lines(tmp_path / "whole")
