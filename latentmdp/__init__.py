"""Latent-space models from pixels: DeepMDP and Robust Conditional Bisimulation."""

from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from latentmdp import envs  # noqa: F401  # It adds our environments to Gymnasium's registry.
from latentmdp.version import VERSION

if TYPE_CHECKING:
    from latentmdp.api.run import Run
    from latentmdp.api.state import State

__all__ = ["State", "fit", "load"]
__version__ = VERSION


def load(root_dir: str | Path, checkpoint: int | None = None, trust_code: bool = False) -> "Run":
    """A run's agent at the checkpoint of that many frames, or at its newest.

    No code in the run's folder is run unless `trust_code` is True.
    """
    return _api().Run(Path(root_dir).expanduser(), checkpoint, trust_code)


def fit(
    gin_files: str | Path | Iterable[str | Path],
    bindings: str | Iterable[str] = (),
    root_dir: str | Path | None = None,
    callbacks: Iterable[Callable[[dict[str, float]], object]] = (),
    trust_code: bool = False,
    accept_edits: bool = False,
) -> "Run":
    """Starts, resumes or extends a run as `python -m latentmdp.train` does, and then loads it.

    Args:
        gin_files: The configs. Later ones override earlier ones.
        bindings: Lines such as 'train.seed = 1', which override the files.
        root_dir: The run's folder. The default is runs/CONFIG-seedSEED-DIGEST.
        callbacks: Each is called with each new line of metrics. If one returns True, the run is
            saved and returned unfinished, and the same call later resumes it. If one raises, the
            run is saved first.
        trust_code: Lets a run that is resumed or started from run the code in its folder.
        accept_edits: Says that the edits to your modules since the run began change no result.
    """
    return _api().fit(gin_files, bindings, root_dir, callbacks, trust_code, accept_edits)


def __getattr__(name: str) -> object:
    if name != "State":
        raise AttributeError(f"module 'latentmdp' has no attribute {name!r}")
    from latentmdp.api.state import State

    return State


def _api() -> ModuleType:
    """It is imported late, since workers import this package and have no use for TensorFlow."""
    from latentmdp import cli
    from latentmdp.config import gin_state

    with gin_state.registering():
        cli.load_tensorflow()
        from latentmdp.api import run
    return run
