import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks.results import claims, records, verdicts
from benchmarks.results.claims import Arm, Claim
from benchmarks.results.verdicts import Interval
from tests.benchmarks import recorded
from tests.helpers import ROOT

CLAIM = Claim("A beats B.", "Fig. 1", [(Arm("study", "A"), Arm("study", "B"))])
BASE = {"easy": (900, 300, 500, 700), "hard": (10, 40, 20, 30)}


def two_arms(root, log_ratios):
    """A study in which each seed's A has this ratio to B, in the mean of two tasks that differ.

    A has two evaluations, and B one.
    """
    scores = {}
    for (task, row), apart in zip(BASE.items(), (0.3, -0.3), strict=True):
        for seed, (score, log_ratio) in enumerate(zip(row, log_ratios, strict=True)):
            better = score * math.exp(log_ratio + apart)
            curve = {"evaluations": [0.5 * better, 1.5 * better], "eval/return": 1.5 * better}
            scores |= {("A", task, seed): curve, ("B", task, seed): score}
    axes = {"configs": {"A": "x.gin", "B": "x.gin"}, "tasks": list(BASE), "seeds": [0, 1, 2, 3]}
    recorded.study(root / "study", scores, **axes)
    return root


def test_two_arms_have_the_interval_of_a_paired_t_test():
    # From a table: at 99%, t is 9.925 with two degrees of freedom and 3.250 with nine.
    logs = np.array([[5.1, 2.2, 3.3], [5, 2, 3]])
    for seeds, half in ((None, 9.925 * 0.1 / 3**0.5), (10, 3.250 * 0.1 / 10**0.5)):
        expected = [math.exp(0.2 + x) for x in (0, -half, half)]
        assert_allclose(verdicts.ratio(logs, 0, 1, 0.99, seeds), expected, rtol=1e-4)


def test_the_intervals_of_several_arms_miss_as_often_as_their_level_says():
    rng = np.random.default_rng(0)
    arms, misses = np.array([[0.3], [0.1], [-1], [2]]), 0
    for _ in range(2000):
        logs = arms + rng.normal(size=3) + rng.normal(0, 0.2, (4, 3))
        found = verdicts.ratio(logs, 0, 1, 0.8)
        misses += not found.low < math.exp(0.2) < found.high
    assert misses == pytest.approx(400, abs=54)  # Three standard deviations.


@pytest.mark.parametrize(
    ("bounds", "expected"),
    [
        ([(1.01, 1.1)], "held"),
        ([(0.9, 0.99), (0.9, 1.1)], "not held"),
        ([(0.86, 1.14), (0.5, 2)], "within ±15%"),
        ([(0.84, 1.14), (0.86, 1.16)], "undecided"),
    ],
)
def test_the_verdict_on_ratios(bounds, expected):
    intervals = [Interval((low * high) ** 0.5, low, high) for low, high in bounds]
    assert verdicts.ratio_verdict(intervals, 0.15) == expected


def test_pairing_removes_what_tasks_and_seeds_share(tmp_path):
    # The deviation is 0.01155, and t is 5.841 with three degrees of freedom at 99%.
    root = two_arms(tmp_path, [0.19, 0.21, 0.21, 0.19])
    assert claims.judge(CLAIM, root) == ["A / B: 1.22 (1.18 to 1.26)", "**held**"]


def test_an_undecided_claim_says_how_many_seeds_would_settle_it(tmp_path):
    # The mean is 1.73 deviations. t / √n is 2.92 for four seeds, 2.06 for five and 1.65 for six.
    root = two_arms(tmp_path, [0.2, 0.6, 0.6, 0.2])
    assert claims.judge(CLAIM, root)[-1] == "**undecided**; about 6 seeds would settle it"


def test_a_claim_has_no_verdict_while_a_run_is_missing(tmp_path):
    root = two_arms(tmp_path, [0.19, 0.21, 0.21, 0.19])
    recorded.lose_a_run(root / "study.jsonl")
    assert claims.judge(CLAIM, root) == ["", "Its runs are not all recorded."]


@pytest.mark.parametrize("claim", claims.CLAIMS, ids=lambda claim: claim.text)
def test_a_claim_is_in_the_plan_and_its_arms_have_the_same_runs(claim):
    plan = (ROOT / "control/claims/README.md").read_text("utf-8")
    assert f"| {claim.text} | {claim.source} |" in plan
    studies = {arm: records.study_of(ROOT / arm.study) for arm in claim.arms}
    assert all(arm.method in (x.bindings or x.configs) for arm, x in studies.items())
    assert len({(tuple(x.tasks), tuple(x.seeds)) for x in studies.values()}) == 1
