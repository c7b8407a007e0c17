"""Run folders with a stored run's settings and made-up metrics."""

import csv
import json

from latentmdp.storage.folder import RunFolder
from latentmdp.studies.jobs import Job
from latentmdp.studies.reports import contents, results
from tests.helpers import STORED


def add(folder, kind, seed, scores, *bindings, task="walker_stand", finished=True):
    """`scores` are its lines, which are 100 frames apart unless they say otherwise."""
    folder.mkdir(parents=True)
    settings = [RunFolder(STORED / kind).settings(), f"train.seed = {seed}"]
    (folder / "config.gin").write_text("\n".join([*settings, "train.eval_episodes = 1", *bindings]))
    lines = [{"frames": 100 * (i + 1)} | score for i, score in enumerate(scores)]
    (folder / "metrics.jsonl").write_text("".join(json.dumps(x) + "\n" for x in lines) + '{"fra')
    if finished:
        summary = {"frames": lines[-1]["frames"], "environment": task}
        (folder / "summary.json").write_text(json.dumps(summary))


def add_job(root, method, seed, scores, *bindings, task="walker_stand", kind="sac"):
    """A finished run of a study. Returns its folder."""
    job = Job(root, f"{method.encode().hex()}/{task}/seed{seed}", method, task, seed, frames=1)
    job.save()
    add(job.folder.path, kind, seed, scores, *bindings, task=task)
    return job.folder.path


def returns(*values):
    return [{"eval/return": value} for value in values]


def sections(root, metric=None):
    """The report's, by name. Nothing is drawn or written, so this is quick."""
    return {x.name: x for x in contents.of(results.collect(root, metric), metric is None)}


def table(root, name):
    with (root / "report" / f"{name}.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))[1:]
