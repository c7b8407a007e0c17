"""Latent-space models from pixels: DeepMDP and Robust Conditional Bisimulation."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from latentmdp.api import Run

__version__ = "0.2.0"


def load(root_dir: str | Path, checkpoint: int | None = None) -> "Run":
    """A run's agent at the checkpoint of that many frames, or at its newest.

    It replaces gin's settings with the run's. Runs that were loaded earlier go on working.
    """
    from latentmdp.api import Run  # Workers import this package, and have no use for TensorFlow.

    return Run(Path(root_dir).expanduser(), checkpoint)
