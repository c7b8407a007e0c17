"""From gin files to a finished run folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from latentmdp import config
from latentmdp.config.gin_files import read as read_statements
from latentmdp.envs.control.distractors.catalog import Catalog
from latentmdp.runs import lifecycle, users_code
from latentmdp.runs.experiment import Experiment
from latentmdp.runs.settings import LENGTHS
from latentmdp.storage.folder import RunFolder


def train(
    gin_files: Sequence[str | Path],
    gin_params: Sequence[str] = (),
    root_dir: str | Path | None = None,
    profile: bool = False,
    accept_edits: bool = False,
) -> dict[str, Any]:
    """Starts, resumes or extends a run, and returns its summary."""
    return complete(gin_files, gin_params, root_dir, profile, accept_edits=accept_edits)[1]


def complete(
    gin_files: Sequence[str | Path],
    gin_params: Sequence[str],
    root_dir: str | Path | None,
    profile: bool = False,
    callbacks: Sequence[lifecycle.Callback] = (),
    accept_edits: bool = False,
) -> tuple[Path, dict[str, Any]]:
    """As `train`, and it returns the run's folder too."""
    path = Path(root_dir).expanduser() if root_dir else None
    first_format = bool(path and RunFolder(path).has_first_format())
    stored = users_code.runs_among(read_statements(gin_files, gin_params))
    options = profile, callbacks, accept_edits
    with (
        users_code.importing_for(stored),
        Catalog().in_use(),
        Experiment.read(gin_files, gin_params, first_format) as experiment,
    ):
        config.refuse_unused(experiment.maker.mistakes())
        operative = experiment.maker.operative()
        if not path:
            digest = config.digest(operative, experiment.config, ignored=LENGTHS)
            stem = Path(gin_files[0]).stem if gin_files else "run"
            path = Path("runs", f"{stem}-seed{experiment.settings.seed}-{digest}")
        if first_format == (folder := RunFolder(path)).has_first_format():
            return path, lifecycle.complete(experiment, folder, operative, *options)
    return complete(gin_files, gin_params, path, *options)
