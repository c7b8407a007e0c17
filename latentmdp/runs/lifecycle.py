"""Takes an experiment through its folder: starts, resumes or extends it, and finishes it."""

import contextlib
import logging
import signal
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf

from latentmdp.envs.pool import STOP_SIGNALS
from latentmdp.errors import RunError, StoppedError, UserError
from latentmdp.runs import machine
from latentmdp.runs.checkpoints import Checkpoints
from latentmdp.runs.config import differences
from latentmdp.runs.experiment import Experiment
from latentmdp.runs.folder import RunFolder
from latentmdp.runs.loop import Loop

log = logging.getLogger(__name__)


def complete(
    experiment: Experiment, folder: RunFolder, operative: str, profile: bool = False
) -> dict[str, Any]:
    """Trains until the run in `folder` is finished, and returns its summary."""
    settings = experiment.settings
    check_folder(folder, operative)
    if (summary := folder.summary()) and summary["frames"] >= settings.num_frames:
        log.info(
            "The run in %s is finished, at %s frames. A larger train.num_frames extends it.",
            folder.path,
            f"{summary['frames']:,}",
        )
        return summary
    folder.check_free()
    machine.check_memory(*experiment.memory_bytes())
    experiment.build()
    with folder.locked(), catching_signals() as signals, _explaining_failures(folder.path):
        check_folder(folder, operative)  # Another run may have begun there since.
        return _run(experiment, folder, operative, signals, profile)


def check_folder(folder: RunFolder, operative: str) -> None:
    """Refuses a folder that holds a different run, or someone else's files."""
    if (stored := folder.settings()) is None:
        folder.check_empty()
    elif changed := differences(stored, operative):
        raise UserError(
            f"{folder.path} holds a run with other settings (stored -> given):\n  "
            + "\n  ".join(changed)
            + "\nChoose another --root_dir, or resume with --gin_file on its config.gin."
        )


def _run(
    experiment: Experiment, folder: RunFolder, operative: str, signals: list[int], profile: bool
) -> dict[str, Any]:
    checkpoints = Checkpoints(folder.path / "checkpoints")
    resumed = checkpoints.load()
    if not resumed and folder.summary():
        raise UserError(f"The run in {folder.path} cannot be extended: its checkpoints are gone.")
    folder.begin(operative, experiment.import_folders)
    log.info("Training on %s, in %s", experiment.device, folder.path)
    if resumed:
        log.info("Resuming from %s", resumed.path.name)
    loop = Loop(experiment, folder.path, checkpoints, resumed, stopping=lambda: bool(signals))
    del resumed
    with contextlib.closing(loop.metrics):
        if not loop.run(profile):
            raise StoppedError(
                signals[0],
                f"Stopped and saved at {loop.frames:,} frames. The same command resumes it.",
            )
    results = {"environment": experiment.title, "seed": experiment.settings.seed}
    results |= {"device": experiment.device, "frames": loop.frames, "updates": loop.updates}
    for family in ("eval/", "train/", "latent/", "probe/", "value/"):
        scores = loop.metrics.latest(family)
        results |= {name.removeprefix("probe/"): value for name, value in scores.items()}
    results["perf/seconds"] = sum(line.get("perf/seconds", 0) for line in loop.metrics.lines)
    log.info("Finished. The results are in %s", folder.path)
    return folder.finish(results)


@contextlib.contextmanager
def catching_signals() -> Iterator[list[int]]:
    """Collects stop signals, for the loop to act on between ticks."""
    caught: list[int] = []

    def catch(number: int, _: object) -> None:
        caught.append(number)
        if number == signal.SIGINT:  # A second Ctrl-C ends the run at once.
            signal.signal(signal.SIGINT, signal.SIG_DFL)

    previous = {number: signal.signal(number, catch) for number in STOP_SIGNALS}
    try:
        yield caught
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def _explaining_failures(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, tf.errors.ResourceExhaustedError, tf.errors.PermissionDeniedError) as error:
        cause = getattr(error, "strerror", None) or str(error).strip()[-300:]
        raise RunError(
            f"The run in {folder} cannot go on: {cause}. Its last checkpoint is whole; "
            "mend the cause and run the same command again."
        ) from error
