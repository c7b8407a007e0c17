"""Keeps what the results page needs of a study's finished runs, as one line for each.

python -m benchmarks.results.records STUDY_ROOT STUDY_FILE

The lines are in a .jsonl file beside the study's own. A study may be named without its suffix.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

from latentmdp import cli, config
from latentmdp.config import gin_files
from latentmdp.config.statements import Binding
from latentmdp.errors import UserError
from latentmdp.evaluation.pictures.curves import series
from latentmdp.storage import files
from latentmdp.storage.folder import RunFolder
from latentmdp.studies import axes
from latentmdp.studies.reports.results import Result, collect
from latentmdp.studies.settings import Study

FORMAT = 1
Record = dict[str, Any]


def write(root: Path, path: Path) -> None:
    """Adds the finished runs under `root` to the study's records. A run has at most one."""
    new = [
        _record(x, RunFolder(root / x.folder).summary() or {}) for x in collect(root) if x.counts
    ]
    earlier = [record for records in read(path).values() for record in records]
    records = {_key(record): record for record in [*earlier, *new]}
    text = "".join(json.dumps(records[key]) + "\n" for key in sorted(records))
    with files.explaining(path := path.with_suffix(".jsonl")):
        files.write_text(path, text)
    print(f"Recorded {len(new)} runs in {path}")


def read(path: Path) -> dict[str, list[Record]]:
    """A study's records, by method."""
    methods: dict[str, list[Record]] = {}
    for record in map(json.loads, files.read(path := path.with_suffix(".jsonl")).splitlines()):
        if record["format"] > FORMAT:
            raise UserError(f"{path} is from a newer version.")
        methods.setdefault(record["method"], []).append(record)
    return methods


def finished(path: Path) -> dict[str, list[Record]]:
    """As `read`, with the methods in the study's order and their runs by task and seed.

    It is empty until every run has a record, so that no study is judged at a lucky moment.
    """
    study, found = study_of(path), read(path)
    methods = {
        name: sorted((x for x in found.get(name, ()) if _is_planned(x, study)), key=_key)
        for name in axes.methods(study)
    }
    return methods if sum(map(len, methods.values())) == axes.count(study) else {}


def measure(run: Record) -> float:
    """What arms are compared by: the mean of a run's evaluations.

    A run without any has the mean of its training returns over its second half.
    """
    if "eval/return" in run:
        return float(np.mean(run.get("evaluations", run["eval/return"])))
    returns = run["train/return"]  # Counted by lines, since Atari's frames overshoot a little.
    return float(np.mean(returns[len(returns) // 2 :]))


def study_of(path: Path) -> Study:
    """The study's own settings. Reading them needs no TensorFlow."""
    statements = gin_files.read([path.with_suffix(".gin")], [])
    own = [x for x in statements if isinstance(x, Binding) and x.name == "Study"]
    return config.Maker(config.resolve(own, "Study")).make("Study")


def _key(record: Record) -> tuple[str, str, int]:
    return record["method"], record["task"], record["seed"]


def _is_planned(run: Record, study: Study) -> bool:
    return run["seed"] in study.seeds and (not study.tasks or run["task"] in study.tasks)


def _record(result: Result, summary: dict[str, Any]) -> Record:
    frames, returns = series(result.lines, "train/return")
    record = {"format": FORMAT, "method": result.method, "task": result.task, "seed": result.seed}
    record |= {"commit": summary["commit"], "device": summary["device"]}
    record |= {"seconds": round(summary["perf/seconds"]), "frames": [int(x) for x in frames]}
    record["train/return"] = [round(x, 1) for x in returns]
    record |= {key: round(x, 1) for key, x in summary.items() if key.startswith("eval/")}
    if len(evaluations := series(result.lines, "eval/return")[1]) > 1:
        record["evaluations"] = [round(x, 1) for x in evaluations]
    for line in result.lines:
        if "eval/return" in line:  # An agent that checks its model does so with each evaluation.
            record |= {key: round(x, 3) for key, x in line.items() if key.startswith("model/")}
    probes = (f"{kind}/{x}_r2" for kind in ("probe", "untrained") for x in ("pose", "reward"))
    for key in ("latent/denoising_factor", "latent/spread", *probes):
        if values := series(result.lines, key)[1]:  # Each is from one batch, so take three.
            record[key] = round(float(np.mean(values[-3:])), 4)
    return record


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("study", type=Path)
    arguments = parser.parse_args()
    sys.exit(cli.run(lambda: write(arguments.root, arguments.study)))
