"""Opens a run folder to read from it."""

from pathlib import Path

from latentmdp.errors import UserError
from latentmdp.runs import config
from latentmdp.runs.checkpoints import Checkpoints
from latentmdp.runs.experiment import Experiment


def bind(folder: Path) -> None:
    """Replaces gin's settings with a stored run's. The thread count is left as it is."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder.")
    if not (folder / "config.gin").is_file():
        raise UserError(f"{folder} holds no run: it has no config.gin.")
    config.bind([folder / "config.gin"], ["train.threads = 0"])


def load(folder: Path) -> Experiment:
    """The experiment of the run that was last bound, with its newest whole weights."""
    checkpoint = Checkpoints(folder / "checkpoints").load()
    if checkpoint is None:
        raise UserError(f"The run in {folder} has no checkpoint yet.")
    experiment = Experiment()
    experiment.build()
    experiment.restore(checkpoint)
    return experiment
