"""Replay that draws a transition more often the more its value was wrong (Schaul et al. 2016)."""

from collections import deque
from typing import Any

import gin
import gymnasium
import numpy as np

from latentmdp.agents import Agent
from latentmdp.agents.compiled import CompiledAgent
from latentmdp.data.online import OnlineReplay
from latentmdp.data.sampling import Draw
from latentmdp.data.source import DataSettings, Saved
from latentmdp.envs import slots
from latentmdp.errors import UserError
from latentmdp.ranges import Count, Fraction
from latentmdp.spec import Needs, Window

_LEAST_ERROR = 1e-6


@gin.register
class PrioritizedReplay(OnlineReplay):
    """As `OnlineReplay`, but a transition's chance grows with the error that it last had.

    A new one starts at the highest priority so far. An update's errors count from the next tick
    on. Each draw reads all priorities, which suits replays of up to some 100,000 transitions.

    Args:
        exponent: A priority is the error to this power. At 0 all are equal.
        correction: A row's losses are weighted by its chance to minus this power, over the batch's
            largest such weight. It rises from here to 1 over `correction_frames`.
        correction_frames: 0 keeps it where it starts.
    """

    prefetches = False

    def __init__(
        self, exponent: Fraction = 0.5, correction: Fraction = 0.4, correction_frames: Count = 0
    ) -> None:
        super().__init__()
        self._exponent, self._correction = exponent, (correction, correction_frames)
        self._highest, self._drawn = 1.0, deque[Draw]()

    def prepare(
        self,
        settings: DataSettings,
        env: gymnasium.Env | None,
        make_env: slots.EnvFactory | None,
        agent: Agent,
    ) -> None:
        if not agent.gives_errors:
            raise UserError(f"PrioritizedReplay needs @C51, not {type(agent).__name__}.")
        if settings.fresh_contexts or settings.recency:
            raise UserError("PrioritizedReplay takes no train.fresh_contexts or train.recency.")
        if agent.needs.shared_contexts:
            raise UserError("PrioritizedReplay draws rows apart, so set RCB.pairing = 'free'.")
        super().prepare(settings, env, make_env, agent)

    def open(self, agent: CompiledAgent, saved: Saved | None) -> None:
        super().open(agent, saved)
        self._priorities = np.ones(self.ring.column("last").shape, np.float32)
        if saved:
            stored, self._highest = saved.state["priorities"], float(saved.state["highest"])
            self._priorities[: len(stored)] = stored

    def finish_tick(self) -> list[float]:
        self._priorities[self.ring.stop % self.ring.size] = self._highest
        return super().finish_tick()

    def sample(self, rng: np.random.Generator, size: int, needs: Needs) -> Window:
        ticks = np.arange(*self._sampler.bounds(needs))
        rows = ticks % self.ring.size
        chances = self._priorities[rows] * ~self.ring.column("last")[rows]
        edges = np.cumsum(chances, dtype=np.float64)
        chosen = np.searchsorted(edges, rng.random(size) * edges[-1], "right")
        row, stream = np.unravel_index(chosen, chances.shape)
        self._drawn.append(Draw(ticks[row], stream, np.zeros(size, int)))
        start, frames = self._correction
        power = float(np.interp(self.progress, (0, frames), (start, 1))) if frames else start
        weight = chances[row, stream] ** -power
        return self._sampler.read(self._drawn[-1], needs)._replace(weight=weight / weight.max())

    def sample_to_measure(self, rng: np.random.Generator, size: int, needs: Needs) -> Window:
        return super().sample(rng, size, needs)

    def note_errors(self, errors: np.ndarray) -> None:
        draw = self._drawn.popleft()
        priorities = np.maximum(errors, _LEAST_ERROR) ** self._exponent
        held = draw.tick >= self.ring.start
        self._priorities[draw.tick[held] % self.ring.size, draw.stream[held]] = priorities[held]
        self._highest = max(self._highest, float(priorities.max()))

    def state(self) -> dict[str, Any]:
        own = {"priorities": self._priorities[: self.ring.stop], "highest": self._highest}
        return super().state() | own
