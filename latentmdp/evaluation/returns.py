"""Scores the policy in each evaluation context, on environments of its own."""

import contextlib
import functools
import itertools
import logging
from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

import gymnasium
import numpy as np

from latentmdp import seeds
from latentmdp.agents.compiled import CompiledAgent
from latentmdp.config.statements import located
from latentmdp.data.rollout import Episode, Player
from latentmdp.envs import slots
from latentmdp.envs.pool import Pool
from latentmdp.envs.recipe import Recipe
from latentmdp.errors import UserError
from latentmdp.evaluation import model_errors
from latentmdp.evaluation.evaluator import Evaluator, Scores

_VIDEO_STEPS = 2000
_MOST_STEPS = 10_000

log = logging.getLogger(__name__)


class EvaluationSettings(Protocol):
    """The `train.*` bindings that an evaluation reads."""

    seed: int
    num_workers: int
    worker_timeout: float
    eval_max_steps: int | None
    eval_envs: int


class _Played(NamedTuple):
    means: np.ndarray  # The return in each context.
    video: list[np.ndarray]
    earned: list[np.ndarray]  # At each of the video's frames, the return so far.
    episodes: list[Episode]  # The first in each context, if there is a model to check on them.
    cut: int
    flags: list[float]  # Whether each episode succeeded, or NaN if its environment did not say.

    def scalars(self, suffix: str = "") -> dict[str, float]:
        scalars = {f"eval/return{suffix}": float(self.means.mean())}
        if not np.isnan(self.flags).all():  # Some environments speak up only on success.
            scalars[f"eval/success{suffix}"] = float(np.nan_to_num(self.flags).mean())
        return scalars


def context_factories(env: gymnasium.Env, make_env: Recipe) -> dict[str, Recipe]:
    """One for each of the environment's `evaluation_settings()`, if it has that method."""
    contexts = slots.attribute(env, "evaluation_settings", lambda: {"": {}})()
    return {name: make_env.changed(**changes) for name, changes in contexts.items()}


def step_limit(env: gymnasium.Env, given: int | None) -> int:
    """The steps after which an episode is cut: `given`, or the environment's own limit."""
    return given or max(slots.time_limit(env) or 0, _MOST_STEPS)


class Returns(Evaluator):
    """Plays the contexts side by side, with one batched call to the policy for each step.

    Args:
        env: A spare environment of training.
        make_env: Makes more.
        settings: The run's.
        conditions: Further environments to play in, by name. Each has its own contexts.
    """

    def __init__(
        self,
        env: gymnasium.Env,
        make_env: Recipe,
        settings: EvaluationSettings,
        conditions: Mapping[str, Recipe],
    ) -> None:
        self._contexts, self._settings = context_factories(env, make_env), settings
        self._limit = step_limit(env, settings.eval_max_steps)
        self._interface, self._unchecked = slots.describe(env, make_env.reading), dict(conditions)
        self._conditions: dict[str, list[Recipe]] = {}
        self._pool: Pool | None = None

    def check(self) -> None:
        for name, recipe in list(self._unchecked.items()):
            with located(f"train.conditions[{name!r}]"), recipe() as env:
                if name in self._contexts:
                    raise UserError("That is the name of one of the environment's own contexts.")
                for own, other in self._interface.differences(slots.describe(env, recipe.reading)):
                    raise UserError(f"It has {other}, but the agent needs {own}.")
                slots.preload(env)
                slots.Slot(env, recipe.reading).run(slots.Trial())
                self._conditions[name] = list(context_factories(env, recipe.like(env)).values())
            del self._unchecked[name]

    def run(
        self, agent: CompiledAgent, frames: int, episodes: int, cancelled: Callable[[], bool]
    ) -> Scores | None:
        self.check()
        play = functools.partial(self._play, agent, frames, episodes, cancelled)
        self._pool = self._pool or self._start(list(self._contexts.values()), episodes)
        if not (played := play(self._pool, len(self._contexts))):
            return None
        scalars = played.scalars()
        means = zip(self._contexts, played.means, strict=True)
        scalars |= {f"eval/return/{name}": float(mean) for name, mean in means if name}
        cut = played.cut
        for name, recipes in self._conditions.items():
            with contextlib.closing(self._start(recipes, episodes)) as pool:
                if not (tested := play(pool, len(recipes))):
                    return None
            scalars, cut = scalars | tested.scalars(f"/{name}"), cut + tested.cut
        if cut:
            scalars["eval/cut_episodes"] = cut
            log.warning(
                "Warning: %d of the evaluation's episodes had not ended after %s steps, and were "
                "cut there. train.eval_max_steps sets that limit.",
                *(cut, f"{self._limit:,}"),
            )
        if agent.agent.checks_model:
            paths = [model_errors.encode(agent, episode) for episode in played.episodes]
            if errors := model_errors.measure(agent.agent, paths):
                scalars |= errors.scalars()
        names = [f"{name.replace('_', ' ')}: " if name else "" for name in self._contexts]
        captions = [
            [f"{name}{round(score, 1):g}" for name, score in zip(names, scores, strict=True)]
            for scores in played.earned
        ]
        return Scores(scalars, played.video, captions, played.episodes)

    def close(self) -> None:
        if self._pool:
            self._pool.close()

    def _start(self, recipes: list[Recipe], episodes: int) -> Pool:
        copies = min(self._settings.eval_envs, episodes)
        return Pool(recipes * copies, self._settings.num_workers, self._settings.worker_timeout)

    def _play(
        self,
        agent: CompiledAgent,
        frames: int,
        episodes: int,
        cancelled: Callable[[], bool],
        pool: Pool,
        contexts: int,
    ) -> _Played | None:
        """`pool` has one or more copies of the contexts, and each copy plays an episode at once."""
        scores, video, earned, cut = np.zeros(episodes * contexts), [], [], 0
        kept = [Episode() for _ in range(contexts)] if agent.agent.model.transition else []
        copies, flags = pool.size // contexts, list[float]()
        for first in range(0, episodes, copies):
            rngs = [
                seeds.generator(self._settings.seed, "evaluation", frames, episode)
                for episode in range(first, min(first + copies, episodes))
            ]
            resets = [slots.Reset(int(x.integers(2**31))) for x in rngs for _ in range(contexts)]
            player = Player(pool, len(resets), agent)
            choose = functools.partial(player.choose, rngs[0], None)
            steps = player.play(resets, choose, () if first else kept)
            for step, rows in enumerate(itertools.islice(steps, self._limit + 1)):
                if cancelled():
                    return None
                for index, row in rows.items() if step else ():
                    scores[first * contexts + index] += row["score"]
                goes_on = not all(player.rows[index]["last"] for index in range(contexts))
                if goes_on and not first and step < _VIDEO_STEPS and agent.spec.has_image:
                    video.append(np.concatenate(player.stacks[:contexts, -1], 1))
                    earned.append(scores[:contexts].copy())
            cut += sum(not row["last"] for row in player.rows.values())
            flags += [float(row["success"]) for row in player.rows.values()]
        return _Played(scores.reshape(episodes, contexts).mean(0), video, earned, kept, cut, flags)
