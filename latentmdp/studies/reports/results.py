"""Finds the runs under a folder, and sorts them into methods whose settings are the same."""

import collections
import dataclasses
import functools
import logging
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from latentmdp import cli
from latentmdp.config import gin_files, migrations
from latentmdp.errors import DamagedError, UserError, suggest
from latentmdp.evaluation.pictures.curves import series
from latentmdp.storage import files, kept_code
from latentmdp.storage.folder import Line, RunFolder
from latentmdp.studies import jobs
from latentmdp.studies.reports import conditions, methods
from latentmdp.studies.reports.conditions import Condition, Score
from latentmdp.studies.tasks import TASK_BINDINGS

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
    settings: dict[str, Any]  # All but its task.
    lines: list[Line]
    place: int = 0  # Of its method in its study.
    identity: dict[str, Any] = dataclasses.field(default_factory=dict)  # See `methods.identity`.
    tested: dict[Condition, Score] = dataclasses.field(default_factory=dict)  # By `evaluate`.
    code: kept_code.Digests = dataclasses.field(default_factory=dict)  # The user's own.

    @property
    def frames(self) -> int:
        return int(self.lines[-1]["frames"]) if self.lines else 0

    @property
    def unit(self) -> str:
        """What its `frames` count."""
        return "updates" if self.settings.get("train.num_updates") else "frames"

    @property
    def curve(self) -> tuple[list[float], list[float]]:
        return series(self.lines, self.metric)

    @property
    def last(self) -> Line:
        """The last line that has its metric."""
        return next((line for line in reversed(self.lines) if self.metric in line), {})

    @property
    def score(self) -> float | None:
        """The metric's last value or, for training's episodes, its mean over the last tenth."""
        score = self.last.get(self.metric, math.nan)
        if self.last and self.metric.startswith("train/"):
            frames, values = map(np.array, self.curve)
            score = float(values[frames > (1 - _SCORED_TAIL) * frames[-1]].mean())
        return score if math.isfinite(score) else None

    @property
    def cut(self) -> bool:
        """Whether its score is from an evaluation in which episodes were cut short."""
        return conditions.CUT in self.last

    @property
    def counts(self) -> bool:
        return self.state == "finished" and self.score is not None


def collect(root: Path, metric: str | None = None) -> list[Result]:
    """The runs under `root`. Without a `metric`, each is scored by the one that suits it."""
    if not root.is_dir():
        raise UserError(f"{root} is not a folder.")
    results = list(_walk(root, metric))
    if not results:
        raise UserError(f"{root} holds no run and no study.")
    if metric is not None and not any(result.last for result in results):
        logged = {name for result in results for line in result.lines for name in line}
        raise UserError(f"No run in {root} has logged {metric!r}. {suggest(metric, logged)}")
    for result in (result for result in results if result.note):
        log.warning("Warning: %s: %s", result.folder, result.note)
    _tell_methods_apart([result for result in results if result.state != "damaged"])
    _refuse_mixed_code([result for result in results if result.counts])
    seen: dict[tuple[str, str, str, int | None], Result] = {}
    for result in (result for result in results if result.state == "finished"):
        key = result.env, result.method, result.task, result.seed
        if not result.counts:
            result.note = f"{result.note} It has no value of {result.metric}.".strip()
        elif (first := seen.setdefault(key, result)) is not result:
            result.state, result.note = "repeat", f"The same settings and seed as {first.folder}."
        elif result.cut:
            cut = f"{result.last[conditions.CUT]:g} of its last evaluation's episodes were cut."
            result.note = f"{result.note} {cut}".strip()
    return sorted(results, key=lambda r: (r.env, r.place, r.method, r.task, r.seed or 0))


def _walk(root: Path, metric: str | None) -> Iterator[Result]:
    of_studies = set()
    for place, below, _ in os.walk(root):
        below.sort()
        for job in jobs.read(Path(place)):
            of_studies.add(job.folder.path)
            yield _of_job(root, job, metric)
        folder = RunFolder(Path(place))
        try:
            if not (stored := folder.settings()):
                continue
            result = None if folder.path in of_studies else _read(root, folder, stored, metric)
        except DamagedError as error:
            result = _damaged(root, folder, str(error))
        below.clear()
        if result and folder.path not in of_studies:
            yield result


def _of_job(root: Path, job: jobs.Job, metric: str | None) -> Result:
    state, cause = job.status()
    try:
        if state == "damaged":
            result = _damaged(root, job.folder, cause)
        elif stored := job.folder.settings():
            result = _read(root, job.folder, stored, metric)
        else:
            planned = files.read(job.file(".gin")).decode("utf-8", "replace")
            result = _read(root, job.folder, planned, metric, job.file(".gin"))
    except DamagedError as error:
        result = _damaged(root, job.folder, str(error))
    result.method, result.task, result.seed = job.method, job.task, job.seed
    result.place = job.place
    if result.state != "damaged":
        result.state, result.note = state, cause or result.note
        result.settings = {k: v for k, v in result.settings.items() if v != job.task}
        if state != "finished":  # It may be on its way to a greater length.
            result.settings[f"train.num_{result.unit}"] = job.frames
    return result


def _damaged(root: Path, folder: RunFolder, note: str) -> Result:
    """A run of which nothing is shown but what is wrong with it."""
    return Result(str(folder.path.relative_to(root)), "", "", None, "damaged", note, "", "", {}, [])


def _read(
    root: Path, folder: RunFolder, text: str, metric: str | None, planned: Path | None = None
) -> Result:
    """`text` is the run's config.gin or, if it has not begun, that of the file `planned`."""
    summary, lines = folder.summary(), folder.verified_lines()
    try:
        result = _describe(str(folder.path.relative_to(root)), text, summary, lines, metric)
    except (ValueError, TypeError, KeyError, AttributeError):
        if planned:
            remedy = "Running the sweep again writes it anew."
            raise DamagedError(planned, "it is missing, or cannot be read", remedy) from None
        raise folder.damaged_config() from None
    result.code = folder.code_digests()
    result.tested = conditions.evaluated(folder.path, result.frames)
    if lost := (summary or {}).get("metrics_lost_until"):
        fault = f"it lost lines before frame {lost:,}, and the run went on without them"
        if result.metric.startswith("train/") and lost > (1 - _SCORED_TAIL) * result.frames:
            raise DamagedError(folder.metrics_path, fault, "Its score would need them.")
        result.note = f"Its curve has a gap: {fault}."
    return result


def _describe(
    name: str, text: str, summary: dict[str, Any] | None, lines: list[Line], metric: str | None
) -> Result:
    stored = migrations.current(gin_files.values(text))
    values = {key: gin_files.plain(value) for key, value in stored.items()}
    env, agent = getattr(values["train.env"], "name", "Dataset"), values["train.agent"].name
    task_key = TASK_BINDINGS.get(env, "")
    objectives = [objective.name for objective in values.get(f"{agent}.objectives", ())]
    return Result(
        folder=name,
        method=" + ".join([agent, *objectives]),
        task=str((summary or {}).get("environment") or values.get(task_key, env)),
        seed=int(values["train.seed"]),
        state="finished" if summary else "unfinished",
        note="",
        env=env,
        metric=_usual_metric(values, lines) if metric is None else metric,
        settings={key: value for key, value in values.items() if key != task_key},
        lines=lines,
    )


def _usual_metric(values: dict[str, Any], lines: Sequence[Line]) -> str:
    acts = values["train.agent"].name != "ModelLearner"
    if acts and values["train.env"] and values["train.eval_episodes"]:
        return "eval/return"
    if "Dataset.path" in values:
        return "probe/pose_r2" if any("probe/pose_r2" in x for x in lines) else "probe/reward_r2"
    return "train/return" if acts else "probe/position_r2"


def _tell_methods_apart(results: Sequence[Result]) -> None:
    """Gives each run its identity, and renames those that share a name but not that."""
    by_name = collections.defaultdict(list)
    for result in results:
        result.identity = methods.identity(result.settings, result.metric)
        by_name[result.env, result.method].append(result)
    _fill_added_settings(results)
    for group in by_name.values():
        for result, suffix in zip(
            group, methods.suffixes([x.identity for x in group]), strict=True
        ):
            result.method += suffix


def _refuse_mixed_code(results: Sequence[Result]) -> None:
    kinds: dict[tuple[str, str], list[Result]] = collections.defaultdict(list)
    for result in results:
        earlier = kinds[result.env, result.method]
        for other in earlier:
            edited = kept_code.edited(other.code, result.code)
            if edited and kept_code.edited(result.code, other.code):
                raise UserError(
                    f"{other.folder} and {result.folder} are runs of {result.method}, but differ "
                    f"in {', '.join(edited)}. Move one away. If the edit changes no result, repeat "
                    "the command that trained them with --accept_edits."
                )
        if all(other.code != result.code for other in earlier):
            earlier.append(result)


def _fill_added_settings(results: Sequence[Result]) -> None:
    """Gives older runs the parameters that have since been added to what they built."""
    known = {key for result in results for key in result.identity}
    for result in results:
        built = {key.rpartition(".")[0] for key in result.settings}
        for key in known - result.identity.keys() - result.settings.keys():
            if key.rpartition(".")[0] in built:
                result.identity[key] = _value_if_missing(key)


@functools.cache
def _value_if_missing(key: str) -> Any:
    """What a parameter was in a run whose config.gin lacks it."""
    cli.load_tensorflow()
    from latentmdp.config.names import Names
    from latentmdp.runs import shipped  # noqa: F401

    try:
        return gin_files.plain(Names([]).default(key))
    except UserError:  # A user's own class, which is not imported here.
        return None
