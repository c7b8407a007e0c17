"""Latent-space models from pixels: DeepMDP and Robust Conditional Bisimulation."""

from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from latentmdp import envs  # noqa: F401  # It adds our environments to Gymnasium's registry.
from latentmdp.version import VERSION

if TYPE_CHECKING:
    from latentmdp.api.run import Run

__version__ = VERSION


def load(root_dir: str | Path, checkpoint: int | None = None) -> "Run":
    """A run's agent at the checkpoint of that many frames, or at its newest."""
    return _api().Run(Path(root_dir).expanduser(), checkpoint)


def fit(
    gin_files: str | Path | Iterable[str | Path],
    bindings: str | Iterable[str] = (),
    root_dir: str | Path | None = None,
    callbacks: Iterable[Callable[[dict[str, float]], bool | None]] = (),
) -> "Run":
    """Starts, resumes or extends a run as `python -m latentmdp.train` does, and then loads it.

    Args:
        gin_files: The configs. Later ones override earlier ones.
        bindings: Lines such as 'train.seed = 1', which override the files.
        root_dir: The run's folder. The default is runs/CONFIG-seedSEED-DIGEST.
        callbacks: Each is called with each new line of metrics. If one returns True, the run is
            saved and returned unfinished, and the same call later resumes it.
    """
    return _api().fit(gin_files, bindings, root_dir, callbacks)


def _api() -> ModuleType:
    """It is imported late, since workers import this package and have no use for TensorFlow."""
    from latentmdp import cli
    from latentmdp.config import gin_state

    with gin_state.registering():
        cli.load_tensorflow()
        from latentmdp.api import run
    return run
