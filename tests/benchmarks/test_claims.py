import json
import math

import pytest
from numpy.testing import assert_allclose

from benchmarks.results import claims, records, verdicts
from benchmarks.results.claims import Arm, Claim
from benchmarks.results.verdicts import Interval
from tests.helpers import ROOT

CLAIM = Claim("A beats B.", [(Arm("study", "A"), Arm("study", "B"))])
BASE = {("easy", 0): 900, ("easy", 1): 300, ("hard", 0): 10, ("hard", 1): 40}


def recorded(root, log_ratios):
    """A study in which A's two evaluations have these ratios, on average, to B's one."""
    (root / "study.gin").write_text(
        "Study.configs = ['x.gin']\nStudy.tasks = ['easy', 'hard']\nStudy.seeds = [0, 1]\n"
        "train.num_frames = 10\n"
    )
    (root / "study").mkdir()
    for ((task, seed), score), log_ratio in zip(BASE.items(), log_ratios, strict=True):
        better = score * math.exp(log_ratio)
        curve = {"evaluations": [0.5 * better, 1.5 * better], "eval/return": 1.5 * better}
        for method, scores in (("A", curve), ("B", {"eval/return": score})):
            record = {"format": 1, "method": method, "task": task, "seed": seed} | scores
            (root / f"study/{method}-{task}-{seed}.json").write_text(json.dumps(record))
    return root


def test_a_ratio_by_hand():
    # From a table: at 99%, t is 9.925 with two degrees of freedom and 3.250 with nine.
    for pairs, half in ((None, 9.925 * 0.1 / 3**0.5), (10, 3.250 * 0.1 / 10**0.5)):
        expected = [math.exp(0.2 + x) for x in (0, -half, half)]
        assert_allclose(verdicts.ratio([0.1, 0.2, 0.3], 0.99, pairs), expected, rtol=1e-4)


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
    # The deviation is 0.01155, and t is 6.58 with three degrees of freedom at 1 - 0.05 / 7.
    root = recorded(tmp_path, [0.19, 0.21, 0.21, 0.19])
    assert claims.row(CLAIM, root) == "| A beats B. | A / B: 1.22 (1.18 to 1.27) | **held** |"


def test_an_undecided_claim_says_how_many_seeds_would_settle_it(tmp_path):
    # The mean is 1.73 deviations. t / √n is 3.29 for four pairs, 1.79 for six and 1.33 for eight.
    root = recorded(tmp_path, [0.2, 0.6, 0.6, 0.2])
    assert claims.row(CLAIM, root).endswith("**undecided**; about 4 seeds would settle it |")


def test_a_claim_has_no_verdict_while_a_run_is_missing(tmp_path):
    root = recorded(tmp_path, [0.19, 0.21, 0.21, 0.19])
    (root / "study/B-hard-1.json").unlink()
    assert claims.row(CLAIM, root) == "| A beats B. | | 7 of 8 runs are recorded |"


@pytest.mark.parametrize("claim", claims.CLAIMS, ids=lambda claim: claim.text)
def test_a_claim_is_in_the_plan_and_its_arms_have_the_same_runs(claim):
    assert f"| {claim.text} |" in (ROOT / "control/claims/README.md").read_text("utf-8")
    studies = {
        arm: records.study_of(ROOT / arm.study) for pair in claim.comparisons for arm in pair
    }
    assert all(arm.method in (x.bindings or x.configs) for arm, x in studies.items())
    assert len({(tuple(x.tasks), tuple(x.seeds)) for x in studies.values()}) == 1


def test_the_arms_outside_the_claims_are_each_compared_with_rcb():
    pairs = [[arm.method for arm in pair] for x in claims.others() for pair in x.comparisons]
    assert pairs[:2] == [["RCB", "None"], ["RCB", "View contrast"]]
    assert pairs[2:] in ([["RCB", later]] for later in ("MICo", "SimSR", "Self-prediction"))
