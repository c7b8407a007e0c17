"""From gin files to a finished run folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from latentmdp import config
from latentmdp.runs import lifecycle
from latentmdp.runs.experiment import Experiment
from latentmdp.runs.settings import LENGTHS
from latentmdp.storage.folder import RunFolder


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
    path = Path(root_dir).expanduser() if root_dir else None
    first_format = bool(path and RunFolder(path).has_first_format())
    with Experiment.read(gin_files, gin_params, first_format) as experiment:
        config.refuse_unused(experiment.maker.mistakes())
        operative = experiment.maker.operative()
        if not path:
            digest = config.digest(operative, experiment.config, ignored=LENGTHS)
            stem = Path(gin_files[0]).stem if gin_files else "run"
            path = Path("runs", f"{stem}-seed{experiment.settings.seed}-{digest}")
        if first_format == (folder := RunFolder(path)).has_first_format():
            return path, lifecycle.complete(experiment, folder, operative, profile, callbacks)
    return complete(gin_files, gin_params, path, profile, callbacks)
