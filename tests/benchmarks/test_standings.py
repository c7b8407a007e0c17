import math

from benchmarks.results import standings


def runs(*logs):
    """Each seed scores 600 and 20 on two tasks, times e to the power of its own logarithm."""
    return [
        {"task": task, "seed": seed, "eval/return": score * math.exp(log)}
        for task, score in (("easy_task", 600), ("hard_task", 20))
        for seed, log in enumerate(logs)
    ]


def test_each_arm_has_its_mean_over_the_seeds_on_each_task():
    methods = {"Whole": runs(0, math.log(2)), "Part": runs(0, 0)[::-1]}
    assert standings.means(methods).splitlines() == [
        "| Arm | Easy task | Hard task |",
        "|---|---|---|",
        "| Whole | 900 | 30 |",
        "| Part | 600 | 20 |",
    ]


def test_each_arm_is_set_against_the_baseline_and_the_best():
    # Three pairs of arms give a level of 98.3%, where t is 3.287 with six degrees of freedom. The
    # residuals' squares sum to 0.04 · 2/3, so a difference has a standard error of 0.0471, and the
    # half-width is 0.155.
    methods = {
        "None": runs(0, 0, 0, 0),
        "Worse": runs(-0.5, -0.5, -0.5, -0.5),
        "Better": runs(0.6, 0.4, 0.6, 0.4),
    }
    assert standings.returns(methods, "None").splitlines() == [
        "| Arm | Easy task | Hard task | Over “None” (98.3% interval) "
        "| Over “Better” (98.3% interval) |",
        "|---|---|---|---|---|",
        "| Better | 994 | 33 | 1.65 (1.41 to 1.93) |  |",
        "| None | 600 | 20 |  | 0.61 (0.52 to 0.71) |",
        "| Worse | 364 | 12 | 0.61 (0.52 to 0.71) | 0.37 (0.32 to 0.43) |",
    ]


def test_the_best_arm_is_chosen_by_its_whole_curve_and_reported_by_its_end():
    late = [run | {"evaluations": [1, run["eval/return"]]} for run in runs(0.5, 0.5)]
    methods = {"Late": late, "Steady": runs(0, math.log(2))}
    assert standings.reach(methods, {"easy_task": 200, "hard_task": 10}) == (
        "The best arm, “Steady”, ends at 900 on easy task (4.5 times random) "
        "and at 30 on hard task (3.0 times random)"
    )
