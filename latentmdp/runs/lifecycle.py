"""Takes an experiment through its folder: starts, resumes or extends it, and finishes it."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from latentmdp import caches
from latentmdp.config import Config, differences, gin_files
from latentmdp.envs.control import renderer
from latentmdp.envs.control.distractors import catalog
from latentmdp.errors import DamagedError, RunError, StoppedError, UserError
from latentmdp.runs import environments, gpus, machine, reuse
from latentmdp.runs.experiment import Experiment
from latentmdp.runs.loop import Loop
from latentmdp.runs.settings import ADJUSTABLE
from latentmdp.runs.users_code import Code
from latentmdp.stops import catching_signals
from latentmdp.storage import files, kept_code
from latentmdp.storage.checkpoints import Checkpoints
from latentmdp.storage.folder import Line, RunFolder

log = logging.getLogger(__name__)
Callback = Callable[[Line], object]


class _Callbacks:
    """Gives each line to the user's functions, and notes what stops the run.

    Attributes:
        stopping: Whether one has returned True, or raised.
        errors: What they raised. It is held back until the run has saved.
    """

    def __init__(self, functions: Sequence[Callback]) -> None:
        self._functions, self.stopping = functions, False
        self.errors: list[BaseException] = []

    def __call__(self, line: Line) -> None:
        for function in self._functions:
            try:
                result = function(dict(line))
            except BaseException as error:
                self.errors.append(error)
                result = True
            self.stopping |= isinstance(result, bool | np.bool_) and bool(result)


def complete(
    experiment: Experiment,
    folder: RunFolder,
    operative: str,
    profile: bool = False,
    callbacks: Sequence[Callback] = (),
    accept_edits: bool = False,
) -> dict[str, Any]:
    """Trains until the run in `folder` is finished, and returns its summary.

    On the main thread, a stop signal makes it save and raise a `StoppedError`. On any other, it
    leaves signals to the program that called it.

    Each of the `callbacks` is given each new line of metrics. If one returns True, the run is
    saved unfinished, and its results so far are returned. If one raises, the run is saved first.

    With `accept_edits`, the user's code as it is now becomes the run's.
    """
    settings, code = experiment.settings, Code(experiment.config)
    checked = None if accept_edits else code
    check_folder(folder, operative, experiment.config, checked)
    if (summary := folder.summary()) and summary["frames"] >= settings.length:
        if accept_edits:
            take_edits(folder, code)
        _warn_if_changed(folder)
        log.info(
            "The run in %s is finished, at %s %s. A larger train.num_%s extends it.",
            *(folder.path, f"{summary['frames']:,}", settings.unit, settings.unit),
        )
        return summary
    if checked:
        checked.check_imported()
    folder.check_free()
    catalog.current().listings.update(folder.clips())
    machine.check_memory(*experiment.memory_bytes(), experiment.source.memory_use)
    with experiment.trying_out():
        experiment.build()
    if settings.init_from and not Checkpoints(folder.path / "checkpoints").newest_frames():
        reuse.start_from(experiment, Path(settings.init_from.strip()).expanduser())
    experiment.source.load()
    with folder.locked(), catching_signals() as signals, _explaining_failures(folder.path):
        # Another run may have begun there since.
        check_folder(folder, operative, experiment.config, checked)
        return _run(experiment, folder, operative, code, signals, profile, _Callbacks(callbacks))


def take_edits(folder: RunFolder, code: Code) -> None:
    """Makes `code` that of a run which kept an earlier form of it."""
    if edited := kept_code.edited(folder.code_digests(), code.digests):
        with files.explaining(folder.path):
            kept_code.write(folder.code_path, code.texts)
        log.info("%s now has the edited %s.", folder.path, ", ".join(edited))


def check_folder(folder: RunFolder, operative: str, config: Config, code: Code | None) -> None:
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
    return code.check(folder) if code else None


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
    code: Code,
    signals: list[int],
    profile: bool,
    callbacks: _Callbacks,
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
    log.info("%s", experiment.interface.layout.describe(experiment.agent.spec))
    if resumed:
        log.info("Resuming from %s", resumed.path.name)
    elif folder.raw_lines():
        log.info("The run ended before its first checkpoint, so it starts again.")
    clips = catalog.current()
    for sentence in clips.describe():
        log.info("%s", sentence)
    if resumed and clips.listings and not folder.clips():
        log.warning("Warning: the run has no record of its earlier clips, which may have differed.")
    if resumed and experiment.settings.length > (before := _length(folder.settings() or "")):
        _announce_extension(experiment, operative, before)

    def stopping() -> bool:
        return bool(signals) or callbacks.stopping

    loop = Loop(experiment, folder, checkpoints, resumed, stopping, callbacks)
    del resumed
    if folder.summary():
        _warn_if_changed(folder)
    folder.begin(code.imports + operative, code.folders)  # Nothing was changed before this.
    kept_code.write(folder.code_path, code.texts)
    folder.keep_clips(clips.listings)
    if loop.run(profile):
        summary = folder.finish(_results(experiment, loop))
        log.info("Finished. The results are in %s", folder.path)
        return summary
    stopped = f"Stopped and saved at {loop.frames:,} {experiment.settings.unit}."
    for error in callbacks.errors:
        error.add_note(f"A callback raised this. {stopped} The same call resumes it.")
        raise error
    if signals:
        raise StoppedError(signals[0], f"{stopped} The same command resumes it.")
    log.info("%s The same call resumes it.", stopped)
    return _results(experiment, loop)


def _announce_extension(experiment: Experiment, operative: str, before: int) -> None:
    """An extended run equals an unbroken one, so its schedules are not stretched."""
    others = {"train", *environments.selectors(experiment.config)}
    schedules = [
        f"{key} = {value}"
        for key, value in gin_files.values(operative).items()
        if value and value is not True and key.endswith(("_frames", ".epsilon_decay"))
        if key.rpartition(".")[0].rpartition("/")[2] not in others
    ]
    log.warning(
        "The run is extended from %s to %s %s. Any schedule keeps its own length%s.",
        *(f"{before:,}", f"{experiment.settings.length:,}", experiment.settings.unit),
        f": {', '.join(schedules)}" * bool(schedules),
    )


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
    except (tf.errors.OutOfRangeError, tf.errors.DataLossError) as error:
        cause = f"{error.message}. If a compiled program is damaged, delete {caches.folder('xla')}"
    else:
        return
    raise RunError(
        f"The run in {folder} cannot go on: {cause}. Its last checkpoint is whole; "
        "mend the cause and run the same command again."
    )
