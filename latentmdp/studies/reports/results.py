"""Finds the runs under a folder, and sorts them into methods whose settings are the same."""

import collections
import dataclasses
import json
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from latentmdp import cli
from latentmdp.config import gin_files
from latentmdp.errors import DamagedError, UserError
from latentmdp.evaluation.pictures.curves import series
from latentmdp.storage import files
from latentmdp.storage.folder import Line, RunFolder
from latentmdp.studies import jobs
from latentmdp.studies.tasks import TASK_BINDINGS

# Settings that change neither what is learned nor what a score means.
_INCIDENTAL = {
    f"train.{name}"
    for name in (
        *("seed", "log_every", "eval_every", "eval_episodes", "checkpoint_every"),
        *("keep_weights", "num_workers", "threads", "xla", "prefetch"),
        *("worker_timeout", "conditions", "eval_envs"),
    )
}
ANGLE = "eval/return/angle_"
_NAMED_DIFFERENCES = 2
_SCORED_TAIL = 0.1

log = logging.getLogger(__name__)


@dataclasses.dataclass
class Result:
    """A run, as far as it has come. Only those whose `state` is 'finished' are averaged."""

    folder: str
    method: str
    task: str
    seed: int | None  # None if damage hides it.
    state: str
    note: str
    env: str
    metric: str
    settings: dict[str, Any]
    lines: list[Line]
    place: int = 0  # Of its method in its study.
    tested: Line = dataclasses.field(default_factory=dict)  # What `evaluate` found afterwards.

    @property
    def frames(self) -> int:
        return int(self.lines[-1]["frames"]) if self.lines else 0

    @property
    def curve(self) -> tuple[list[float], list[float]]:
        return series(self.lines, self.metric)

    @property
    def score(self) -> float | None:
        """The last evaluation, or the mean training return over the last tenth of the run."""
        frames, values = self.curve
        if not values:
            return None
        if self.metric != "train/return":
            return values[-1]
        return float(np.mean(np.array(values)[np.array(frames) > (1 - _SCORED_TAIL) * frames[-1]]))

    @property
    def counts(self) -> bool:
        return self.state == "finished" and self.score is not None


def collect(root: Path) -> list[Result]:
    if not root.is_dir():
        raise UserError(f"{root} is not a folder.")
    results = list(_walk(root))
    if not results:
        raise UserError(f"{root} holds no run and no study.")
    for result in (result for result in results if result.note):
        log.warning("Warning: %s: %s", result.folder, result.note)
    whole = [result for result in results if result.state != "damaged"]
    _fill_added_settings(whole)
    _tell_methods_apart(whole)
    seen: dict[tuple[str, str, str, int | None], Result] = {}
    for result in (result for result in results if result.counts):
        first = seen.setdefault((result.env, result.method, result.task, result.seed), result)
        if first is not result:
            result.state, result.note = "repeat", f"The same settings and seed as {first.folder}."
    return sorted(results, key=lambda r: (r.env, r.place, r.method, r.task, r.seed or 0))


def differing(settings: Sequence[dict[str, Any]]) -> list[str]:
    """The bindings that do not have one value in all."""
    keys = sorted({key for one in settings for key in one})
    return [k for k in keys if any(one.get(k, ...) != settings[0].get(k, ...) for one in settings)]


def _walk(root: Path) -> Iterator[Result]:
    of_studies = set()
    for place, below, _ in os.walk(root):
        below.sort()
        for job in jobs.read(Path(place)):
            of_studies.add(job.folder.path)
            yield _of_job(root, job)
        folder = RunFolder(Path(place))
        try:
            if not (stored := folder.settings()):
                continue
            result = None if folder.path in of_studies else _read(root, folder, stored)
        except DamagedError as error:
            result = _damaged(root, folder, str(error))
        below.clear()
        if result and folder.path not in of_studies:
            yield result


def _of_job(root: Path, job: jobs.Job) -> Result:
    state, cause = job.status()
    try:
        if state == "damaged":
            result = _damaged(root, job.folder, cause)
        elif stored := job.folder.settings():
            result = _read(root, job.folder, stored)
        else:
            planned = files.read(job.file(".gin")).decode("utf-8", "replace")
            result = _read(root, job.folder, planned, job.file(".gin"))
    except DamagedError as error:
        result = _damaged(root, job.folder, str(error))
    result.method, result.task, result.seed = job.method, job.task, job.seed
    result.place = job.place
    if result.state != "damaged":
        result.state, result.note = state, cause or result.note
        result.settings = {k: v for k, v in result.settings.items() if v != job.task}
        if state != "finished":  # It may be on its way to a greater length.
            unit = "updates" if result.settings.get("train.num_updates") else "frames"
            result.settings[f"train.num_{unit}"] = job.frames
    return result


def _damaged(root: Path, folder: RunFolder, note: str) -> Result:
    """A run of which nothing is shown but what is wrong with it."""
    return Result(str(folder.path.relative_to(root)), "", "", None, "damaged", note, "", "", {}, [])


def _read(root: Path, folder: RunFolder, text: str, planned: Path | None = None) -> Result:
    """`text` is the run's config.gin or, if it has not begun, that of the file `planned`."""
    summary, lines = folder.summary(), folder.verified_lines()
    try:
        result = _describe(str(folder.path.relative_to(root)), text, summary, lines)
    except (ValueError, TypeError, KeyError, AttributeError):
        if planned:
            remedy = "Running the sweep again writes it anew."
            raise DamagedError(planned, "it is missing, or cannot be read", remedy) from None
        raise folder.damaged_config() from None
    result.tested = _tested_afterwards(folder, result.frames)
    if lost := (summary or {}).get("metrics_lost_until"):
        fault = f"it lost lines before frame {lost:,}, and the run went on without them"
        if result.metric == "train/return" and lost > (1 - _SCORED_TAIL) * result.frames:
            raise DamagedError(folder.metrics_path, fault, "Its score would need them.")
        result.note = f"Its curve has a gap: {fault}."
    return result


def _tested_afterwards(folder: RunFolder, frames: int) -> Line:
    """The conditions' returns in the evaluations of the last checkpoint. The newest counts."""
    found: Line = {}
    paths = folder.path.glob(f"evaluations/{frames}-*/evaluation.json")
    for path in sorted(paths, key=lambda path: path.stat().st_mtime):
        try:
            record = json.loads(files.read(path))
            names = (f"eval/return/{name}" for name in record.get("conditions", ()))
            found |= {name: float(record[name]) for name in names}
        except (ValueError, TypeError, KeyError, AttributeError):
            log.warning("Warning: %s is damaged, and is left out.", path)
    return found


def _describe(name: str, text: str, summary: dict[str, Any] | None, lines: list[Line]) -> Result:
    values = {key: gin_files.plain(value) for key, value in gin_files.values(text).items()}
    env, agent = getattr(values["train.env"], "name", "Dataset"), values["train.agent"].name
    task_key = TASK_BINDINGS.get(env, "")
    evaluated = values["train.env"] and values["train.eval_episodes"] and agent != "ModelLearner"
    if "Dataset.path" in values and not evaluated:
        with_pose = any("probe/pose_r2" in line for line in lines)
        metric = "probe/pose_r2" if with_pose else "probe/reward_r2"
    elif agent == "ModelLearner":
        metric = "probe/position_r2"
    else:
        metric = "eval/return" if evaluated else "train/return"
    objectives = [objective.name for objective in values.get(f"{agent}.objectives", ())]
    settings = {k: v for k, v in values.items() if k not in _INCIDENTAL and k != task_key}
    return Result(
        folder=name,
        method=" + ".join([agent, *objectives]),
        task=str((summary or {}).get("environment") or values.get(task_key, env)),
        seed=int(values["train.seed"]),
        state="finished" if summary else "unfinished",
        note="",
        env=env,
        metric=metric,
        settings=settings | {"score": "a probe" if metric.startswith("probe/") else metric},
        lines=lines,
    )


def _fill_added_settings(results: Sequence[Result]) -> None:
    """A run from before a parameter was added had that parameter's default."""
    known = {key for result in results for key in result.settings}
    for result in results:
        built = {key.rpartition(".")[0] for key in result.settings}
        for key in known - result.settings.keys():
            if key.rpartition(".")[0] in built:
                result.settings[key] = _default(key)


def _default(key: str) -> Any:
    cli.load_tensorflow()
    from latentmdp.config.names import Names
    from latentmdp.runs import shipped  # noqa: F401

    try:
        return gin_files.plain(Names([]).default(key))
    except UserError:  # A user's own class, which is not imported here.
        return None


def _tell_methods_apart(results: Sequence[Result]) -> None:
    """Renames runs that share a method's name but not its settings."""
    by_name = collections.defaultdict(list)
    for result in results:
        by_name[result.env, result.method].append(result)
    for group in by_name.values():
        kinds: list[dict[str, Any]] = []
        for result in group:
            if result.settings not in kinds:
                kinds.append(result.settings)
        keys = differing(kinds)
        for result in group if keys else ():
            named = ", ".join(f"{key} = {result.settings.get(key)}" for key in keys)
            number = f"settings {kinds.index(result.settings) + 1}"
            result.method += f" ({named if len(keys) <= _NAMED_DIFFERENCES else number})"
