"""Writes docs/results.md and its figures, from the records beside the studies' files.

python -m benchmarks.results.page
"""

import csv
import json
from collections.abc import Sequence
from pathlib import Path

import jinja2
import numpy as np
from matplotlib.figure import Figure

from benchmarks.results import claims, offline, records, search, standings, verdicts
from benchmarks.results.records import Record
from latentmdp.studies.reports import plots

ROOT = Path(__file__).parents[2]
Studies = dict[str, dict[str, list[Record]]]
_PLANNED = {x: f"control/claims/{x}.gin" for x in ("objectives", "terms", "unseen", "offline")}
_PLANNED |= {"atari": "atari/claims.gin"}
_FIGURES = {
    "objectives": "results.png",
    "unseen": "results_unseen.png",
    "atari": "results_atari.png",
}


def study_files() -> dict[str, Path]:
    """The studies that have records, by name, as paths within the project."""
    small = [path.with_suffix(".gin") for path in sorted(ROOT.glob("*/small/*.jsonl"))]
    planned = {name: Path(path) for name, path in _PLANNED.items()}
    return planned | {x.stem: x.relative_to(ROOT) for x in small if x.stem not in planned}


def load() -> Studies:
    return {name: records.finished(ROOT / x) for name, x in study_files().items()}


def text(studies: Studies) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(
        loader=loader, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"mean": np.mean, "show": format}
    environment.globals |= {f.__name__: f for f in (over_training, each, verdicts.lead)}
    with (ROOT / "control/published.csv").open(encoding="utf-8") as file:
        published = {(x["task"], int(x["frames"])): x for x in csv.DictReader(file)}
    with (ROOT / "atari/atari100k.csv").open(encoding="utf-8") as file:
        games = {x["task"]: x for x in csv.DictReader(file)}
    template = environment.get_template("page.md.jinja")
    searches = search.load(ROOT / "control/claims/search")
    given = {"published": published, "games": games, "searches": searches}
    alone = ROOT / "atari/small/world_model_policy_alone.json"
    given |= {"policy_alone": json.loads(alone.read_text("utf-8"))}
    given |= {"deviations": search.deviations(searches)}
    given |= {"claims": claims, "standings": standings, "latents": offline}
    groups = [runs for study in studies.values() for runs in study.values()]
    groups += [tried.runs for found in searches for tried in found.tried]
    seconds = sum(run["seconds"] for runs in groups for run in runs)
    return template.render(studies, seconds=seconds, **given)


def figure(methods: standings.Methods) -> Figure:
    """One study's returns, with a panel for each task: of evaluation, or else of training."""
    evaluated = all("evaluations" in run for runs in methods.values() for run in runs)
    key, kind = ("evaluations", "evaluation") if evaluated else ("train/return", "training")
    panels: dict[str, list[plots.Trace]] = {}
    for method, runs in methods.items():
        for run in runs:
            returns = run[key]
            frames = np.linspace(0, run["frames"][-1], len(returns) + 1)[1:]
            title = standings.title(run["task"])
            panels.setdefault(title, []).append(plots.Trace(method, frames, returns))
    return plots.bands(panels, plots.colors(list(methods)), "frames", f"{kind} return")


def each(runs: Sequence[Record], key: str) -> list[float]:
    return [run[key] for run in runs]


def over_training(runs: Sequence[Record]) -> list[float]:
    """Each run's mean training return."""
    return [float(np.mean(run["train/return"])) for run in runs]


if __name__ == "__main__":
    loaded = load()
    (ROOT / "docs/results.md").write_text(text(loaded), "utf-8")
    for study, image in _FIGURES.items():
        figure(loaded[study]).savefig(ROOT / "docs/images" / image, dpi=110)
