"""Opens a run folder to read from it. Its own code runs only within `trust.granting(True)`."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from latentmdp import config
from latentmdp.config import gin_files
from latentmdp.envs.control.distractors.catalog import Catalog
from latentmdp.errors import UserError
from latentmdp.runs import environments, users_code
from latentmdp.runs.experiment import Experiment
from latentmdp.spec import Spec
from latentmdp.storage.checkpoints import Checkpoints
from latentmdp.storage.folder import RunFolder

# What may differ from the stored run, besides the environment's bindings.
_EVALUATION = (
    *("train.seed", "train.eval_episodes", "train.eval_max_steps", "train.num_workers"),
    *("train.worker_timeout", "C51.epsilon_eval", "WorldModelAgent.plans_in_evaluation", "MPPI"),
    "train.eval_envs",
)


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
    with users_code.importing_for([path]):
        given = config.read([path / "config.gin"], changes)
        conditions = environments.conditions(environments.spelled_out(given))
    allowed = {*_EVALUATION, "train.wrappers", "train.conditions", *environments.selectors(given)}
    for condition in conditions.values():
        allowed |= environments.selectors(condition)
    if given["train.data"] and given["train.data"].name == "Dataset":
        allowed.add("train.env")  # A run that was trained without one can be given one.
    own = gin_files.find(path / "config.gin")
    for binding in given.history[len(given.names.bindings) :]:
        if binding.file != own and not {binding.key, binding.selector} & allowed:
            raise UserError(
                f"{binding.key} cannot change after training. The bindings of this run's "
                f"environment can, and train.wrappers, train.conditions, {', '.join(_EVALUATION)}."
            )
    return given


def load(path: Path, frames: int | None = None, changes: Sequence[str] = ()) -> Stored:
    """The run at the checkpoint of `frames`, or at its newest."""
    given, folder = read(path), RunFolder(path)
    checkpoint = Checkpoints(path / "checkpoints").load_weights(frames)
    as_stored = False, folder.has_first_format(), checkpoint.interface
    changed = read(path, changes) if changes else None
    with users_code.importing_for([path]), Catalog(folder.clips()).in_use():
        users_code.Code(given).check_opened(folder)
        experiment = Experiment(given, *as_stored)
        if changed:
            trained = experiment.agent.spec
            experiment.close()
            experiment = Experiment(changed, *as_stored)
            _check_shapes(trained, experiment.agent.spec)
    experiment.build()
    experiment.restore(checkpoint)
    return Stored(experiment, checkpoint.frames)


def _check_shapes(trained: Spec, given: Spec) -> None:
    for name in ("frame_shape", "context_size", "actions"):
        if (old := getattr(trained, name)) != (new := getattr(given, name)):
            raise UserError(f"The agent was trained with {name} {old}; this would give {new}.")
