"""Opens a run folder to read from it."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from latentmdp import config
from latentmdp.errors import UserError
from latentmdp.experiments.experiment import Experiment
from latentmdp.storage.checkpoints import Checkpoints
from latentmdp.storage.folder import RunFolder

# What may differ from the stored run, besides the environment's bindings.
_EVALUATION = ("train.seed", "train.eval_episodes", "train.num_workers", "C51.epsilon_eval")


class Stored(NamedTuple):
    """An experiment with the weights that it had at `frames`."""

    experiment: Experiment
    frames: int


def read(path: Path, changes: Sequence[str] = ()) -> config.Config:
    """A stored run's settings, with `changes` to how it is evaluated."""
    if not path.is_dir():
        raise UserError(f"{path} is not a folder.")
    if RunFolder(path).settings() is None:
        raise UserError(f"{path} holds no run: it has no config.gin that a run wrote.")
    given = config.read([path / "config.gin"], changes)
    of_env = given.reached(given["train.env"].name)
    for binding in given.history[len(given.names.bindings) :]:
        if not binding.file and binding.key not in _EVALUATION and binding.selector not in of_env:
            raise UserError(
                f"{binding.key} cannot change after training. The bindings of this run's "
                f"environment can, and {', '.join(_EVALUATION)}."
            )
    return given


def load(path: Path, frames: int | None = None, changes: Sequence[str] = ()) -> Stored:
    """The run at the checkpoint of `frames`, or at its newest."""
    given = read(path)
    checkpoint = Checkpoints(path / "checkpoints").load_weights(frames)
    experiment = Experiment(given, set_threads=False)
    if changes:
        trained = experiment.agent.spec
        experiment.close()
        experiment = Experiment(read(path, changes), set_threads=False)
        for name in ("frame_shape", "context_size", "actions"):
            if (old := getattr(trained, name)) != (new := getattr(experiment.agent.spec, name)):
                raise UserError(f"The agent was trained with {name} {old}; this would give {new}.")
    experiment.build()
    experiment.restore(checkpoint)
    return Stored(experiment, checkpoint.frames)
