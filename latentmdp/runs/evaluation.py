"""Scores the policy in each evaluation context, on environments of its own."""

import functools
from collections.abc import Callable

import gymnasium
import numpy as np

from latentmdp import seeds
from latentmdp.agents.base import Agent
from latentmdp.envs import slots
from latentmdp.envs.pool import Pool
from latentmdp.runs.experience import Evaluation
from latentmdp.runs.settings import Settings

_VIDEO_STEPS = 2000


def context_factories(
    env: gymnasium.Env, make_env: slots.EnvFactory
) -> dict[str, slots.EnvFactory]:
    """One for each of the environment's `evaluation_settings()`, if it has that method."""
    contexts = slots.attribute(env, "evaluation_settings", lambda: {"": {}})()
    return {name: functools.partial(make_env, **changes) for name, changes in contexts.items()}


class Evaluator:
    """Runs the contexts side by side, with one batched call to the policy for each step."""

    def __init__(
        self, settings: Settings, env: gymnasium.Env, make_env: slots.EnvFactory, agent: Agent
    ) -> None:
        self._settings, self._agent = settings, agent
        contexts = context_factories(env, make_env)
        self._names, self._factories = list(contexts), list(contexts.values())
        self._pool: Pool | None = None

    def run(self, frames: int, cancelled: Callable[[], bool]) -> Evaluation | None:
        self._pool = self._pool or Pool(self._factories, self._settings.num_workers)
        video: list[np.ndarray] = []
        scores = []
        for episode in range(self._settings.eval_episodes):
            rng = seeds.generator(self._settings.seed, "evaluation", frames, episode)
            scores.append(self._episodes(self._pool, rng, [] if episode else video, cancelled))
            if cancelled():
                return None
        means = np.mean(scores, 0)
        scalars = {"eval/return": float(means.mean())}
        scalars |= {
            f"eval/return/{n}": float(m) for n, m in zip(self._names, means, strict=True) if n
        }
        return Evaluation(scalars, video)

    def close(self) -> None:
        if self._pool:
            self._pool.close()

    def _episodes(
        self,
        pool: Pool,
        rng: np.random.Generator,
        video: list[np.ndarray],
        cancelled: Callable[[], bool],
    ) -> np.ndarray:
        """One episode in each context. Returns their scores, and adds what was seen to `video`."""
        contexts = range(len(self._names))
        rows = pool.run({index: slots.Reset(int(rng.integers(2**31))) for index in contexts})
        newest = np.stack([row["pixels"][0] for row in rows.values()])
        stacks = np.repeat(newest[:, None], self._agent.spec.frame_stack, 1)
        scores = np.zeros(len(contexts))
        while (live := [i for i in contexts if not rows[i]["last"]]) and not cancelled():
            if len(video) < _VIDEO_STEPS:
                video.append(np.concatenate(stacks[:, -1], 1))
            context = np.stack([row["context"][0] for row in rows.values()])
            actions = self._agent.act(stacks, context, rng, frames=None)
            rows |= pool.run({index: actions[index] for index in live})
            for index in live:
                scores[index] += rows[index]["score"]
                stacks[index] = np.concatenate([stacks[index, 1:], rows[index]["pixels"][:1]])
        return scores
