"""From gin files to a finished run folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from latentmdp import config
from latentmdp.experiments.experiment import Experiment
from latentmdp.experiments.settings import LENGTHS
from latentmdp.storage.folder import RunFolder
from latentmdp.training import lifecycle


def train(
    gin_files: Sequence[str | Path],
    gin_params: Sequence[str] = (),
    root_dir: str | Path | None = None,
    profile: bool = False,
) -> dict[str, Any]:
    """Starts, resumes or extends a run, and returns its summary."""
    return complete(gin_files, gin_params, root_dir, profile)[1]


def complete(
    gin_files: Sequence[str | Path],
    gin_params: Sequence[str],
    root_dir: str | Path | None,
    profile: bool = False,
    callbacks: Sequence[lifecycle.Callback] = (),
) -> tuple[Path, dict[str, Any]]:
    """As `train`, and it returns the run's folder too."""
    with Experiment.read(gin_files, gin_params) as experiment:
        config.refuse_unused(experiment.maker.mistakes())
        operative = experiment.maker.operative()
        digest = config.digest(operative, experiment.config, ignored=LENGTHS)
        stem = Path(gin_files[0]).stem if gin_files else "run"
        name = f"{stem}-seed{experiment.settings.seed}-{digest}"
        path = Path(root_dir).expanduser() if root_dir else Path("runs", name)
        return path, lifecycle.complete(experiment, RunFolder(path), operative, profile, callbacks)
