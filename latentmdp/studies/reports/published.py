"""Other people's scores, for runs that followed the same protocol. docs/studies.md has sources."""

import csv
import functools
from collections.abc import Mapping

from latentmdp.config.gin_files import SHIPPED
from latentmdp.studies.reports.results import Result

_ATARI_100K = {
    "train.num_frames": 400_000,
    "AtariEnv.action_repeat": 4,
    "AtariEnv.sticky_actions": False,
    "AtariEnv.episode_frames": 108_000,
}
_CLEAN_CONTROL = {
    "ControlEnv.angle_range": (0, 0),
    "ControlEnv.eval_angles": (0,),
    "ControlEnv.num_spheres": 0,
    "ControlEnv.episode_frames": 1000,
}
_EXTRAS = (
    *("ControlEnv.distractors", "ControlEnv.true_state", "ControlEnv.proprioception"),
    *("train.wrappers", "train.init_from", "train.num_updates"),
)
_NAMES = {
    "der": "Data-efficient Rainbow",
    "spr": "SPR",
    "drqv2": "DrQ-v2",
    "dreamerv3": "DreamerV3",
}


def scores(result: Result) -> dict[str, float]:
    """By agent, the published scores on this run's task, if it followed their protocol."""
    if result.metric != "eval/return" or any(result.settings.get(key) for key in _EXTRAS):
        return {}
    row: dict[str, str] = {}
    if _follows(result, _ATARI_100K):
        row = _table("atari/atari100k.csv").get((result.task, ""), {})
    elif _follows(result, _CLEAN_CONTROL):
        frames = str(result.settings["train.num_frames"])
        row = _table("control/published.csv").get((result.task, frames), {})
    return {name: float(row[key]) for key, name in _NAMES.items() if row.get(key)}


def random_and_human(game: str) -> tuple[float, float] | None:
    """The two scores that put a game's at 0 and at 1."""
    row = _table("atari/atari100k.csv").get((game, ""))
    return (float(row["random"]), float(row["human"])) if row else None


def _follows(result: Result, protocol: Mapping[str, object]) -> bool:
    return all(result.settings.get(key) == value for key, value in protocol.items())


@functools.cache
def _table(path: str) -> dict[tuple[str, str], dict[str, str]]:
    with (SHIPPED.parent / path).open(encoding="utf-8") as file:
        return {(row["task"], row.get("frames", "")): row for row in csv.DictReader(file)}
