"""What a report says about the runs of one environment."""

import csv
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from latentmdp.config.gin_files import SHIPPED
from latentmdp.studies.reports import plots, published, statistics
from latentmdp.studies.reports.plots import Trace
from latentmdp.studies.reports.results import ANGLE, Result, differing

RUN_COLUMNS = ("method", "task", "seed", "state", "frames", "score", "folder", "note")
_LABELS = {
    "eval/return": "return in evaluation",
    "train/return": "return in training",
    "probe/position_r2": "R² of the position",
    "probe/pose_r2": "R² of the pose",
    "probe/reward_r2": "R² of the reward",
}
_REPRESENTATION = (
    *("probe/pose_r2", "untrained/pose_r2", "probe/reward_r2", "untrained/reward_r2"),
    *("latent/denoising_factor", "model/error_at_1", "model/no_change_error_at_1"),
)
_PAPER = "DeepMDP paper, Table 2"
_INTERVAL = ("95% low", "95% high")


class Section(NamedTuple):
    name: str  # Of its files.
    title: str
    text: str
    figure: Figure | None
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    for_paper: bool = False  # Whether its table, which is all text, is written as LaTeX too.
    on_page: bool = True  # Whether its table is shown as well as written.


def runs(results: Sequence[Result]) -> Section:
    rows = [[getattr(result, name) for name in RUN_COLUMNS] for result in results]
    text = (
        "Only finished runs enter a mean. The score of any other is its latest, and a run with a "
        "damaged file has none."
    )
    return Section("runs", "Runs", text, None, RUN_COLUMNS, rows)


class Comparison:
    """The sections for runs that share an environment class."""

    def __init__(self, results: Sequence[Result]) -> None:
        self._results, self._env = results, results[0].env
        begun = [result for result in results if result.curve[0]]
        self._metric = " or ".join(sorted({_LABELS[result.metric] for result in begun}))
        self._settings = {result.method: result.settings for result in results}
        self._color = plots.colors(list(self._settings))
        self._scores: dict[str, dict[str, list[Any]]] = {}
        for result in (result for result in results if result.counts):
            by_task = self._scores.setdefault(result.method, {})
            by_task.setdefault(result.task, []).append(result.score)

    def sections(self) -> Iterator[Section]:
        scores = self._curves, self._representations, self._aggregates
        for make in (*scores, self._angles, self._games, self._differences):
            yield from make()

    def _curves(self) -> Iterator[Section]:
        panels: dict[str, list[Trace]] = {}
        for result in self._results:
            if result.curve[0] and result.state != "repeat":
                trace = Trace(result.method, *result.curve, result.counts)
                panels.setdefault(result.task, []).append(trace)
        if panels:
            offline = all(one.get("train.num_updates") for one in self._settings.values())
            unit = "updates" if offline else "frames"
            yield Section(
                "scores",
                "Scores",
                "A line is the mean of the finished seeds, and its band that mean's 95% interval "
                "from Student's t. Dotted lines are single runs that have not finished. A run's "
                "score is its last evaluation or, without one, its mean over the last tenth of "
                "its frames.",
                plots.bands(dict(sorted(panels.items())), self._color, unit, self._metric),
                ("method", "task", "seeds", "mean", "lowest", "highest"),
                [
                    (method, task, len(x), np.mean(x), min(x), max(x))
                    for method, by_task in self._scores.items()
                    for task, x in by_task.items()
                ],
            )
            rows = [
                (result.method, result.task, result.seed, result.metric, *point)
                for result in self._results
                if result.state != "repeat"
                for point in zip(*result.curve, strict=True)
            ]
            header = ("method", "task", "seed", "metric", unit, "value")
            text = "Every point of every run's curve, to draw in your own style."
            yield Section("curves", "Curves", text, None, header, rows, on_page=False)

    def _representations(self) -> Iterator[Section]:
        finals: dict[tuple[str, str], list[dict[str, float]]] = {}
        for result in (x for x in self._results if x.counts and "Dataset.path" in x.settings):
            final = {name: value for line in result.lines for name, value in line.items()}
            finals.setdefault((result.method, result.task), []).append(final)
        rows = [
            (*key, name, len(values), np.mean(values), min(values), max(values))
            for name in _REPRESENTATION
            for key, seeds in finals.items()
            if (values := [final[name] for final in seeds if name in final])
        ]
        if rows:
            yield Section(
                "representations",
                "The latent",
                "The last line of each finished run. A probe's R² and the denoising factor are "
                "best at 1. The model's error is a share of the latent's variance, and should be "
                "below that of predicting no change. `untrained` is before the first update.",
                None,
                ("method", "task", "measure", "seeds", "mean", "lowest", "highest"),
                rows,
            )

    def _aggregates(self) -> Iterator[Section]:
        tasks = sorted(set.intersection(*map(set, self._scores.values()))) if self._scores else []
        if not tasks:
            return
        # Every dm_control task runs from 0 to 1000. Other scores have no common scale.
        rescale = len(tasks) > 1 and self._env != "ControlEnv"
        unit, ends = "score", dict.fromkeys(tasks, (0.0, 1.0))
        if rescale:
            unit, ends = self._common_scale(tasks)
        scores = {
            method: [(np.array(x[t]) - ends[t][0]) / (np.ptp(ends[t]) or 1) for t in tasks]
            for method, x in self._scores.items()
        }
        scope = (
            f"It covers the tasks that each of these methods has finished: {', '.join(tasks)}. "
            "Intervals come from resampling seeds within each task. With few seeds they are too "
            "narrow, and with one there is none."
        )
        means = {method: statistics.interquartile_mean(x) for method, x in scores.items()}
        yield Section(
            "iqm",
            "Interquartile mean",
            f"The mean of the middle half of all runs. {scope}",
            plots.intervals(means, unit),
            ("method", "interquartile mean", *_INTERVAL),
            [(method, *estimate) for method, estimate in means.items()],
        )
        thresholds = np.unique(np.concatenate([x for by_task in scores.values() for x in by_task]))
        thresholds = np.append(thresholds[0] - 0.05 * (np.ptp(thresholds) or 1), thresholds)
        shares = {method: statistics.profile(x, thresholds) for method, x in scores.items()}
        yield Section(
            "profiles",
            "Performance profiles",
            "The share of each method's runs that score more than a given value, on those tasks.",
            plots.profiles(thresholds, shares, self._color, unit),
            ("method", "score", "share above"),
            [(m, *point) for m, x in shares.items() for point in zip(thresholds, x, strict=True)],
            on_page=False,
        )
        chances = {
            (x, y): statistics.probability_of_improvement(scores[x], scores[y])
            for y, x in itertools.combinations(scores, 2)
        }
        if chances:
            named = {f"{x}  >  {y}": estimate for (x, y), estimate in chances.items()}
            yield Section(
                "improvement",
                "Probability of improvement",
                "The chance that a run of one method beats a run of the other, on the same tasks.",
                plots.intervals(named, "probability", mark=0.5),
                ("method", "over", "probability", *_INTERVAL),
                [(*pair, *estimate) for pair, estimate in chances.items()],
            )

    def _common_scale(self, tasks: Sequence[str]) -> tuple[str, dict[str, tuple[float, float]]]:
        """Its name, and for each task the scores that become 0 and 1."""
        known = {task: x for task in tasks if (x := published.random_and_human(task))}
        if self._env == "AtariEnv" and len(known) == len(tasks):
            return "human-normalised score", known
        every = {t: [x for by_task in self._scores.values() for x in by_task[t]] for t in tasks}
        ends = {task: (min(x), max(x)) for task, x in every.items()}
        return "score, from each task's worst run at 0 to its best at 1", ends

    def _angles(self) -> Iterator[Section]:
        panels: dict[str, list[Trace]] = {}
        for result in (r for r in self._results if r.counts and r.metric == "eval/return"):
            last = next(line for line in reversed(result.lines) if result.metric in line)
            points = [(float(k.removeprefix(ANGLE)), x) for k, x in last.items() if ANGLE in k]
            if points:
                angles, returns = zip(*sorted(points), strict=True)
                panels.setdefault(result.task, []).append(Trace(result.method, angles, returns))
        rows = []
        for (task, traces), method in itertools.product(panels.items(), self._color):
            if own := [trace for trace in traces if trace.method == method]:
                x, y = plots.band(own)
                columns = zip(x, y.mean(0), y.min(0), y.max(0), strict=True)
                rows += [(method, task, *column) for column in columns]
        if panels:
            yield Section(
                "angles",
                "Return against camera angle",
                "At the last evaluation of the finished runs: their mean and its 95% interval.",
                plots.bands(panels, self._color, "camera angle, degrees", self._metric),
                ("method", "task", "angle", "mean", "lowest", "highest"),
                rows,
            )

    def _games(self) -> Iterator[Section]:
        plain = [
            method
            for method in self._scores
            if self._settings[method].get("C51.objectives") == ()
            and self._settings[method].get("C51.encoder_loss") == "all"
        ]
        if self._env != "AtariEnv" or not plain:
            return
        with (SHIPPED.parent / "atari" / "table2.csv").open(encoding="utf-8") as file:
            paper = {
                row["game"]: _gain(float(row["deepmdp"]), float(row["c51"]))
                for row in csv.DictReader(file)
            }
        baseline = {game: np.mean(x) for game, x in self._scores[plain[0]].items()}
        rows = [
            (method, game, np.mean(x), base, _gain(np.mean(x), base), paper.get(game))
            for method, by_game in self._scores.items()
            for game, x in by_game.items()
            if method != plain[0] and (base := baseline.get(game)) is not None
        ]
        gains: dict[str, dict[str, float]] = {}
        for method, game, _, _, ours, theirs in sorted(rows, key=lambda row: -(row[4] or 0)):
            for name, gain in ((method, ours), (_PAPER, theirs)):
                if gain is not None:
                    gains.setdefault(name, {})[game] = gain
        if gains:
            yield Section(
                "games",
                "Improvement on each game",
                f"100 · (score − baseline) / |baseline|, where the baseline is {plain[0]}. The "
                "paper's figure is that of DeepMDP over C51, from the best iteration of 200M "
                "frames (Gelada et al. 2019).",
                plots.bars(gains, self._color | {_PAPER: "0.6"}, "improvement, %"),
                ("method", "game", "score", "baseline", "improvement, %", "the paper's, %"),
                rows,
            )

    def _differences(self) -> Iterator[Section]:
        settings = self._settings.values()
        if keys := differing(list(settings)):
            rows = [(key, *(_show(one.get(key, "")) for one in settings)) for key in keys]
            text = "Runs are averaged only if they agree on every setting. Blank means not built."
            title = "How the methods differ"
            yield Section("settings", title, text, None, ("binding", *self._settings), rows)


def _gain(score: Any, baseline: Any) -> float | None:
    return 100 * (score - baseline) / abs(baseline) if baseline else None


def _show(value: Any) -> str:
    return str(list(value) if isinstance(value, tuple) else value)
