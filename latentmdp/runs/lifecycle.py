"""Takes an experiment through its folder: starts, resumes or extends it, and finishes it."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from latentmdp.config import Config, differences, gin_files
from latentmdp.envs.control import renderer
from latentmdp.errors import DamagedError, RunError, StoppedError, UserError
from latentmdp.runs import gpus, machine, reuse
from latentmdp.runs.experiment import Experiment
from latentmdp.runs.loop import Loop
from latentmdp.runs.settings import ADJUSTABLE
from latentmdp.stops import catching_signals
from latentmdp.storage import files
from latentmdp.storage.checkpoints import Checkpoints
from latentmdp.storage.folder import Line, RunFolder

log = logging.getLogger(__name__)
Callback = Callable[[Line], bool | None]


def complete(
    experiment: Experiment,
    folder: RunFolder,
    operative: str,
    profile: bool = False,
    callbacks: Sequence[Callback] = (),
) -> dict[str, Any]:
    """Trains until the run in `folder` is finished, and returns its summary.

    On the main thread, a stop signal makes it save and raise a `StoppedError`. On any other, it
    leaves signals to the program that called it.

    Each of the `callbacks` is given each new line of metrics. If one returns True, the run is
    saved unfinished, and its results so far are returned.
    """
    settings = experiment.settings
    check_folder(folder, operative, experiment.config)
    if (summary := folder.summary()) and summary["frames"] >= settings.length:
        _warn_if_changed(folder)
        log.info(
            "The run in %s is finished, at %s %s. A larger train.num_%s extends it.",
            *(folder.path, f"{summary['frames']:,}", settings.unit, settings.unit),
        )
        return summary
    folder.check_free()
    machine.check_memory(*experiment.memory_bytes(), experiment.source.memory_use)
    with experiment.trying_out():
        experiment.build()
    if settings.init_from and not Checkpoints(folder.path / "checkpoints").newest_frames():
        reuse.start_from(experiment, Path(settings.init_from.strip()).expanduser())
    experiment.source.load()
    with folder.locked(), catching_signals() as signals, _explaining_failures(folder.path):
        # Another run may have begun there since.
        check_folder(folder, operative, experiment.config)
        return _run(experiment, folder, operative, signals, profile, callbacks)


def check_folder(folder: RunFolder, operative: str, config: Config) -> None:
    """Refuses a folder that holds a different run, a longer one, or someone else's files."""
    if (stored := folder.settings()) is None:
        return folder.check_empty()
    asked = _length(operative)
    trained = Checkpoints(folder.path / "checkpoints").newest_frames()
    try:
        changed = differences(stored, operative, config, ADJUSTABLE)
        # A run's last tick may pass its length, so being past it is no fault unless it was lowered.
        lowered = asked < trained and asked < _length(stored)
    except (ValueError, TypeError, KeyError):
        raise folder.damaged_config() from None
    if changed:
        raise UserError(
            f"{folder.config_path} is of a run with other settings (stored -> given):\n  "
            + "\n  ".join(changed)
            + "\nChoose another --root_dir, or resume with --gin_file on its config.gin."
        )
    if lowered and not folder.summary():
        unit = "updates" if config["train.num_updates"] else "frames"
        raise UserError(
            f"The run in {folder.path} has already trained for {trained:,} {unit}, so "
            f"train.num_{unit} cannot be lowered to {asked:,}. Give at least "
            f"{trained}, or choose another --root_dir."
        )
    return None


def _length(settings: str) -> int:
    given = gin_files.values(settings)
    return given.get("train.num_updates") or given["train.num_frames"]


def _warn_if_changed(folder: RunFolder) -> None:
    """Says so if a finished run's metrics are not those that it finished with."""
    try:
        folder.verified_lines()
    except DamagedError as error:
        log.warning("Warning: %s", error)


def _run(
    experiment: Experiment,
    folder: RunFolder,
    operative: str,
    signals: list[int],
    profile: bool,
    callbacks: Sequence[Callback],
) -> dict[str, Any]:
    checkpoints = Checkpoints(folder.path / "checkpoints")
    resumed = checkpoints.load()
    if not resumed and folder.was_saved():
        raise UserError(
            f"The run in {folder.path} cannot go on: its checkpoints are gone from "
            f"{folder.path / 'checkpoints'}. Nothing was changed. Restore them, or start again "
            "in a new folder."
        )
    log.info("Training on %s, in %s", experiment.device, folder.path)
    gpus.warn_if_unused()
    if experiment.env:
        renderer.announce(experiment.env)
    log.info("%s", experiment.interface.layout.describe(experiment.agent.spec.frame_stack))
    if resumed:
        log.info("Resuming from %s", resumed.path.name)
    elif folder.raw_lines():
        log.info("The run ended before its first checkpoint, so it starts again.")
    asked_to_stop: list[Callback] = []

    def on_line(line: Line) -> None:
        asked_to_stop.extend(callback for callback in callbacks if callback(dict(line)))

    loop = Loop(
        experiment, folder, checkpoints, resumed, lambda: bool(signals or asked_to_stop), on_line
    )
    del resumed
    if folder.summary():
        _warn_if_changed(folder)
    folder.begin(operative, experiment.import_folders)  # Nothing was changed before this.
    if loop.run(profile):
        summary = folder.finish(_results(experiment, loop))
        log.info("Finished. The results are in %s", folder.path)
        return summary
    stopped = f"Stopped and saved at {loop.frames:,} {experiment.settings.unit}."
    if signals:
        raise StoppedError(signals[0], f"{stopped} The same command resumes it.")
    log.info("%s The same call resumes it.", stopped)
    return _results(experiment, loop)


def _results(experiment: Experiment, loop: Loop) -> dict[str, Any]:
    results = {"environment": experiment.title, "seed": experiment.settings.seed}
    results |= {"device": experiment.device, "frames": loop.frames, "updates": loop.updates}
    for family in ("eval/", "train/", "latent/", "probe/", "value/"):
        scores = loop.metrics.latest(family)
        results |= {name.removeprefix("probe/"): value for name, value in scores.items()}
    results["perf/seconds"] = sum(line.get("perf/seconds", 0) for line in loop.metrics.lines)
    if loop.metrics.lost_until:
        results["metrics_lost_until"] = loop.metrics.lost_until
    return results


@contextlib.contextmanager
def _explaining_failures(folder: Path) -> Iterator[None]:
    """Only our own failures are shortened. An environment's errors keep their tracebacks."""
    try:
        yield
    except files.WriteError as error:
        cause = f"cannot write {error.filename}: {error.strerror}"
    except (tf.errors.ResourceExhaustedError, tf.errors.PermissionDeniedError) as error:
        cause = str(error).strip()[-300:]
    else:
        return
    raise RunError(
        f"The run in {folder} cannot go on: {cause}. Its last checkpoint is whole; "
        "mend the cause and run the same command again."
    )
