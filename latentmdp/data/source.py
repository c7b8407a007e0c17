"""What the loop asks of a source of training data."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Protocol

import gymnasium
import numpy as np

from latentmdp.agents import Agent
from latentmdp.agents.compiled import CompiledAgent
from latentmdp.data.ring import Ring, Rows
from latentmdp.envs.slots import EnvFactory
from latentmdp.spec import Needs, Window


class DataSettings(Protocol):
    """The `train.*` bindings that sources read."""

    seed: int
    num_frames: int
    num_updates: int | None
    warmup_frames: int
    batch_size: int
    updates_per_step: float
    replay_capacity: int
    frame_stack: int
    num_envs: int
    num_workers: int
    episodes_per_block: int
    fresh_contexts: bool
    draws: int
    prefetch: int | None


class Saved(NamedTuple):
    """A source's part of a checkpoint."""

    state: Mapping[str, np.ndarray]  # What its `state` returned.
    replay: Iterable[tuple[int, Rows]]  # Its ring, as pieces with their first tick.


class Labelled(NamedTuple):
    """States with what is truly known of them, for probing the latent."""

    window: Window
    labels: dict[str, np.ndarray]  # Each [rows, quantities], with NaN where it is not known.
    held_out: np.ndarray  # bool [rows], those that a probe is scored on and not fitted to.


class Source:
    """Where batches come from. It is bound as `train.data`.

    It advances in ticks. Updates run between a tick's start and its finish, on older data.

    Attributes:
        ring: The replay that checkpoints must hold, if there is one.
    """

    ring: Ring | None = None

    def prepare(
        self, settings: DataSettings, env: gymnasium.Env, make_env: EnvFactory, agent: Agent
    ) -> None:
        """Refuses a run that it cannot feed. It must be quick. `env` is a spare environment."""
        raise NotImplementedError

    def memory_bytes(self) -> int:
        """What the stored data will take by the run's end."""
        return 0

    def open(self, agent: CompiledAgent, saved: Saved | None) -> None:
        """Starts afresh, or from a checkpoint."""
        raise NotImplementedError

    @property
    def progress(self) -> int:
        """How far the run is: in frames, or in updates if `train.num_updates` is set."""
        raise NotImplementedError

    @property
    def updates_due(self) -> int:
        """How many updates the run should have made by the end of this tick."""
        raise NotImplementedError

    def move_to_device(self, agent: CompiledAgent, spare_bytes: int) -> bool:
        """Keeps its frames on the agent's device if it can, and says whether it does.

        It is called after `open`. The device must still have `spare_bytes` free afterwards.
        """
        return False

    def start_tick(self) -> None:
        """Begins whatever can run beside the tick's updates."""

    def finish_tick(self) -> list[float]:
        """Returns the scores of the episodes that ended."""
        raise NotImplementedError

    def sample(self, rng: np.random.Generator, size: int, needs: Needs) -> Window:
        """A batch of `size` rows."""
        raise NotImplementedError

    def labelled(self, rng: np.random.Generator) -> Labelled | None:
        """States to probe, if the source knows more of them than the agent sees."""
        return None

    def state(self) -> dict[str, Any]:
        """Arrays for a checkpoint, between ticks."""
        raise NotImplementedError

    def close(self) -> None:
        """Ends its workers."""
