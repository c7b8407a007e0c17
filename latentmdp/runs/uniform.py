"""Experience drawn uniformly from all of DonutWorld's states and actions."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from latentmdp import seeds
from latentmdp.agents.base import Agent
from latentmdp.analysis.donut_probes import Probes
from latentmdp.envs.donut import DonutWorld, States
from latentmdp.errors import UserError
from latentmdp.replay.sampling import partners
from latentmdp.runs.checkpoints import Checkpoint
from latentmdp.runs.experience import Evaluation
from latentmdp.runs.settings import Settings
from latentmdp.spec import Needs, Window


class UniformSamples:
    """An `Experience`. A tick is one update on fresh samples, and each sample is a frame."""

    ring = None
    evaluates_at_start = True

    def __init__(self, settings: Settings, env: gymnasium.Env, agent: Agent) -> None:
        if not isinstance(env, DonutWorld):
            raise UserError("ModelLearner needs @DonutWorld, whose states can be drawn at will.")
        if settings.frame_stack > 1 or any(o.needs.steps > 1 for o in agent.objectives):
            raise UserError(
                "Uniform samples are single steps: train.frame_stack must be 1, and no objective "
                "may need more than one step."
            )
        self._settings, self._env, self._probes = settings, env, Probes(env, agent)
        self._ticks = 0

    @property
    def frames(self) -> int:
        return self._ticks * self._settings.batch_size

    @property
    def updates_due(self) -> int:
        return self._ticks + 1

    def memory_bytes(self) -> int:
        return 0

    def open(self, checkpoint: Checkpoint | None) -> None:
        self._ticks = int(checkpoint.group("experience")["ticks"]) if checkpoint else 0

    def start_tick(self) -> None:
        pass

    def finish_tick(self) -> list[float]:
        self._ticks += 1
        return []

    def sample(self, rng: np.random.Generator, size: int, needs: Needs) -> Window:
        """The window's steps are independent draws of the next state."""
        env, draws = self._env, self._settings.draws
        start = env.sample_states(rng, size)
        action = rng.uniform(-1, 1, (size, 1, 2)).astype(np.float32).repeat(draws, 1)
        end, reward = env.move(start.position[:, None], action, rng)
        states = States(np.concatenate([start.position[:, None], end], 1), start.track[:, None])
        return Window(
            pixels=env.observe(states)[:, :, None],
            context=np.zeros((size, draws + 1, 1, 0), np.float32),
            action=action,
            reward=reward.astype(np.float32),
            length=np.full(size, draws, np.int32),
            terminal=np.zeros(size, bool),
            partner=partners(np.zeros(size, int)),
        )

    def probe(self, rng: np.random.Generator) -> dict[str, float]:
        return {}

    def evaluate(self, frames: int, cancelled: Callable[[], bool]) -> Evaluation | None:
        return Evaluation(self._probes.measure(seeds.generator(self._settings.seed, "probes")))

    def state(self) -> dict[str, Any]:
        return {"ticks": self._ticks}

    def close(self) -> None:
        pass
