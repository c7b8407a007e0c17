import csv
import json
import re
import shutil

import pytest

from latentmdp import report
from latentmdp.storage.folder import RunFolder
from latentmdp.studies.jobs import Job
from latentmdp.studies.reports import results
from tests.helpers import STORED

HOSTILE = '=HYPERLINK("x") <script>$\\oops$</script>'


def add(folder, kind, seed, scores, *bindings, task="walker_stand", finished=True):
    """A run folder with a stored run's settings, and these lines of metrics."""
    folder.mkdir(parents=True)
    settings = [RunFolder(STORED / kind).settings(), f"train.seed = {seed}", *bindings]
    (folder / "config.gin").write_text("\n".join([*settings, "train.eval_episodes = 1"]))
    lines = [{"frames": 100 * (i + 1)} | score for i, score in enumerate(scores)]
    (folder / "metrics.jsonl").write_text("".join(json.dumps(x) + "\n" for x in lines) + '{"fra')
    if finished:
        (folder / "summary.json").write_text(json.dumps({"frames": 200, "environment": task}))


def evaluations(final):
    angles = {"eval/return/angle_-45": final - 10, "eval/return/angle_+0": final + 10}
    return [{"eval/return": 1.0}, {"eval/return": final} | angles]


def table(root, name):
    with (root / "report" / f"{name}.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))[1:]


def test_a_running_study_with_awkward_names(tmp_path):
    finals = {"plain": [100.0, 300.0, 5000.0], HOSTILE: [200.0, 400.0, 5000.0]}
    for index, (method, scores) in enumerate(finals.items()):
        for seed, score in enumerate(scores):
            job = Job(tmp_path, f"m{index}/t/seed{seed}", method, "walker_stand", seed, 200)
            job.save()
            binding = f"SAC.max_shift = {index}\ntrain.num_frames = 200"
            add(job.folder.path, "sac", seed, evaluations(score), binding, finished=seed < 2)
    job.file(".state").write_text("failed\n<b>NaN</b>")
    assert report.main([f"--root_dir={tmp_path}"]) == 0

    inert = f"'{HOSTILE}"
    assert [(row[0], *row[2:]) for row in table(tmp_path, "scores")] == [
        (inert, "2", "300.0", "200.0", "400.0"),
        ("plain", "2", "200.0", "100.0", "300.0"),
    ]
    assert table(tmp_path, "improvement")[0][:3] == ["plain", inert, "0.25"]
    assert table(tmp_path, "angles")[0][2:] == ["-45.0", "290.0", "190.0", "390.0"]
    assert table(tmp_path, "settings") == [["SAC.max_shift", "1", "0"]]
    page = (tmp_path / "report.html").read_text()
    assert "4 finished, 1 failed, 1 stopped" in page
    assert not re.search("<script|<b>", page)
    assert "&lt;script&gt;$\\oops$" in page
    assert all(source.startswith("data:") for source in re.findall('src="(.*?)"', page))
    links = re.findall('href="(.*?)"', page)
    assert sorted(tmp_path / link for link in links) == sorted(tmp_path.glob("report/[!.]*"))
    assert (tmp_path / "report/iqm.pdf").read_bytes().startswith(b"%PDF")


def test_only_runs_with_the_same_settings_are_one_method(tmp_path):
    same = ["train.log_every = 7", "ControlEnv.task = 'walker_run'", "ControlEnv.angle_error = 0"]
    other = ["SAC.discount = 0.5", "train.num_frames = 9", "ControlEnv.eval_angles = (3,)"]
    other += ["ControlEnv.angle_error = 5"]  # The stored run is from before this parameter.
    for seed, binding in enumerate(["", *same, *other]):
        add(tmp_path / str(seed), "sac", seed, evaluations(1.0), binding)
    shutil.copytree(tmp_path / "0", tmp_path / "copy")
    found = sorted(results.collect(tmp_path), key=lambda result: result.folder)
    methods = [result.method for result in found]
    assert [methods.index(method) for method in methods] == [0, 0, 0, 0, 4, 5, 6, 7, 0]
    assert [result.counts for result in found] == [True] * 8 + [False]


def test_games_stand_beside_the_papers_table(tmp_path):
    for name, game, score, bindings in [
        ("a", "pong", -20.0, ["C51.objectives = []"]),
        ("b", "pong", -10.0, []),
        ("c", "alien", 200.0, ["C51.objectives = []"]),
        ("d", "alien", 150.0, []),
    ]:
        lines = [{"train/return": 0.0}, {"train/return": 9e9, "eval/return": score}]
        add(tmp_path / name, "c51", 0, lines, *bindings, task=game)
    for _ in range(2):
        assert report.main([f"--root_dir={tmp_path}"]) == 0
    alien, pong = table(tmp_path, "games")
    assert (alien[1], float(alien[4]), float(pong[4])) == ("alien", -25, 50)
    assert float(alien[5]) == pytest.approx(100 * (6160.7 / 4338.3 - 1))


def test_other_folders_and_files_are_left_alone(tmp_path, capsys):
    assert report.main([f"--root_dir={tmp_path}"]) == 2
    assert "holds no run" in capsys.readouterr().err
    (tmp_path / "report.html").write_text("mine")
    assert report.main([f"--root_dir={STORED}", f"--output_dir={tmp_path}"]) == 2
    assert (tmp_path / "report.html").read_text() == "mine"


def test_tables_for_a_paper_follow_the_studys_order_and_keep_names_as_text(tmp_path):
    for place, method in enumerate(["[z] 100% $_", "a"]):
        for seed, score in enumerate([100.0, 200.0, 300.0]):
            job = Job(tmp_path, f"m{place}/t/seed{seed}", method, "walker", seed, 200, place=place)
            job.save()
            lines = [{"eval/return": 1.0}, {"eval/return": score, "eval/return/fog": -score / 100}]
            add(job.folder.path, "sac", seed, lines, f"SAC.max_shift = {place}")
    later = job.folder.path / "evaluations/200-abc/evaluation.json"
    later.parent.mkdir(parents=True)
    later.write_text(json.dumps({"conditions": ["dark"], "eval/return/dark": 7}))
    assert report.main([f"--root_dir={tmp_path}"]) == 0
    # The standard error is 100 / √3, and Student's t for three seeds is 4.303.
    assert table(tmp_path, "conditions") == [
        ["[z] 100% $_", "200 ± 248 (3)", "−2.00 ± 2.48 (3)", ""],
        ["a", "200 ± 248 (3)", "−2.00 ± 2.48 (3)", "7.00 (1)"],
    ]
    row = r"{[}z{]} 100\% \$\_ & 200 $\pm$ 248 (3) \\"
    assert row in (tmp_path / "report/table.tex").read_text().splitlines()
    shares = [round(float(row[2]), 2) for row in table(tmp_path, "profiles") if row[0] == "a"]
    assert shares == [1, 0.67, 0.33, 0]
    assert table(tmp_path, "curves")[-1] == ["a", "walker", "2", "eval/return", "200", "300.0"]


def test_an_offline_run_that_has_not_begun_belongs_to_its_method(tmp_path):
    offline = "train.env = None\ntrain.data = @Dataset()\nDataset.path = 'x'"
    add(tmp_path / "a", "sac", 0, [{"probe/pose_r2": 0.1}, {"probe/pose_r2": 0.4}], offline)
    add(tmp_path / "b", "sac", 1, [], offline, finished=False)
    done, waiting = sorted(results.collect(tmp_path), key=lambda result: result.folder)
    assert (done.method, done.score) == (waiting.method, 0.4)


def test_atari_100k_is_normalised_and_stands_beside_published_scores(tmp_path):
    protocol = "train.num_frames = 400_000\nAtariEnv.episode_frames = 108_000"
    protocol += "\nAtariEnv.sticky_actions = False"
    for game, score in {"pong": 14.6, "boxing": 0.1, "freeway": 7.4}.items():
        add(tmp_path / game, "c51", 0, [{"eval/return": score}] * 2, protocol, task=game)
    assert report.main([f"--root_dir={tmp_path}"]) == 0
    assert table(tmp_path, "human")[0][1:] == ["3", "0.417", "0.250", "0.417", "", ""]
    assert float(table(tmp_path, "iqm")[0][1]) == pytest.approx(1.25 / 3)
    assert table(tmp_path, "table")[-1] == ["SPR, published", "35.7", "19.3", "−5.4"]


@pytest.mark.parametrize(("spheres", "theirs"), [(0, [["DreamerV3, published", "875"]]), (1, [])])
def test_published_control_scores_are_for_the_clean_task_alone(tmp_path, spheres, theirs):
    bindings = ["ControlEnv.angle_range = [0, 0]", "ControlEnv.eval_angles = (0.0,)"]
    bindings += [f"ControlEnv.num_spheres = {spheres}", "ControlEnv.episode_frames = 1000"]
    bindings += ["train.num_frames = 200_000"]
    add(tmp_path / "run", "sac", 0, evaluations(1.0), *bindings, task="walker_walk")
    assert report.main([f"--root_dir={tmp_path}"]) == 0
    assert table(tmp_path, "table")[2:] == theirs
