"""Returns under test conditions, which are told apart by their bindings and not by their names."""

import collections
import json
import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from latentmdp.storage import files
from latentmdp.studies.reports.methods import INCIDENTAL

CUT = "eval/cut_episodes"
ANGLE = re.compile(r"eval/return/angle_([+-][\d.]+)")
_PREFIX = "eval/return/"
_LONGEST_SUFFIX = 64

log = logging.getLogger(__name__)


class Condition(NamedTuple):
    name: str
    definition: tuple[str, ...] = ()  # Its own bindings.
    changes: tuple[str, ...] = ()  # What else `evaluate` changed in the run's settings.


class Score(NamedTuple):
    value: float
    cut: bool = False  # Whether its evaluation cut any episode short.


def scores(
    line: Mapping[str, Any], definitions: Mapping[str, Sequence[str]], changes: Sequence[str] = ()
) -> dict[Condition, Score]:
    """The returns in one evaluation's `line`, other than its mean and those at its angles."""
    found = {}
    for key in sorted(key for key in line if key.startswith(_PREFIX) and not ANGLE.fullmatch(key)):
        definition = tuple(definitions.get(name := key.removeprefix(_PREFIX), ()))
        moot = INCIDENTAL | set(map(_key, definition))
        condition = Condition(name, definition, tuple(x for x in changes if _key(x) not in moot))
        found[condition] = Score(float(line[key]), CUT in line)
    return found


def evaluated(run: Path, frames: int) -> dict[Condition, Score]:
    """What `evaluate` found at a checkpoint. Of two tests of a condition, the newer counts."""
    found: dict[Condition, Score] = {}
    paths = run.glob(f"evaluations/{frames}-*/evaluation.json")
    for path in sorted(paths, key=lambda path: path.stat().st_mtime):
        try:
            record = json.loads(files.read(path))
            names = record.get("conditions", ())
            if "changes" in record:
                definitions, changes = record["definitions"], record["changes"]
            else:  # An earlier release noted only what was typed, whatever that included.
                changes = record.get("bindings", ())
                typed = [x for x in changes if _key(x) == "train.conditions"]
                definitions = dict.fromkeys(names, typed)
            tested = scores(record, definitions, changes)
            found |= {condition: x for condition, x in tested.items() if condition.name in names}
        except (ValueError, TypeError, KeyError, AttributeError):
            log.warning("Warning: %s is damaged, and is left out.", path)
    return found


def labels(conditions: Iterable[Condition]) -> dict[Condition, str]:
    """Each one's name, with its changes and with what sets it apart from others of that name."""
    by_name = collections.defaultdict(list)
    for condition in dict.fromkeys(conditions):
        by_name[condition.name].append(condition)
    found = {}
    for name, group in by_name.items():
        shared = set.intersection(*(set(x.definition) for x in group))
        own = [
            ", ".join([*(line for line in x.definition if line not in shared), *x.changes])
            for x in group
        ]
        for number, (condition, suffix) in enumerate(zip(group, own, strict=True), 1):
            if len(suffix) > _LONGEST_SUFFIX or suffix in own[: number - 1]:
                suffix = f"variant {number}"
            found[condition] = f"{name} ({suffix})" if suffix else name
    return found


def _key(binding: str) -> str:
    return binding.partition("=")[0].strip()
