"""From gin files to a finished run folder."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gin

from latentmdp.runs import config, lifecycle
from latentmdp.runs.experiment import Experiment
from latentmdp.runs.folder import RunFolder


def train(
    gin_files: Sequence[str | Path],
    gin_params: Sequence[str] = (),
    root_dir: str | Path | None = None,
    profile: bool = False,
) -> dict[str, Any]:
    """Starts, resumes or extends a run, and returns its summary."""
    bindings = config.bind(gin_files, gin_params)
    with contextlib.closing(Experiment()) as experiment:
        settings = experiment.settings
        config.check_used(bindings)
        operative = gin.operative_config_str()
        name = f"{Path(gin_files[0]).stem}-seed{settings.seed}-{config.digest(operative)}"
        folder = RunFolder(Path(root_dir).expanduser() if root_dir else Path("runs", name))
        return lifecycle.complete(experiment, folder, operative, profile)
