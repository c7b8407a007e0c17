"""Plays a stored run's policy, and keeps what happens as a Minari dataset."""

import contextlib
import copy
import itertools
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tqdm

from latentmdp import seeds
from latentmdp.api import export
from latentmdp.data.datasets import minari_files
from latentmdp.data.rollout import Player
from latentmdp.envs import slots
from latentmdp.envs.observations import stack_size
from latentmdp.envs.pool import Pool
from latentmdp.errors import UserError
from latentmdp.evaluation import returns
from latentmdp.runs import opening
from latentmdp.runs.experiment import Experiment

log = logging.getLogger(__name__)


def record(
    folder: Path, checkpoint: int | None, changes: Sequence[str], output: Path, random_share: float
) -> None:
    """Plays `train.eval_episodes` episodes in the environment of training, with all its views.

    `random_share` of the actions are random ones instead of the policy's.
    """
    export.check_destination(output)
    minari_files.import_minari()
    with opening.load(folder, checkpoint, changes).experiment as experiment:
        if not (experiment.agent.acts and experiment.make_env):
            raise UserError(f"The run in {folder} lacks a policy or an environment to record.")
        with contextlib.closing(Pool([experiment.make_env], workers=0)) as pool:
            slot, count = pool.slot(0), max(experiment.settings.eval_episodes, 1)
            numbers = tqdm.trange(count, unit=" episodes", disable=None)
            episodes = (_play(experiment, pool, number, random_share) for number in numbers)
            notes = {"environment": experiment.title, "random_share": random_share}
            notes |= {"stack": stack_size(slot.env), "size": slot.layout.resize}
            spaces = slot.env.observation_space, slot.env.action_space
            minari_files.write(output, episodes, *spaces, notes)
    log.info("Recorded %d episode%s in %s", count, "s" * (count > 1), output)


def _play(
    experiment: Experiment, pool: Pool, number: int, random_share: float
) -> minari_files.Episode:
    slot, player = pool.slot(0), Player(pool, 1, experiment.compiled)
    rng = seeds.generator(experiment.settings.seed, "record", number)
    seed, observations, actions, rewards = int(rng.integers(2**31)), [], [], []

    def choose() -> np.ndarray:
        chosen = player.choose(rng, None)
        if rng.random() < random_share:
            chosen = experiment.agent.spec.random_actions(rng, 1)
        actions.append(slot.actions.own(chosen[0]))
        return chosen

    limit = returns.step_limit(slot.env, experiment.settings.eval_max_steps)
    for rows in itertools.islice(player.play([slots.Reset(seed)], choose), limit + 1):
        observations.append(copy.deepcopy(slot.observation))  # It may reuse its arrays.
        rewards.append(float(rows[0]["reward"]))
    if not rows[0]["last"]:
        log.warning(
            "Warning: episode %d was cut at %d steps, by train.eval_max_steps.", number, limit
        )
    return minari_files.Episode(seed, observations, actions, rewards[1:], bool(rows[0]["terminal"]))
