import json

import pytest

from benchmarks.results import records, search
from tests.helpers import ROOT

# The returns on stand and on walk, at each of two weights.
RETURNS = {
    "MICo": [(900, 25), (400, 100)],  # The first has the higher sum, and the lower product.
    "SimSR": [(625, 196), (100, 100)],
    "Self-prediction": [(100, 25), (400, 225)],
}


def recorded(root, returns):
    (root / "search.gin").write_text(
        f"Study.configs = {dict.fromkeys(returns, 'x.gin')}\nStudy.seeds = [100]\n"
        "Study.bindings = ['W = 1', 'W = 4']\nStudy.tasks = ['walker_stand', 'walker_walk']\n"
    )
    (folder := root / "search").mkdir()
    for name, pairs in returns.items():
        for weight, pair in zip((1, 4), pairs, strict=True):
            for task, score in zip(("walker_stand", "walker_walk"), pair, strict=True):
                record = {"format": 1, "method": f"{name}, W = {weight}", "task": task}
                text = json.dumps(record | {"eval/return": score})
                (folder / f"{name}-{weight}-{task}.json").write_text(text)
    return folder


def test_the_search_chooses_by_the_geometric_mean_of_the_tasks(tmp_path):
    assert search.report(recorded(tmp_path, RETURNS)).splitlines() == [
        "| Objective | W = 1 | W = 4 |",
        "|---|---|---|",
        "| MICo | 150 | **200** |",
        "| SimSR | **350** | 100 |",
        "| Self-prediction | 50 | **300** |",
        "",
        "The best later method is SimSR. The runs are long enough.",
    ]


@pytest.mark.parametrize("best", [(599, 400), (900, 179)])
def test_the_best_arm_must_end_high_on_both_tasks(tmp_path, best):
    folder = recorded(tmp_path, RETURNS | {"RCB": [best, (1, 1)]})
    assert search.report(folder).endswith("SimSR. The runs must be longer.")


def test_nothing_is_chosen_while_a_run_is_missing(tmp_path):
    folder = recorded(tmp_path, RETURNS)
    (folder / "MICo-4-walker_walk.json").unlink()
    assert search.report(folder) == "11 of 12 runs are recorded."


def test_the_shipped_search_has_the_later_methods_and_the_tasks():
    study = records.study_of(ROOT / "control/claims/search")
    assert RETURNS.keys() <= study.configs.keys()
    assert list(study.tasks) == ["walker_stand", "walker_walk"]
