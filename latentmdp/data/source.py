"""What the loop asks of a source of training data."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Protocol

import gymnasium
import numpy as np

from latentmdp.agents import Agent
from latentmdp.agents.compiled import Acting, CompiledAgent, Reply
from latentmdp.data.sampling import Sampler
from latentmdp.envs.interface import Interface
from latentmdp.envs.observations import Reading
from latentmdp.envs.slots import EnvFactory
from latentmdp.spec import Needs, Window
from latentmdp.storage.ring import Ring, Rows

# Probes read this many states, and are scored on every fourth stretch of this many ticks.
# Neighbouring steps are too alike for one of them to test a fit to the other.
_PROBE_ROWS, _PROBE_STRETCH = 1024, 50


class DataSettings(Protocol):
    """The `train.*` bindings that sources read."""

    seed: int
    num_frames: int
    num_updates: int | None
    warmup_frames: int
    batch_size: int
    updates_per_step: float
    replay_capacity: int
    recency: int
    frame_stack: int
    num_envs: int
    num_workers: int
    episodes_per_block: int
    fresh_contexts: bool
    draws: int
    worker_timeout: float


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
        offline: Whether its data is fixed. It then needs no environment, and has `describe`.
        prefetches: Whether its batches may be drawn ahead of their updates, and several at once.
        memory_use: What its memory is for, and the binding that lessens it.
        successes: For each episode that the last tick ended, 1 or 0 if its environment says.
    """

    ring: Ring | None = None
    offline = False
    prefetches = True
    memory_use = ("replay", "train.replay_capacity")
    successes: tuple[float, ...] = ()

    def describe(self, reading: Reading, of_env: Interface | None) -> Interface:
        """The observations and actions of an offline source."""
        raise NotImplementedError

    def prepare(
        self,
        settings: DataSettings,
        env: gymnasium.Env | None,
        make_env: EnvFactory | None,
        agent: Agent,
    ) -> None:
        """Refuses a run that it cannot feed. It must be quick. `env` is a spare environment."""
        raise NotImplementedError

    def memory_bytes(self) -> int:
        """What the stored data will take by the run's end."""
        return 0

    def load(self) -> None:
        """Reads what it needs from files. It runs before `open`, and before anything is written."""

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

    def acting(self) -> Acting | None:
        """What the policy must answer before this tick can start, if anything."""
        return None

    def start_tick(self, reply: Reply | None = None) -> None:
        """Begins whatever can run beside the tick's updates. `reply` answers `acting`."""

    def finish_tick(self) -> list[float]:
        """Returns the scores of the episodes that ended."""
        raise NotImplementedError

    def sample(self, rng: np.random.Generator, size: int, needs: Needs) -> Window:
        """A batch of `size` rows."""
        raise NotImplementedError

    def lag(self) -> None:
        """From now on, batches must be those that `sample_ahead` gives one tick earlier."""

    def sample_ahead(self, rng: np.random.Generator, size: int, needs: Needs) -> Window:
        """What `sample` will give once this tick has finished."""
        return self.sample(rng, size, needs)

    def note_errors(self, errors: np.ndarray) -> None:
        """Is told each row's error, in order, for every batch whose rows it gave a `weight`."""

    def sample_to_measure(self, rng: np.random.Generator, size: int, needs: Needs) -> Window:
        """A batch for the figures of a logged line. It is of held-out data, if there is any."""
        return self.sample(rng, size, needs)

    def labelled(self, rng: np.random.Generator) -> Labelled | None:
        """States to probe, if the source knows more of them than the agent sees."""
        return None

    def state(self) -> dict[str, Any]:
        """Arrays for a checkpoint, between ticks."""
        raise NotImplementedError

    def close(self) -> None:
        """Ends its workers."""


class UpdateSource(Source):
    """A source that plays no episodes. Each of its ticks is one update."""

    _ticks = 0

    def open(self, agent: CompiledAgent, saved: Saved | None) -> None:
        self._ticks = int(saved.state["ticks"]) if saved else 0

    @property
    def progress(self) -> int:
        return self._ticks

    @property
    def updates_due(self) -> int:
        return self._ticks + 1

    def finish_tick(self) -> list[float]:
        self._ticks += 1
        return []

    def state(self) -> dict[str, Any]:
        return {"ticks": self._ticks}


def draw_labelled(ring: Ring, sampler: Sampler, rng: np.random.Generator) -> Labelled:
    """States of a ring with their rewards, and with their poses if it holds those."""
    draw = sampler.draw(rng, _PROBE_ROWS, Needs())
    window, labels = sampler.read(draw, Needs()), {}
    if "pose" in ring:
        labels["pose"] = ring.read("pose", draw.tick, draw.stream).reshape(_PROBE_ROWS, -1)
    held_out = draw.tick // _PROBE_STRETCH % 4 == 0
    return Labelled(window, labels | {"reward": window.reward}, held_out)
