import json
import shutil

import pytest

from latentmdp.errors import UserError
from latentmdp.studies.reports import latex, results
from tests.studies.reports.made_up import add, add_job, returns, sections

OFFLINE = "train.data = @Dataset()\nDataset.path = 'x'\ntrain.num_updates = 200"


def test_only_runs_with_the_same_settings_are_one_method(tmp_path):
    same = ["train.log_every = 7", "ControlEnv.task = 'walker_run'", "ControlEnv.angle_error = 0"]
    same += ["train.replay_on_device = True", "train.updates_per_call = 4"]
    other = ["SAC.discount = 0.5", "train.num_frames = 9", "ControlEnv.eval_angles = (3,)"]
    other += ["ControlEnv.angle_error = 5"]  # The stored run is from before this parameter.
    for seed, binding in enumerate(["", *same, *other]):
        add(tmp_path / str(seed), "sac", seed, returns(1), binding)
    shutil.copytree(tmp_path / "0", tmp_path / "copy")
    found = sorted(results.collect(tmp_path), key=lambda result: result.folder)
    methods = [result.method for result in found]
    assert [methods.index(method) for method in methods] == [0] * 6 + [6, 7, 8, 9, 0]
    assert [result.counts for result in found] == [True] * 10 + [False]


def test_an_offline_run_that_has_not_begun_belongs_to_its_method(tmp_path):
    offline = OFFLINE, "train.env = None"
    add(tmp_path / "a", "sac", 0, [{"probe/pose_r2": 0.1}, {"probe/pose_r2": 0.4}], *offline)
    add(tmp_path / "b", "sac", 1, [], *offline, "train.num_frames = 5", finished=False)
    done, waiting = sorted(results.collect(tmp_path), key=lambda result: result.folder)
    assert (done.method, done.score) == (waiting.method, 0.4)
    assert sections(tmp_path)["table"].rows == [(done.method, "0.400 (1)")]


def test_the_best_is_marked_and_the_mean_is_over_the_tasks_that_all_have(tmp_path):
    scores = {"a": {"x": 100, "y": 500, "z": 900}, "b": {"x": 300, "y": 400}}
    for method, by_task in scores.items():
        for task, score in by_task.items():
            add_job(tmp_path, method, 0, returns(score), task=task)
    table = sections(tmp_path)["table"]
    assert latex.table(table).splitlines()[2:6] == [
        r"method & x & y & z & mean of 2 \\",
        r"\midrule",
        r"a & 100 (1) & \textbf{\boldmath 500 (1)} & 900 (1) & 300 \\",
        r"b & \textbf{\boldmath 300 (1)} & 400 (1) &  & \textbf{\boldmath 350} \\",
    ]


@pytest.mark.parametrize(
    ("key", "ranked"),
    [
        ("ControlEnv.views", True),
        ("train.num_frames", False),
        ("ControlEnv.num_spheres", False),
        ("Fog.density", False),
    ],
)
def test_methods_are_ranked_only_on_the_same_test(tmp_path, key, ranked):
    for value, method in enumerate("ab", 1):
        add_job(tmp_path, method, 0, returns(value), "train.wrappers = [@Fog]", f"{key} = {value}")
    found = sections(tmp_path)
    assert found["table"].best == ({(1, 1)} if ranked else set())
    assert ("improvement" in found) == ranked != (key in found["table"].text)


def test_scores_of_different_kinds_never_meet(tmp_path):
    lines = [{"eval/return": 300, "train/return": 200, "probe/reward_r2": 0.5}]
    add_job(tmp_path, "evaluated", 0, lines)
    add_job(tmp_path, "trained", 0, lines, "train.eval_episodes = 0")
    add_job(tmp_path, "offline", 0, lines, OFFLINE)
    add_job(tmp_path, "probed", 0, lines, OFFLINE, "train.agent = @ModelLearner")
    tables = {name: x.rows for name, x in sections(tmp_path).items() if name.endswith("table")}
    assert tables == {
        "eval_return_by_frames_table": [("evaluated", "300 (1)")],
        "train_return_by_frames_table": [("trained", "200 (1)")],
        "eval_return_by_updates_table": [("offline", "300 (1)")],
        "probe_reward_r2_by_updates_table": [("probed", "0.500 (1)")],
    }


def test_any_logged_metric_is_reported_and_some_are_by_default(tmp_path):
    for method, x in {"a": 0.25, "b": 0.75}.items():
        probes = {"probe/pose_r2": x, "latent/denoising_factor": 1 - x, "model/error_at_1": x}
        lines = [
            {"probe/pose_r2": 0},
            probes | {"loss/mine": x},
            {"eval/return": 9, "eval/success": x},
        ]
        add_job(tmp_path, method, 0, lines)
    add_job(tmp_path, "c", 0, returns(5))
    found, rows = sections(tmp_path), [("a", "0.250 (1)"), ("b", "0.750 (1)")]
    assert found["probe_pose_r2"].rows == found["eval_success"].rows == rows
    assert (found["eval_success"].best, found["latent_denoising_factor"].best) == (
        {(1, 1)},
        {(0, 1)},
    )
    for metric, best in [("model/error_at_1", {(0, 1)}), ("loss/mine", set())]:
        found = sections(tmp_path, metric)
        assert (found["table"].rows, found["table"].best) == (rows, best)
    assert found["runs"].rows[2][-1] == "It has no value of loss/mine."
    with pytest.raises(UserError, match=r"has logged 'pose_r2'\. Nearest: probe/pose_r2"):
        sections(tmp_path, "pose_r2")


def test_conditions_that_share_a_name_but_not_their_bindings_stay_apart(tmp_path):
    for seed, density in enumerate([1, 1, 2]):
        lines = [{"eval/return": 50, "eval/return/fog": 10 * density, "eval/return/angle_x": 5}]
        fog = f"train.conditions = {{'fog': ['Fog.hue = 3', 'Fog.density = {density}']}}"
        add_job(tmp_path, "a", seed, lines, fog)
    table = sections(tmp_path)["conditions"]
    assert dict(zip(table.header, *table.rows, strict=True)) == {
        "method": "a",
        "as trained": "50.0 ± 0.0 (3)",
        "angle_x": "5.00 ± 0.00 (3)",
        "fog (Fog.density = 1)": "10.0 ± 0.0 (2)",
        "fog (Fog.density = 2)": "20.0 (1)",
        "mean": "21.2",
    }
    assert [x[1] for x in sections(tmp_path, "eval/return/fog")["table"].rows] == [
        "10.0 ± 0.0 (2)",
        "20.0 (1)",
    ]


def test_an_earlier_releases_evaluations_are_read_and_stay_apart(tmp_path):
    run = add_job(tmp_path, "a", 0, returns(50))
    typed = ["train.conditions = {'dark': []}", "train.eval_episodes=9"]
    for score, bindings in [(1, typed), (2, [*typed, "ControlEnv.task=hopper_hop"])]:
        record = {"format": 1, "bindings": bindings, "conditions": ["dark"]}
        record |= {"eval/return": 9, "eval/return/dark": score}
        (folder := run / f"evaluations/100-{score}").mkdir(parents=True)
        (folder / "evaluation.json").write_text(json.dumps(record))
    table = sections(tmp_path)["conditions"]
    assert dict(zip(table.header[1:-1], table.rows[0][1:-1], strict=True)) == {
        "as trained": "50.0 (1)",
        "dark": "1.00 (1)",
        "dark (ControlEnv.task=hopper_hop)": "2.00 (1)",
    }


def test_many_methods_are_each_set_against_the_first(tmp_path):
    for score, method in enumerate("abcdefg"):
        add_job(tmp_path, method, 0, returns(score))
    found = sections(tmp_path)
    assert [row[:3] for row in found["improvement"].rows] == [(x, "a", 1) for x in "bcdefg"]
    assert len(found["profiles"].rows) == 7
