import math

import pytest

from benchmarks.results import records, search
from latentmdp.config import gin_files
from latentmdp.studies import axes
from tests.benchmarks import recorded
from tests.helpers import ROOT

# The returns on stand and on walk, at each of two weights.
RETURNS = {
    "MICo": [(900, 25), (400, 100)],  # The first has the higher sum, and the lower product.
    "SimSR": [(625, 196), (100, 100)],
}


def searched(root, returns):
    tasks, bindings = ["stand", "walk"], ["W = 1", "W = 4"]
    for name, pairs in returns.items():
        scores = {
            (binding, task, 100): score
            for binding, pair in zip(bindings, pairs, strict=True)
            for task, score in zip(tasks, pair, strict=True)
        }
        given = {"configs": {name: "x.gin"}, "bindings": bindings, "tasks": tasks, "seeds": [100]}
        recorded.study(root / name.lower(), scores, **given)
    return root


def test_the_search_chooses_by_the_geometric_mean_of_the_tasks(tmp_path):
    found = search.load(searched(tmp_path, RETURNS))
    assert [(x.name, x.best.weight) for x in found] == [("SimSR", "1"), ("MICo", "4")]
    assert [x.best.measure for x in found] == pytest.approx([350, 200])


def test_no_weight_is_chosen_while_one_of_its_runs_is_missing(tmp_path):
    recorded.lose_a_run(searched(tmp_path, RETURNS) / "mico.jsonl")
    assert [x.name for x in search.load(tmp_path)] == ["SimSR"]


def test_the_deviations_by_hand(tmp_path):
    # The logarithm of the two weights' ratio is 0.4 on one task and 0.2 on the other. Their mean of
    # 0.3 has a standard error of 0.1.
    returns = {"A": [(300, 50), (300 * math.exp(0.4), 50 * math.exp(0.2))]}
    assert search.deviations(search.load(searched(tmp_path, returns))) == pytest.approx((0.1, 0.3))


@pytest.mark.parametrize("found", search.load(ROOT / "control/claims/search"), ids=lambda x: x.name)
def test_an_arm_has_the_weights_that_its_search_chose(found):
    methods = axes.methods(records.study_of(found.file))
    file, chosen = methods[found.best.runs[0]["method"]]
    arm = {x.key: x.value for x in gin_files.read([found.file.parent / file], [])}
    assert gin_files.values("\n".join(chosen)).items() <= arm.items()
