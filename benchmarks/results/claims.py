"""Judges the papers' claims from their studies' records, by the plan in control/claims/README.md.

python -m benchmarks.results.claims
"""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.results import records, verdicts
from benchmarks.results.records import Record

ROOT = Path(__file__).parents[2]
MARGIN = 0.15


class Arm(NamedTuple):
    """One method of a study. The study's records are in a folder with its file's name."""

    study: str
    method: str


class Claim(NamedTuple):
    """That in each comparison, the first arm is above the second."""

    text: str
    comparisons: Sequence[tuple[Arm, Arm]]


def _arms(study: str, *methods: str) -> list[Arm]:
    return [Arm(study, method) for method in methods]


def _claims() -> list[Claim]:
    three = "RCB", "DeepMDP", "Reconstruction"
    rcb, *baselines = _arms("control/claims/objectives", *three)
    unseen_rcb, *unseen_baselines = _arms("control/claims/unseen", *three)
    no_base, no_cross, no_icc, neither = _arms(
        "control/claims/terms", "No base", "No cross", "No ICC", "No cross or ICC"
    )
    c51, deepmdp, reward, transition = _arms(
        "atari/claims", "C51", "DeepMDP", "Reward only", "Transition only"
    )
    return [
        Claim("RCB beats its baselines.", [(rcb, x) for x in baselines]),
        Claim("RCB beats them at unseen angles.", [(unseen_rcb, x) for x in unseen_baselines]),
        Claim("The cross term matters more than the base term.", [(no_base, no_cross)]),
        Claim("Dropping the ICC term costs a little.", [(rcb, no_icc)]),
        Claim("Dropping both inter-context terms costs much.", [(rcb, neither), (no_icc, neither)]),
        Claim("DeepMDP's losses help C51.", [(deepmdp, c51)]),
        Claim(
            "The transition loss gives that gain, and the reward loss does not.",
            [(transition, reward)],
        ),
    ]


CLAIMS = _claims()
LEVEL = 1 - 0.05 / len(CLAIMS)


def measure(run: Record) -> float:
    """The mean of a control run's evaluations, or the only one of an Atari run."""
    return float(np.mean(run.get("evaluations", run["eval/return"])))


def others() -> list[Claim]:
    """RCB against each arm of its study that is in none of the papers' claims."""
    rcb = CLAIMS[0].comparisons[0][0]
    taken = {arm for claim in CLAIMS for comparison in claim.comparisons for arm in comparison}
    arms = _arms(rcb.study, *records.study_of(ROOT / rcb.study).configs)
    return [Claim(f"RCB beats the arm {x.method!r}.", [(rcb, x)]) for x in arms if x not in taken]


def row(claim: Claim, root: Path = ROOT) -> str:
    """The claim's line of the table. It has no verdict until every planned run has a record."""
    study = records.study_of(root / claim.comparisons[0][0].study)
    planned = list(itertools.product(study.tasks, study.seeds))
    measures = {
        arm: {
            (run["task"], run["seed"]): measure(run)
            for run in records.read(root / arm.study).get(arm.method, ())
        }
        for comparison in claim.comparisons
        for arm in comparison
    }
    needed = [key in runs for runs in measures.values() for key in planned]
    if not all(needed):
        return f"| {claim.text} | | {sum(needed)} of {len(needed)} runs are recorded |"
    logs = [
        [math.log(measures[first][key] / measures[second][key]) for key in planned]
        for first, second in claim.comparisons
    ]
    ratios = "<br>".join(
        f"{first.method} / {second.method}: {verdicts.ratio(x, LEVEL):.2f}"
        for (first, second), x in zip(claim.comparisons, logs, strict=True)
    )

    def verdict_with(seeds: int) -> str:
        pairs = seeds * len(study.tasks)
        return verdicts.ratio_verdict([verdicts.ratio(x, LEVEL, pairs) for x in logs], MARGIN)

    enough = next(n for n in itertools.count(len(study.seeds)) if verdict_with(n) != "undecided")
    more = f"; about {enough} seeds would settle it" if enough > len(study.seeds) else ""
    return f"| {claim.text} | {ratios} | **{verdict_with(len(study.seeds))}**{more} |"


if __name__ == "__main__":
    for heading, asked in (("Claim", CLAIMS), ("Not claimed by the papers", others())):
        print(f"| {heading} | Ratio ({LEVEL:.1%} interval) | Verdict |\n|---|---|---|")
        print("\n".join(map(row, asked)), end="\n\n")
