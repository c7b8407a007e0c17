"""Evaluates or exports a stored run."""

import hashlib
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from latentmdp.api import export as exporting
from latentmdp.api import inference, model_check
from latentmdp.errors import UserError
from latentmdp.evaluation.pictures import video
from latentmdp.runs import opening
from latentmdp.storage import files

FORMAT = 1

log = logging.getLogger(__name__)


def evaluate(
    folder: Path, checkpoint: int | None, changes: Sequence[str], output: Path | None
) -> dict[str, Any]:
    """Writes `evaluation.json` and the pictures to `output`, or to a folder inside the run's."""
    experiment, frames = opening.load(folder, checkpoint, changes)
    digest = hashlib.sha256(repr(list(changes)).encode()).hexdigest()[:8]
    output = output or folder / "evaluations" / (f"{frames}-{digest}" if changes else str(frames))
    episodes = max(experiment.settings.eval_episodes, 1)
    with experiment:
        experiment.check_environments()
        if experiment.evaluator.has_scores:
            with files.explaining(output):
                output.mkdir(parents=True, exist_ok=True)
        evaluation = experiment.evaluator.run(experiment.compiled, frames, episodes, lambda: False)
        if evaluation and evaluation.episodes:
            with files.explaining(output):
                evaluation.scalars.update(
                    model_check.write(experiment, evaluation.episodes, output)
                )
    if not evaluation:
        cause = "it has no environment that fits" if experiment.agent.acts else "it has no policy"
        raise UserError(f"The run in {folder} has nothing to score: {cause}.")
    results = {"format": FORMAT, "frames": frames, "bindings": list(changes)}
    results |= {"conditions": list(experiment.settings.conditions or ())}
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
