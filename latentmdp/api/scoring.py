"""Evaluates or exports a stored run."""

import hashlib
import itertools
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from latentmdp import config
from latentmdp.api import export as exporting
from latentmdp.api import inference, model_check
from latentmdp.config import gin_files
from latentmdp.errors import UserError
from latentmdp.evaluation.pictures import video
from latentmdp.runs import opening
from latentmdp.runs.experiment import Experiment
from latentmdp.storage import files
from latentmdp.storage.folder import RunFolder

FORMAT = 1
_OUTPUTS = ("evaluation.json", "evaluation.mp4", "model.png", "imagination.mp4")

log = logging.getLogger(__name__)


def evaluate(
    folder: Path, checkpoint: int | None, changes: Sequence[str], output: Path | None
) -> dict[str, Any]:
    """Writes `evaluation.json` and the pictures to `output`, or to a folder inside the run's.

    What an earlier evaluation wrote there is first moved into `earlier-N/`.
    """
    experiment, frames = opening.load(folder, checkpoint, changes)
    episodes = max(experiment.settings.eval_episodes, 1)
    with experiment:
        experiment.check_environments()
        tested = _what_is_tested(folder, experiment)
        digest = hashlib.sha256(json.dumps(tested).encode()).hexdigest()[:8]
        output = output or folder / "evaluations" / (
            f"{frames}-{digest}" if changes else str(frames)
        )
        if experiment.evaluator.has_scores:
            with files.explaining(output):
                output.mkdir(parents=True, exist_ok=True)
        evaluation = experiment.evaluator.run(experiment.compiled, frames, episodes, lambda: False)
        if not evaluation:
            cause = "no environment that fits" if experiment.agent.acts else "no policy"
            raise UserError(f"The run in {folder} has nothing to score: it has {cause}.")
        with files.explaining(output):
            _set_aside(output)
            if evaluation.episodes:
                evaluation.scalars.update(
                    model_check.write(experiment, evaluation.episodes, output)
                )
    results = {"format": FORMAT, "frames": frames, "bindings": list(changes)} | tested
    results |= {"episodes": episodes} | evaluation.scalars
    with files.explaining(output):
        files.write_text(output / "evaluation.json", json.dumps(results, indent=2) + "\n")
        if evaluation.video:
            with files.replacing(output / "evaluation.mp4") as path:
                video.write(path, evaluation.video, experiment.fps, evaluation.captions)
    for name, value in evaluation.scalars.items():
        print(f"{name:30} {value:.4g}")
    log.info("The results at %s frames are in %s", f"{frames:,}", output)
    return results


def export(folder: Path, checkpoint: int | None, output: Path) -> None:
    exporting.check_destination(output)
    experiment, frames = opening.load(folder, checkpoint)
    with experiment:
        functions = inference.functions(experiment.agent, experiment.played.actions)
    exporting.write(functions, output)
    log.info("Exported %s at %s frames to %s", ", ".join(functions), f"{frames:,}", output)


def _what_is_tested(folder: Path, experiment: Experiment) -> dict[str, Any]:
    """The conditions, and the other settings that are not the run's own, as plain bindings."""
    stored, operative = RunFolder(folder).settings() or "", experiment.maker.operative()
    differences = config.differences(stored, operative, experiment.config, {"train.conditions"})
    keys, values = (line.partition(":")[0] for line in differences), gin_files.values(operative)
    definitions = experiment.settings.conditions or {}
    changes = [f"{key} = {gin_files.plain(values[key])!r}" for key in keys]
    return {"changes": changes, "conditions": list(definitions), "definitions": definitions}


def _set_aside(output: Path) -> None:
    if found := [name for name in _OUTPUTS if (output / name).exists()]:
        places = (output / f"earlier-{number}" for number in itertools.count(1))
        (place := next(place for place in places if not place.exists())).mkdir()
        for name in found:
            (output / name).rename(place / name)
        log.info("The earlier results are now in %s", place)
