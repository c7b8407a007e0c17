"""Writes docs/results.md and its figure, from the records beside the studies' files.

python -m benchmarks.results.page
"""

import csv
from collections.abc import Sequence
from pathlib import Path

import jinja2
import numpy as np
from matplotlib.figure import Figure

from benchmarks.results import offline, records, search, verdicts
from benchmarks.results.records import Record
from latentmdp.reports import plots

ROOT = Path(__file__).parents[2]
Studies = dict[str, dict[str, list[Record]]]
_PANELS = {"methods": "Walker stand", "walk": "Walker walk", "cheetah": "Cheetah run"}
_UNSEEN, _SEEN = ("-45", "+45"), ("-22.5", "+0", "+22.5")


def study_files() -> dict[str, Path]:
    """The studies that have records, by name, as paths within the project."""
    paths = [path for path in sorted(ROOT.glob("*/small/*.gin")) if path.with_suffix("").is_dir()]
    return {path.stem: path.relative_to(ROOT) for path in paths}


def load() -> Studies:
    return {name: records.read(ROOT / x.with_suffix("")) for name, x in study_files().items()}


def text(studies: Studies) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(
        loader=loader, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"mean": np.mean, "show": format}
    environment.globals |= {f.__name__: f for f in (over_training, kept, at, each)}
    environment.globals |= {"lead": verdicts.lead, "verdict": verdicts.verdict}
    environment.globals |= {"interval": verdicts.mean, "UNSEEN": _UNSEEN, "SEEN": _SEEN}
    with (ROOT / "control/published.csv").open(encoding="utf-8") as file:
        published = {(x["task"], int(x["frames"])): x for x in csv.DictReader(file)}
    with (ROOT / "atari/atari100k.csv").open(encoding="utf-8") as file:
        games = {x["task"]: x for x in csv.DictReader(file)}
    template = environment.get_template("page.md.jinja")
    searches = search.load(ROOT / "control/claims/search")
    given = {"published": published, "games": games, "searches": searches}
    given |= {"deviations": search.deviations(searches)}
    given |= {"offline": offline, "alone": records.finished(ROOT / "control/claims/offline")}
    return template.render(studies, studies=studies, files=study_files(), **given)


def figure(studies: Studies) -> Figure:
    panels = {
        title: [
            plots.Trace(method, run["frames"], run["train/return"])
            for method, runs in studies[study].items()
            for run in runs
        ]
        for study, title in _PANELS.items()
    }
    runs = studies["methods"]
    best_first = sorted(runs, key=lambda method: -np.mean(over_training(runs[method])))
    return plots.bands(panels, plots.colors(best_first), "frames", "training return", as_range=True)


def each(runs: Sequence[Record], key: str) -> list[float]:
    return [run[key] for run in runs]


def over_training(runs: Sequence[Record]) -> list[float]:
    """Each run's mean training return."""
    return [float(np.mean(run["train/return"])) for run in runs]


def at(runs: Sequence[Record], angles: Sequence[str]) -> np.ndarray:
    """Each run's final return at these camera angles."""
    return np.mean([each(runs, f"eval/return/angle_{angle}") for angle in angles], 0)


def kept(runs: Sequence[Record]) -> np.ndarray:
    """Each run's return at the unseen angles, in percent of its own at the seen ones."""
    return 100 * at(runs, _UNSEEN) / at(runs, _SEEN)


if __name__ == "__main__":
    loaded = load()
    (ROOT / "docs/results.md").write_text(text(loaded), "utf-8")
    figure(loaded).savefig(ROOT / "docs/images/results.png", dpi=110)
