import json
import shutil

import pytest
from numpy.testing import assert_allclose

from benchmarks.results import page, records, verdicts
from benchmarks.results.verdicts import Interval
from tests.benchmarks import recorded
from tests.helpers import ROOT, STORED


def test_intervals_by_hand():
    # From a table: t is 4.303 with two degrees of freedom, and 2.776 with four.
    half = 4.303 / 3**0.5
    assert_allclose(verdicts.mean([1, 2, 3]), [2, 2 - half, 2 + half], atol=1e-3)
    half = 2.776 * (2 / 3) ** 0.5
    assert_allclose(verdicts.lead([4, 5, 6], [1, 2, 3]), [3, 3 - half, 3 + half], atol=1e-3)


@pytest.mark.parametrize(
    ("bounds", "expected"),
    [
        ([(11, 12), (10.1, 30)], "held"),
        ([(11, 12), (9, 30)], "undecided"),
        ([(11, 12), (9, 30), (5, 9.9)], "not held"),
    ],
)
def test_a_claim_is_as_weak_as_its_weakest_part(bounds, expected):
    intervals = [Interval((low + high) / 2, low, high) for low, high in bounds]
    assert verdicts.verdict(intervals, bar=10) == expected


def test_a_record_holds_what_the_run_logged(tmp_path):
    run = shutil.copytree(STORED / "sac", tmp_path / "runs/sac")
    records.write(tmp_path / "runs", tmp_path / "records")
    [[record]] = records.read(tmp_path / "records").values()
    logged = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    returns = {line["frames"]: line["train/return"] for line in logged if "train/return" in line}
    assert returns
    assert record["frames"] == list(returns)
    assert_allclose(record["train/return"], list(returns.values()), atol=0.05)


def test_recording_replaces_a_runs_record_and_keeps_the_others(tmp_path):
    shutil.copytree(STORED / "sac", tmp_path / "runs/sac")
    [run] = records.collect(tmp_path / "runs")
    study = recorded.study(tmp_path / "study", {(run.method, run.task, x): 7 for x in (1, 0)})
    records.write(tmp_path / "runs", study.with_suffix(".gin"))
    found = records.read(study)[run.method]
    assert [(x["seed"], x.get("eval/return")) for x in found] == [(0, None), (1, 7)]


def test_a_record_holds_every_evaluation_and_the_last_ones_model_errors(tmp_path, monkeypatch):
    shutil.copytree(STORED / "sac", tmp_path / "runs/sac")
    [result] = records.collect(tmp_path / "runs")
    result.lines += [
        {"frames": 8, "eval/return": 31.26, "model/error_at_5": 0.9},
        {"frames": 16, "eval/return": 700.0, "model/error_at_5": 0.1234},
        {"frames": 16, "model/error_at_5": 0.05},  # From a batch of training.
    ]
    monkeypatch.setattr(records, "collect", lambda root: [result])
    records.write(tmp_path / "runs", tmp_path / "records")
    [[record]] = records.read(tmp_path / "records").values()
    assert record["evaluations"] == [31.3, 700]
    assert record["model/error_at_5"] == 0.123


def test_the_page_is_what_the_records_give():
    assert page.text(page.load()) == (ROOT / "docs/results.md").read_text("utf-8")


def test_the_figure_has_each_tasks_mean_at_the_frames_of_its_evaluations():
    curves = [("a_walk", [1, 2]), ("a_walk", [3, 8]), ("a_run", [7, 9])]
    runs = [{"task": task, "frames": [8, 16, 24, 32], "evaluations": x} for task, x in curves]
    panels = page.figure({"A": runs}).axes
    assert {x.get_title(): x.lines[0].get_xydata().tolist() for x in panels} == {
        "A walk": [[16, 2], [32, 5]],
        "A run": [[16, 7], [32, 9]],
    }


def test_the_figure_of_a_study_without_evaluations_has_its_training_returns():
    runs = [{"task": "alien", "frames": [8, 16], "train/return": x} for x in ([1, 2], [3, 8])]
    [panel] = page.figure({"A": runs}).axes
    assert panel.get_ylabel() == "training return"
    assert panel.lines[0].get_xydata().tolist() == [[8, 2], [16, 5]]


@pytest.mark.parametrize("file", page.study_files().values(), ids=str)
def test_every_run_of_a_study_is_reported(file):
    assert records.finished(ROOT / file) == records.read(ROOT / file) != {}


def test_a_study_is_finished_only_by_the_runs_that_it_planned(tmp_path):
    scores = {("B", "x", 10): 1, ("B", "x", 2): 2, ("A", "x", 2): 3, ("A", "x", 100): 4}
    axes = {"configs": {"B": "b.gin", "A": "a.gin"}, "tasks": ["x"], "seeds": [2, 10]}
    assert not records.finished(recorded.study(tmp_path / "short", scores, **axes))
    whole = recorded.study(tmp_path / "whole", scores | {("A", "x", 10): 5}, **axes)
    found = [(name, [*map(records.measure, x)]) for name, x in records.finished(whole).items()]
    assert found == [("B", [2, 1]), ("A", [3, 5])]


def test_a_run_without_evaluations_is_measured_over_its_second_half():
    assert records.measure({"frames": [10, 21, 30, 40], "train/return": [1, 2, 4, 8]}) == 6
