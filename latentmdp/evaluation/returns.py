"""Scores the policy in each evaluation context, on environments of its own."""

import functools
import itertools
import logging
from collections.abc import Callable
from typing import Protocol

import gymnasium
import numpy as np

from latentmdp import seeds
from latentmdp.agents.compiled import CompiledAgent
from latentmdp.data.rollout import Player
from latentmdp.envs import slots
from latentmdp.envs.pool import Pool
from latentmdp.envs.recipe import Recipe
from latentmdp.evaluation.evaluator import Evaluator, Scores

_VIDEO_STEPS = 2000
_MOST_STEPS = 27_000  # Atari's usual limit, which is half an hour of play.

log = logging.getLogger(__name__)


class EvaluationSettings(Protocol):
    """The `train.*` bindings that an evaluation reads."""

    seed: int
    num_workers: int
    worker_timeout: float
    eval_max_steps: int | None


def context_factories(env: gymnasium.Env, make_env: Recipe) -> dict[str, Recipe]:
    """One for each of the environment's `evaluation_settings()`, if it has that method."""
    contexts = slots.attribute(env, "evaluation_settings", lambda: {"": {}})()
    return {name: make_env.changed(**changes) for name, changes in contexts.items()}


def step_limit(env: gymnasium.Env, given: int | None) -> int:
    """The steps after which an episode is cut: `given`, or the environment's own limit."""
    own = slots.attribute(env, "max_episode_steps", None)
    own = own or slots.attribute(env, "_max_episode_steps", None)  # That of Gymnasium's TimeLimit.
    return given or max(own if isinstance(own, int) else 0, _MOST_STEPS)


class Returns(Evaluator):
    """Plays the contexts side by side, with one batched call to the policy for each step."""

    def __init__(self, env: gymnasium.Env, make_env: Recipe, settings: EvaluationSettings) -> None:
        self._contexts, self._settings = context_factories(env, make_env), settings
        self._limit = step_limit(env, settings.eval_max_steps)
        self._pool: Pool | None = None

    def run(
        self, agent: CompiledAgent, frames: int, episodes: int, cancelled: Callable[[], bool]
    ) -> Scores | None:
        settings, recipes = self._settings, list(self._contexts.values())
        self._pool = self._pool or Pool(recipes, settings.num_workers, settings.worker_timeout)
        player = Player(self._pool, len(self._contexts), agent)
        scores, video, cut = np.zeros((episodes, len(self._contexts))), [], 0
        for episode in range(episodes):
            rng = seeds.generator(settings.seed, "evaluation", frames, episode)
            resets = [slots.Reset(int(rng.integers(2**31))) for _ in self._contexts]
            choose = functools.partial(player.choose, rng, None)
            steps = itertools.islice(player.play(resets, choose), self._limit + 1)
            for step, rows in enumerate(steps):
                if cancelled():
                    return None
                for index, row in rows.items() if step else ():
                    scores[episode, index] += row["score"]
                goes_on = not all(row["last"] for row in rows.values())
                if goes_on and not episode and step < _VIDEO_STEPS and agent.spec.has_image:
                    video.append(np.concatenate(player.stacks[:, -1], 1))
            cut += sum(not row["last"] for row in player.rows.values())
        means = dict(zip(self._contexts, scores.mean(0), strict=True))
        scalars = {"eval/return": float(scores.mean(0).mean())}
        scalars |= {f"eval/return/{name}": float(mean) for name, mean in means.items() if name}
        if cut:
            scalars["eval/cut_episodes"] = cut
            log.warning(
                "Warning: %d of %d evaluation episodes had not ended after %s steps, and were cut "
                "there. train.eval_max_steps sets that limit.",
                *(cut, scores.size, f"{self._limit:,}"),
            )
        return Scores(scalars, video)

    def close(self) -> None:
        if self._pool:
            self._pool.close()
