"""Plays a stored run's policy, and keeps what happens as a Minari dataset."""

import contextlib
import copy
import itertools
import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import tqdm

from latentmdp import seeds, stops
from latentmdp.api import export
from latentmdp.data.datasets import minari_files
from latentmdp.data.rollout import Player
from latentmdp.envs import slots
from latentmdp.envs.observations import stack_size
from latentmdp.envs.pool import Pool
from latentmdp.errors import StoppedError, UserError
from latentmdp.evaluation import returns
from latentmdp.runs import opening
from latentmdp.runs.experiment import Experiment

log = logging.getLogger(__name__)


def record(
    folder: Path, checkpoint: int | None, changes: Sequence[str], output: Path, random_share: float
) -> None:
    """Plays `train.eval_episodes` episodes in the environment of training, with all its views.

    `random_share` of the actions are random ones instead of the policy's. Whatever ends it early,
    the episodes so far are kept, and the one in progress is kept as cut.
    """
    export.check_destination(output)
    minari_files.import_minari()
    with opening.load(folder, checkpoint, changes).experiment as experiment:
        if not (experiment.agent.acts and experiment.make_env):
            raise UserError(f"The run in {folder} lacks a policy or an environment to record.")
        pool = Pool([experiment.make_env], workers=0)
        with contextlib.closing(pool), stops.catching_signals() as signals:
            writer = _writer(experiment, pool.slot(0), output, random_share)
            count = max(experiment.settings.eval_episodes, 1)
            try:
                for number in tqdm.trange(count, unit=" episodes", disable=None):
                    _play(experiment, pool, number, random_share, writer, lambda: bool(signals))
                    if signals:
                        break
            except StoppedError:  # The environment hung after a signal.
                pass
            finally:
                if written := writer.count:
                    log.info("Recorded %d episode%s in %s", written, "s" * (written > 1), output)
    if signals:
        raise StoppedError(signals[0], "Stopped. What was played is saved.")


def _writer(
    experiment: Experiment, slot: slots.Slot, output: Path, random_share: float
) -> minari_files.Writer:
    played = experiment.played
    notes = {
        "environment": played.title,
        "task": played.task,
        "action_repeat": played.action_repeat,
        "random_share": random_share,
        "stack": stack_size(slot.env),
        "size": slot.layout.resize,
    }
    return minari_files.Writer(output, slot.env.observation_space, slot.env.action_space, notes)


def _play(
    experiment: Experiment,
    pool: Pool,
    number: int,
    random_share: float,
    writer: minari_files.Writer,
    stopping: Callable[[], bool],
) -> None:
    slot, player = pool.slot(0), Player(pool, 1, experiment.compiled)
    rng = seeds.generator(experiment.settings.seed, "record", number)
    episode, taken = minari_files.Episode(int(rng.integers(2**31))), []

    def choose() -> np.ndarray:
        chosen = player.choose(rng, None)
        if rng.random() < random_share:
            chosen = experiment.agent.spec.random_actions(rng, 1)
        taken.append(slot.actions.own(chosen[0]))
        return chosen

    limit = returns.step_limit(slot.env, experiment.settings.eval_max_steps)
    try:
        for rows in itertools.islice(player.play([slots.Reset(episode.seed)], choose), limit + 1):
            row = rows[0]
            episode.observations.append(copy.deepcopy(slot.observation))  # It may reuse its arrays.
            episode.terminals.append(bool(row["terminal"]))
            if taken:
                episode.actions.append(taken.pop())
                episode.rewards.append(float(row["reward"]))
                episode.terminated = bool(row["terminal"] and row["last"])
            if stopping():
                return
    finally:
        if episode.rewards:
            writer.add(episode)
    if not row["last"]:
        log.warning(
            "Warning: episode %d was cut at %d steps, by train.eval_max_steps.", number, limit
        )
