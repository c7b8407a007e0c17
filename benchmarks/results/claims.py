"""Judges the papers' claims from their studies' records, by the plan in control/claims/README.md.

python -m benchmarks.results.claims
"""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.results import offline, records, standings, verdicts

ROOT = Path(__file__).parents[2]
MARGIN = 0.15
RANDOM = {"walker_stand": 150, "walker_walk": 45}


class Arm(NamedTuple):
    """One method of a study. The study is named by its file's path, without the suffix."""

    study: str
    method: str


class Claim(NamedTuple):
    """That in each comparison, the first arm is above the second."""

    text: str
    source: str
    comparisons: Sequence[tuple[Arm, Arm]]

    @property
    def arms(self) -> list[Arm]:
        return [arm for comparison in self.comparisons for arm in comparison]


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
        Claim("RCB beats its baselines.", "RCB, Fig. 5", [(rcb, x) for x in baselines]),
        Claim(
            "RCB beats them at unseen angles.",
            "RCB, Fig. 6a",
            [(unseen_rcb, x) for x in unseen_baselines],
        ),
        Claim(
            "The cross term matters more than the base term.", "RCB, Fig. 6b", [(no_base, no_cross)]
        ),
        Claim("Dropping the ICC term costs a little.", "RCB, Fig. 6c", [(rcb, no_icc)]),
        Claim(
            "Dropping both inter-context terms costs more.",
            "RCB, Fig. 6c",
            [(rcb, neither), (no_icc, neither)],
        ),
        Claim("DeepMDP's losses help C51.", "DeepMDP, Fig. 6", [(deepmdp, c51)]),
        Claim(
            "The transition loss helps more than the reward loss.",
            "DeepMDP, Fig. 14",
            [(transition, reward)],
        ),
    ]


CLAIMS = _claims()
# An interval can make a verdict wrong only by missing on one side, so this keeps the chance of any
# wrong verdict within 5%.
LEVEL = 1 - 2 * 0.05 / sum(len(claim.comparisons) for claim in CLAIMS)


def table() -> str:
    heading = ["Claim", "Source", f"Ratio ({LEVEL:.0%} interval)", "Verdict"]
    return standings.table([heading, *([x.text, x.source, *judge(x)] for x in CLAIMS)])


def judge(claim: Claim, root: Path = ROOT) -> list[str]:
    """The claim's ratios and verdict. It has none until its studies are finished."""
    names = dict.fromkeys(arm.study for arm in claim.arms)
    studies = {name: records.finished(root / name) for name in names}
    if not all(studies.values()):
        return ["", "Its runs are not all recorded."]
    arms = {Arm(name, x): runs for name, study in studies.items() for x, runs in study.items()}
    logs = standings.log_measures(arms.values())
    pairs = [[list(arms).index(arm) for arm in pair] for pair in claim.comparisons]
    ratios = "<br>".join(
        f"{first.method} / {second.method}: {verdicts.ratio(logs, i, j, LEVEL):.2f}"
        for (first, second), (i, j) in zip(claim.comparisons, pairs, strict=True)
    )

    def verdict_with(seeds: int) -> str:
        intervals = [verdicts.ratio(logs, i, j, LEVEL, seeds) for i, j in pairs]
        return verdicts.ratio_verdict(intervals, MARGIN)

    seeds = logs.shape[1]
    enough = next(n for n in itertools.count(seeds) if verdict_with(n) != "undecided")
    more = f"; about {enough} seeds would settle it" if enough > seeds else ""
    return [ratios, f"**{verdict_with(seeds)}**{more}"]


if __name__ == "__main__":
    print(table())
    for name in ("objectives", "terms", "unseen"):
        if methods := records.finished(ROOT / "control/claims" / name):
            print(f"\n{name}.gin: {standings.reach(methods, RANDOM)}.")
    for name, baseline in (("control/claims/objectives", "None"), ("atari/claims", "C51")):
        if methods := records.finished(ROOT / name):
            print("", standings.returns(methods, baseline), sep="\n")
    if methods := records.finished(ROOT / "control/claims/offline"):
        print("", offline.figures(methods), "", offline.changes(methods, "RCB"), sep="\n")
