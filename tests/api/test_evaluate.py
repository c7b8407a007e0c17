import json
import shutil

import imageio.v3 as imageio
import numpy as np
import pytest

from latentmdp import evaluate, heatmaps
from latentmdp.envs.control import ControlEnv
from latentmdp.evaluation.pictures.neighbors import nearest
from latentmdp.runs import launch
from tests.helpers import lines, tiny
from tests.studies.reports.made_up import sections


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluate") / "run"
    bindings = ["train.eval_episodes = 1", "train.eval_every = 8", "train.checkpoint_every = 8"]
    bindings += ["train.keep_weights = True", "ControlEnv.eval_angles = (-20, 20)"]
    launch.train(["gin_configs/sac_walker.gin"], [*tiny("walker"), *bindings], folder, profile=True)
    return folder


def scores(folder, output, *flags):
    assert evaluate.main([f"--root_dir={folder}", f"--output_dir={output}", *flags]) == 0
    return json.loads((output / "evaluation.json").read_text())


def test_an_early_checkpoint_repeats_its_logged_evaluation_without_replay(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "run", ignore=shutil.ignore_patterns("replay-*"))
    logged = next(x for x in lines(folder) if x["frames"] == 32 and "eval/return" in x)
    assert logged.items() < scores(copy, tmp_path, "--checkpoint=32").items()
    assert imageio.imread(tmp_path / "evaluation.mp4", plugin="FFMPEG").shape[0] == 6


def test_no_evaluation_replaces_another_on_disk_or_in_the_report(folder, tmp_path):
    run, tests = shutil.copytree(folder, tmp_path / "run"), tmp_path / "tests.gin"
    flags, other = [f"--root_dir={run}", f"--gin_file={tests}"], "ControlEnv.task = 'walker_stand'"
    for spheres, further in [(1, "train.eval_envs = 2"), (2, ""), (2, other)]:
        condition = [f"ControlEnv.num_spheres = {spheres}"]
        tests.write_text(f"train.conditions = {{'few': {condition}}}\n{further}")
        assert evaluate.main(flags) == 0
    stored = [json.loads(x.read_text()) for x in run.glob("evaluations/*/evaluation.json")]
    assert sorted(x["changes"] for x in stored) == [[], [other], ["train.eval_envs = 2"]]
    table = sections(run)["conditions"]
    means = {
        x: float(cell.split()[0])
        for x, cell in zip(table.header[2:], table.rows[0][2:], strict=True)
    }
    for record in stored:
        bindings = record["definitions"]["few"] + [other] * (other in record["changes"])
        label = f"few ({', '.join(bindings)})"
        assert means[label] == pytest.approx(record["eval/return/few"], rel=0.01)


def test_other_angles_can_be_asked_for_and_earlier_results_are_kept(folder, tmp_path):
    (tmp_path / "evaluation.json").write_text("the first")
    (tmp_path / "model.png").write_text("its picture")
    results = scores(folder, tmp_path, "--gin_param=ControlEnv.eval_angles = (90,)")
    assert (results["frames"], results["eval/return/angle_+90"]) == (48, results["eval/return"])
    kept = {path.name: path.read_text() for path in tmp_path.glob("earlier-1/*")}
    assert kept == {"evaluation.json": "the first", "model.png": "its picture"}


def test_a_wrong_angle_reaches_the_context_and_not_the_camera():
    right, wrong = (
        ControlEnv(image_size=16, angle_range=(10, 10), angle_error=error).reset(seed=0)[0]
        for error in (0, 20)
    )
    np.testing.assert_array_equal(right["pixels"], wrong["pixels"])
    np.testing.assert_allclose(wrong["context"][0], [0.5, 3**0.5 / 2], rtol=1e-6)


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--checkpoint=7", "only at 8, 16, 24, 32, 40, 48"),
        ("--gin_param=SAC.hidden = (4,)", "SAC.hidden cannot change"),
        ("--gin_param=AtariEnv.game = 'pong'", "AtariEnv.game cannot change"),
        ("--gin_param=ControlEnv.image_size = 32", "trained with frame_shape (16, 16, 3)"),
        ("--gin_param=ControlEnv.task = 'hopper_hop'", "trained with actions 6"),
    ],
)
def test_what_the_checkpoint_cannot_do_is_refused(folder, capsys, flag, cause):
    assert evaluate.main([f"--root_dir={folder}", flag]) == 2
    assert cause in capsys.readouterr().err
    assert not (folder / "evaluations").exists()


def test_a_profile_was_written(folder):
    assert any(path.stat().st_size for path in folder.glob("profile/**/*.xplane.pb"))


def test_heatmaps_shows_the_nearest_frames_of_other_episodes(folder, tmp_path):
    latent, episode = np.array([0, 0.1, 9, 5, 1, 3]), np.array([0, 0, 1, 1, 2, 2])
    assert nearest(np.abs(latent[:, None] - latent), episode, 0) == [4, 3]
    assert heatmaps.main([f"--root_dir={folder}", f"--output_dir={tmp_path}"]) == 0
    assert imageio.imread(tmp_path / "heatmaps.png").std() > 0
