"""The sections that sum up each method over its tasks, or set it against another."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from latentmdp.studies.reports import markup, methods, metrics, plots, published, statistics
from latentmdp.studies.reports.comparison import Comparison
from latentmdp.studies.reports.plots import Colors
from latentmdp.studies.reports.sections import Section

_PAPER = "DeepMDP paper, Table 2"
_INTERVAL = ("95% low", "95% high")
_MOST_IN_PAIRS = 6  # Methods.


def over_tasks(comparison: Comparison, color: Colors) -> Iterator[Section]:
    if not (tasks := comparison.shared):
        return
    scale = comparison.scale()
    unit = ", ".join(filter(None, [comparison.label, scale.name]))
    scores = {m: [scale(task, x[task]) for task in tasks] for m, x in comparison.scores.items()}
    means = {method: statistics.interquartile_mean(x) for method, x in scores.items()}
    yield Section(
        "iqm",
        "Interquartile mean",
        "The mean of the middle half of all runs. It covers the tasks that each of these methods "
        f"has finished: {', '.join(tasks)}. Intervals come from resampling seeds within each task. "
        "With few seeds they are too narrow, and with one there is none."
        + f" The methods' tests differ in {', '.join(comparison.unlike)}."
        * bool(comparison.unlike),
        plots.intervals([(markup.drawn(m, formulas=True), x) for m, x in means.items()], unit),
        ("method", "interquartile mean", *_INTERVAL),
        [(method, *estimate) for method, estimate in means.items()],
    )
    steps = {method: statistics.profile(x) for method, x in scores.items()}
    yield Section(
        "profiles",
        "Performance profiles",
        "The share of each method's runs that score more than a given value, on those tasks.",
        plots.profiles(steps, color, unit),
        ("method", "score", "share above"),
        [(method, *point) for method, x in steps.items() for point in zip(*x, strict=True)],
        on_page=False,
    )
    yield from _improvement(scores, comparison.identities)


def games(comparison: Comparison, color: Colors) -> Iterator[Section]:
    """Each method's gain over plain C51, if the two had the same test."""
    plain = [
        method
        for method, own in comparison.identities.items()
        if own.get("C51.objectives") == () and own.get("C51.encoder_loss") == "all"
    ]
    if comparison.env != "AtariEnv" or not metrics.is_return(comparison.metric) or not plain:
        return
    baseline = {game: np.mean(x) for game, x in comparison.scores[plain[0]].items()}
    rows = []
    for method, own in comparison.identities.items():
        if method == plain[0] or methods.unlike([own, comparison.identities[plain[0]]]):
            continue
        for game in (game for game in comparison.scores[method] if game in baseline):
            score, base = np.mean(comparison.scores[method][game]), baseline[game]
            paper = published.c51_and_deepmdp(comparison.counted[method][game][0])
            rows.append((method, game, score, base, _gain(base, score), paper and _gain(*paper)))
    gains: dict[str, dict[str, float]] = {}
    for method, game, _, _, ours, theirs in sorted(rows, key=lambda row: -(row[4] or 0)):
        for name, gain in ((method, ours), (_PAPER, theirs)):
            if gain is not None:
                gains.setdefault(name, {})[game] = gain
    if gains:
        yield Section(
            "games",
            "Improvement on each game",
            f"100 · (score − baseline) / |baseline|, where the baseline is {plain[0]}. Runs of "
            "200M frames without sticky actions have the paper's figure beside them, which is that "
            "of DeepMDP over C51 at their best iterations (Gelada et al. 2019).",
            plots.bars(gains, {**color, _PAPER: "0.6"}, "improvement, %"),
            ("method", "game", "score", "baseline", "improvement, %", "the paper's, %"),
            rows,
        )


def _improvement(
    scores: Mapping[str, statistics.Scores], identities: Mapping[str, methods.Identity]
) -> Iterator[Section]:
    text = "The chance that a run of one method scores above a run of the other, on those tasks."
    first, *others = scores
    if len(scores) <= _MOST_IN_PAIRS:
        pairs = list(itertools.combinations(scores, 2))
    else:
        pairs = [(first, other) for other in others]
        text += " With so many methods, each is set against the first alone."
    pairs = [pair for pair in pairs if not methods.unlike([identities[x] for x in pair])]
    if not pairs:
        return
    chances = {
        (x, y): statistics.probability_of_improvement(scores[x], scores[y]) for y, x in pairs
    }
    named = [
        ("  >  ".join(markup.drawn(method, formulas=True) for method in pair), estimate)
        for pair, estimate in chances.items()
    ]
    yield Section(
        "improvement",
        "Probability of improvement",
        text,
        plots.intervals(named, "probability", mark=0.5),
        ("method", "over", "probability", *_INTERVAL),
        [(*pair, *estimate) for pair, estimate in chances.items()],
    )


def _gain(baseline: Any, score: Any) -> float | None:
    return 100 * (score - baseline) / abs(baseline) if baseline else None
