"""Other people's scores, for runs that followed the same protocol.

The README.md beside each table names its sources.
"""

import csv
import dataclasses
import functools
from collections.abc import Iterator, Mapping

from latentmdp.config.gin_files import SHIPPED
from latentmdp.studies.reports.results import Result

_WHOLE_GAMES = {"AtariEnv.episode_frames": 108_000}
_DEEPMDP = _WHOLE_GAMES | {"AtariEnv.action_repeat": 4, "AtariEnv.sticky_actions": False}
_ATARI_100K = _DEEPMDP | {"AtariEnv.max_noops": 30, "AtariEnv.vary_starts": True}
_ATARI_100K_FRAMES, _ATARI_100K_GAMES, _DEEPMDP_FRAMES = 400_000, 100, 200_000_000
_CLEAN_CONTROL = {
    "ControlEnv.angle_range": (0, 0),
    "ControlEnv.eval_angles": (0,),
    "ControlEnv.num_spheres": 0,
    "ControlEnv.zoom": 1,
    "ControlEnv.episode_frames": 1000,
}
# No protocol has any of these.
_EXTRAS = (
    *("ControlEnv.distractors", "ControlEnv.true_state", "ControlEnv.proprioception"),
    *("ControlEnv.camera", "train.wrappers", "train.init_from", "train.num_updates"),
)
_OVERSHOOT = 1.01  # Environments step together, so an evaluation can come a little late.
_NAMES = {
    "der": "Data-efficient Rainbow",
    "spr": "SPR",
    "drqv2": "DrQ-v2",
    "dreamerv3": "DreamerV3",
    "tdmpc2": "TD-MPC2",
    "mrq": "MR.Q",
}


def scores(result: Result) -> dict[str, float]:
    """By agent, the published scores after as many frames as this run's, under its protocol."""
    for frames, row in _rows(result).items():
        if result.last and not result.cut and _is_at(result.last["frames"], frames):
            return {name: float(row[key]) for key, name in _NAMES.items() if row.get(key)}
    return {}


def stages(result: Result) -> Iterator[tuple[int, Result]]:
    """The run as it stood at each number of frames for which it has published rivals."""
    for frames in _rows(result):
        due = (x["frames"] for x in result.lines if result.metric in x and x["frames"] >= frames)
        stop = next(due, -1)
        stage = dataclasses.replace(
            result,
            lines=[line for line in result.lines if line["frames"] <= stop],
            identity=result.identity | {"train.num_frames": frames},
        )
        if _is_at(stop, frames) and scores(stage):
            yield frames, stage


def random_and_human(result: Result) -> tuple[float, float] | None:
    """The scores that put this run's at 0 and at 1, if its own are those of whole games."""
    whole = _has(result, _WHOLE_GAMES) and not (result.cut or result.settings.get("train.wrappers"))
    if whole and result.metric in ("eval/return", "train/return"):
        for row in _table("atari/atari100k.csv", result.task):
            return float(row["random"]), float(row["human"])
    return None


def c51_and_deepmdp(result: Result) -> tuple[float, float] | None:
    """The DeepMDP paper's two scores on this run's game, if it followed that paper's protocol."""
    if _follows(result, _DEEPMDP) and not result.cut and _is_at(result.frames, _DEEPMDP_FRAMES):
        for row in _table("atari/table2.csv", result.task, column="game"):
            return float(row["c51"]), float(row["deepmdp"])
    return None


def _rows(result: Result) -> dict[int, dict[str, str]]:
    """The published rows for this run's task and protocol, by their frames."""
    if result.metric != "eval/return":
        return {}
    if _follows(result, _CLEAN_CONTROL):
        return {int(row["frames"]): row for row in _table("control/published.csv", result.task)}
    if (
        _follows(result, _ATARI_100K)
        and result.settings["train.eval_episodes"] >= _ATARI_100K_GAMES
    ):
        for row in _table("atari/atari100k.csv", result.task):
            return {_ATARI_100K_FRAMES: row}
    return {}


def _follows(result: Result, protocol: Mapping[str, object]) -> bool:
    reads_pose = "pose" in (result.settings.get("Observations.vectors") or ())
    return _has(result, protocol) and not (reads_pose or any(map(result.settings.get, _EXTRAS)))


def _has(result: Result, settings: Mapping[str, object]) -> bool:
    return all(result.settings.get(key) == value for key, value in settings.items())


def _is_at(frames: float, budget: int) -> bool:
    return budget <= frames <= _OVERSHOOT * budget


@functools.cache
def _table(path: str, task: str, column: str = "task") -> list[dict[str, str]]:
    with (SHIPPED.parent / path).open(encoding="utf-8") as file:
        return [row for row in csv.DictReader(file) if row[column] == task]
