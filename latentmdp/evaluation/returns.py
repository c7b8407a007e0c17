"""Scores the policy in each evaluation context, on environments of its own."""

import functools
from collections.abc import Callable

import gymnasium
import numpy as np

from latentmdp import seeds
from latentmdp.agents.compiled import CompiledAgent
from latentmdp.data.rollout import Player
from latentmdp.envs import slots
from latentmdp.envs.pool import Pool
from latentmdp.evaluation.evaluator import Evaluator, Scores

_VIDEO_STEPS = 2000


def context_factories(
    env: gymnasium.Env, make_env: slots.EnvFactory
) -> dict[str, slots.EnvFactory]:
    """One for each of the environment's `evaluation_settings()`, if it has that method."""
    contexts = slots.attribute(env, "evaluation_settings", lambda: {"": {}})()
    return {name: functools.partial(make_env, **changes) for name, changes in contexts.items()}


class Returns(Evaluator):
    """Plays the contexts side by side, with one batched call to the policy for each step."""

    def __init__(
        self, env: gymnasium.Env, make_env: slots.EnvFactory, seed: int, workers: int
    ) -> None:
        self._contexts, self._seed, self._workers = context_factories(env, make_env), seed, workers
        self._pool: Pool | None = None

    def run(
        self, agent: CompiledAgent, frames: int, episodes: int, cancelled: Callable[[], bool]
    ) -> Scores | None:
        self._pool = self._pool or Pool(list(self._contexts.values()), self._workers)
        player = Player(self._pool, len(self._contexts), agent)
        scores, video = np.zeros((episodes, len(self._contexts))), []
        for episode in range(episodes):
            rng = seeds.generator(self._seed, "evaluation", frames, episode)
            resets = [slots.Reset(int(rng.integers(2**31))) for _ in self._contexts]
            choose = functools.partial(player.choose, rng, None)
            for step, rows in enumerate(player.play(resets, choose)):
                if cancelled():
                    return None
                for index, row in rows.items() if step else ():
                    scores[episode, index] += row["score"]
                goes_on = not all(row["last"] for row in rows.values())
                if goes_on and not episode and step < _VIDEO_STEPS:
                    video.append(np.concatenate(player.stacks[:, -1], 1))
        means = dict(zip(self._contexts, scores.mean(0), strict=True))
        scalars = {"eval/return": float(scores.mean(0).mean())}
        scalars |= {f"eval/return/{name}": float(mean) for name, mean in means.items() if name}
        return Scores(scalars, video)

    def close(self) -> None:
        if self._pool:
            self._pool.close()
