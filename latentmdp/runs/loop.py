"""The one training loop."""

import contextlib
import logging
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import psutil

from latentmdp import seeds, stops
from latentmdp.agents.compiled import Acting, Reply, Updates
from latentmdp.data.source import Saved
from latentmdp.errors import RunError, StoppedError
from latentmdp.evaluation import linear_probes
from latentmdp.evaluation.evaluator import Scores
from latentmdp.evaluation.pictures import curves, video
from latentmdp.runs.experiment import Experiment
from latentmdp.runs.health import Health
from latentmdp.runs.profiler import Profiler
from latentmdp.runs.progress import Progress
from latentmdp.runs.stopwatch import Stopwatch
from latentmdp.spec import Needs
from latentmdp.storage import files
from latentmdp.storage.checkpoints import Checkpoint, Checkpoints
from latentmdp.storage.folder import Line, RunFolder
from latentmdp.storage.metrics import MetricsLog

log = logging.getLogger(__name__)


class Loop:
    """Advances an experiment tick by tick. It logs, evaluates and saves only between ticks."""

    def __init__(
        self,
        experiment: Experiment,
        folder: RunFolder,
        checkpoints: Checkpoints,
        resumed: Checkpoint | None,
        stopping: Callable[[], bool],
        on_line: Callable[[Line], None],
    ) -> None:
        """Restores the experiment from `resumed`. It writes nothing.

        `stopping` says whether to save and return. `on_line` is given each new line of metrics.
        """
        self._settings, self._agent = experiment.settings, experiment.compiled
        self._source, self._evaluator = experiment.source, experiment.evaluator
        self._needs, self._fps = experiment.agent.needs, experiment.fps
        self._title, self._interface, self._folder = experiment.title, experiment.interface, folder
        self._checkpoints, self._stopping, self._on_line = checkpoints, stopping, on_line
        state = {name: int(x) for name, x in resumed.group("loop").items()} if resumed else {}
        self.metrics = MetricsLog(folder, state, resumed.frames if resumed else 0)
        if resumed:
            experiment.restore(resumed)
        self._batches = experiment.open_source(
            Saved(resumed.group("experience"), resumed.replay()) if resumed else None
        )

        self.updates = state.get("updates", 0)
        # The frame at which each periodic job last ran.
        self._last = {
            "log": state.get("log", 0),
            "eval": state.get("eval", -1 if self._evaluator.runs_at_start else 0),
            "checkpoint": self.frames,
        }
        self._tally = self._agent.tally
        self._tally.restore(resumed.group("tally") if resumed else {})
        # Replies that may hold rows' errors, which the source has not been told yet.
        self._unread: list[Callable[[], Reply]] = []
        self._timed = Stopwatch(self.frames)
        self._lines_drawn: int | None = None
        self._evaluates = bool(self._settings.eval_episodes and self._evaluator.has_scores)
        self._health = Health(self._agent.optimizers.named_losses, self._settings.length)

    @property
    def frames(self) -> int:
        return self._source.progress

    def run(self, profile: bool = False) -> bool:
        """Trains to the end and returns True, or saves and returns False if told to stop."""
        settings, first_update = self._settings, self.updates
        profiler = Profiler(self._folder.path if profile else None, self.updates)
        self.metrics.open()
        with (
            contextlib.closing(self.metrics),
            contextlib.closing(profiler),
            contextlib.closing(Progress(self.frames, settings.length, settings.unit)) as bar,
            self._saving_first(),
        ):
            while True:
                if self._due("log", settings.log_every):
                    self._log()
                    bar.note(self.metrics.latest("train/"))
                if self._due("eval", settings.eval_every):
                    self._evaluate()
                over = self.frames >= settings.length or self._stopping()
                if over or self._due("checkpoint", settings.checkpoint_every):
                    self._save()
                if over:
                    break
                self._tick()
                profiler.advance(self.updates)
                bar.show(self.frames, learning=self.updates > first_update)
            # These closing lines come after the last checkpoint, so a longer run replaces them.
            for job, write_line in (("log", self._log), ("eval", self._evaluate)):
                if self.metrics.last_frames(job) < self.frames and not self._stopping():
                    write_line()
        self._draw_curve()
        return not self._stopping()

    def _due(self, job: str, period: int) -> bool:
        return self.frames // period > self._last[job] // period

    def _tick(self) -> None:
        """Acts with the weights as they are, and then learns from the ticks before this one.

        With its replay on the device, one call does both. Otherwise the updates have calls of their
        own, which run while the workers simulate.
        """
        self._note_errors()
        with self._timed("act"):
            acting = self._source.acting()
        reply = None
        if self._agent.stored_frames:
            reply = self._learn(acting)
        if acting:
            with self._timed("act"):
                answer = (reply or self._agent.tick(acting, None))()
            if not answer.finite:
                _finite(self._tally.means(), self.frames)
        self._source.start_tick(answer if acting else None)
        if not self._agent.stored_frames:
            self._learn(None)
        with self._timed("wait"):
            for score in self._source.finish_tick():
                self._tally.add({"train/return": score})
            for success in self._source.successes:
                self._tally.add({"train/success": success})

    def _learn(self, acting: Acting | None) -> Callable[[], Reply] | None:
        """Starts the updates that are due. The first call also acts, and its reply is returned."""
        replies: list[Callable[[], Reply]] = []
        while self.updates + self._batches.count <= self._source.updates_due:
            if not self.updates:
                self._measure_untrained()
            with self._timed("sample"):
                updates = Updates(self._batches.take(self.updates), self.updates, self.frames)
            with self._timed("update"):
                replies.append(self._agent.tick(None if replies else acting, updates))
            self._unread += replies[-1:] if updates.windows.weight.size else []
            self.updates += self._batches.count
        with self._timed("sample"):
            self._batches.draw_ahead(self.updates if replies else None)
        return replies[0] if replies else None

    def _note_errors(self) -> None:
        unread, self._unread = self._unread, []
        with self._timed("update"):
            for errors in (errors for reply in unread for errors in reply().errors):
                self._source.note_errors(errors)

    @contextlib.contextmanager
    def _saving_first(self) -> Iterator[None]:
        """Whatever goes wrong, the work since the last checkpoint is saved if it can be."""
        try:
            yield
        except Exception:
            if self.frames > self._last["checkpoint"]:
                with contextlib.suppress(Exception):  # Such as weights that have diverged.
                    self._save()
            raise

    def _measure_untrained(self) -> None:
        """Notes the encoder's figures before its first update, for later ones to be judged by."""
        rng = seeds.generator(self._settings.seed, "untrained")
        with self._timed("diagnose"):
            window = self._source.sample_to_measure(rng, self._settings.batch_size, Needs())
            spread = np.sqrt(self._agent.latents(window).var(0).mean())
            scalars = {"spread": spread} | linear_probes.measure(
                self._agent, self._source.labelled(rng)
            )
        self._tally.add({f"untrained/{name}": x for name, x in scalars.items()})

    def _log(self) -> None:
        scalars = _finite(self._tally.means(), self.frames)
        if self.updates:
            rng = seeds.generator(self._settings.seed, "diagnose", self.frames)
            needs = Needs(self._needs.steps, self._agent.spec.views)
            with self._timed("diagnose"):
                window = self._source.sample_to_measure(rng, self._settings.batch_size, needs)
                scalars |= _finite(self._agent.diagnose(window, self.frames), self.frames)
                probes = linear_probes.measure(self._agent, self._source.labelled(rng))
                scalars |= {f"probe/{name}": x for name, x in probes.items()}
            if self._agent.agent.checks_model and self._evaluates:  # That has held-out episodes.
                scalars = {k: x for k, x in scalars.items() if not k.startswith("model/")}
        scalars |= self._timed.take(self.frames)
        scalars["perf/memory_bytes"] = psutil.Process().memory_info().rss
        line = self.metrics.write(self.frames, scalars | {"updates": self.updates})
        self._tally.clear()
        self._last["log"] = self.frames
        self._on_line(line)
        self._health.check(self.metrics.lines)

    def _evaluate(self) -> None:
        _finite(self._tally.means(), self.frames)
        evaluation, episodes = None, self._settings.eval_episodes
        if self._evaluates:
            with self._timed("eval"):
                # If its environment hangs during a stop, training's state can still be saved.
                with contextlib.suppress(StoppedError):
                    evaluation = self._evaluator.run(
                        self._agent, self.frames, episodes, self._stopping
                    )
                if evaluation is None:
                    return
                self._report(evaluation)
        elif not self._stopping():
            self._draw_curve()
        self._last["eval"] = self.frames

    def _report(self, evaluation: Scores) -> None:
        self._on_line(self.metrics.write(self.frames, evaluation.scalars))
        name, value = next(iter(evaluation.scalars.items()))
        log.info("%s %s: %s %.4g", f"{self.frames:,}", self._settings.unit, name, value)
        self._draw_curve()
        if evaluation.video:
            with (
                stops.deferring_signals(),
                files.replacing(self._folder.path / "video.mp4") as path,
            ):
                video.write(path, evaluation.video, self._fps, evaluation.captions)

    def _draw_curve(self) -> None:
        if self._lines_drawn != len(self.metrics.lines):
            with files.replacing(self._folder.path / "curve.png") as path:
                curves.draw(self.metrics.lines, self._title, path, self._settings.unit)
            self._lines_drawn = len(self.metrics.lines)

    def _save(self) -> None:
        _finite(self._tally.means(), self.frames)
        self._note_errors()
        with self._timed("checkpoint"):
            weights = {name: x.numpy() for name, x in self._agent.variables().items()}
            _finite({name: np.abs(x).max(initial=0) for name, x in weights.items()}, self.frames)
            state = {"updates": self.updates} | self.metrics.state()
            groups: dict[str, Mapping[str, Any]] = {
                "agent": weights,
                "data": {"interface": self._interface.to_json()},
                "experience": self._source.state(),
                "loop": state | {job: self._last[job] for job in ("log", "eval")},
                "tally": self._tally.state(),
            }
            if self._settings.keep_weights:
                self._checkpoints.keep_weights(self.frames, groups)
            self._checkpoints.save(self.frames, groups, self._source.ring)
            self._folder.note_saved()
        self._last["checkpoint"] = self.frames


def _finite(scalars: dict[str, float], frames: int) -> dict[str, float]:
    if bad := [f"{name} is {x}" for name, x in scalars.items() if not math.isfinite(x)]:
        # One bad term spoils the weights, and with them whatever the update computes later.
        causes = [text for text in bad if text.startswith("loss/") and "/actor " not in text]
        raise RunError(
            f"Training diverged at {frames:,} frames: {', '.join((causes or bad)[:6])}. "
            "Earlier checkpoints are untouched."
        )
    return scalars
