"""The one roll-out loop: environments that step together, their frame stacks and an agent's memory.

Training, evaluation and figures all play through it.
"""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from latentmdp.agents.compiled import Acting, CompiledAgent
from latentmdp.data import frame_stack
from latentmdp.envs import slots
from latentmdp.envs.pool import Pool


@dataclasses.dataclass
class Episode:
    """The start of an episode, as the agent saw it. It has one more state than actions."""

    MOST_STEPS = 500

    pixels: list[np.ndarray] = dataclasses.field(default_factory=list)
    contexts: list[np.ndarray] = dataclasses.field(default_factory=list)
    actions: list[np.ndarray] = dataclasses.field(default_factory=list)
    rewards: list[np.ndarray] = dataclasses.field(default_factory=list)


class Player:
    """Keeps what an agent needs to act in each of a pool's environments.

    Attributes:
        rows: What each environment last returned, by its number.
        stacks: uint8 [environments, frames, height, width, channels], in the agent's own view.
        contexts: [environments, context size], those of the states.
        stacking: Whether it keeps `stacks` up to date. A device with the replay gathers its own.
        memory: What the agent carries from step to step, each [environments, ...].
    """

    def __init__(self, pool: Pool, count: int, agent: CompiledAgent) -> None:
        self._pool, self._agent = pool, agent
        self.rows: dict[int, slots.Row] = {}
        self.stacks = np.zeros((count, agent.spec.frame_stack, *agent.spec.frame_shape), np.uint8)
        self.contexts = np.zeros((count, agent.spec.context_size), np.float32)
        self.memory, self.stacking = agent.initial_memory(count), True
        self._first = np.ones(count, bool)
        self._resets: set[int] = set()

    @property
    def state(self) -> tuple[np.ndarray, np.ndarray]:
        """The pixels and the context that the agent reads in each environment."""
        # TensorFlow may go on reading an array that it was given, so this is a copy.
        return self.stacks.copy(), self.contexts.copy()

    def acting(self, rng: np.random.Generator, frames: int, places: np.ndarray | None) -> Acting:
        """What `choose` would ask the policy. `places` are the stacks' frames on the device."""
        state = self.state if places is None else (places, self.contexts.copy())
        return self._agent.acting(state, self._first.copy(), self.memory, rng, frames)

    def choose(self, rng: np.random.Generator, frames: int | None) -> np.ndarray:
        """The agent's actions: exploring as at `frames` of training, or evaluated if None."""
        first = self._first.copy()
        actions, self.memory = self._agent.act(self.state, first, self.memory, rng, frames)
        return actions

    def send(self, commands: Mapping[int, slots.Reset | np.ndarray]) -> None:
        """Starts a reset or a step in some environments. Workers run until `receive`."""
        self._resets = {index for index, x in commands.items() if isinstance(x, slots.Reset)}
        self._pool.send(commands)

    def receive(self) -> dict[int, slots.Row]:
        """Waits for the environments that were sent a command, and returns their new rows."""
        rows = self._pool.receive()
        for index, row in rows.items():
            self._first[index] = first = index in self._resets
            if self.stacking:
                previous, size = None if first else self.stacks[index], self.stacks.shape[1]
                self.stacks[index] = frame_stack.push(previous, row["pixels"][0], size)
            if (spec := self._agent.spec).context_size:
                before = None if first else self.contexts[index]
                self.contexts[index] = frame_stack.push_context(before, row["context"][0], spec)
            if first:
                for name, value in self._agent.agent.initial_memory().items():
                    self.memory[name][index] = value
        self.rows |= rows
        return rows

    def run(self, commands: Mapping[int, slots.Reset | np.ndarray]) -> dict[int, slots.Row]:
        """`send`, and then `receive`."""
        self.send(commands)
        return self.receive()

    def play(
        self,
        resets: Sequence[slots.Reset],
        choose: Callable[[], np.ndarray],
        kept: Sequence[Episode] = (),
    ) -> Iterator[dict[int, slots.Row]]:
        """Plays one episode in each environment, and yields the new rows after each step.

        The first rows are those of the resets. An environment whose episode is over stays still.
        If `kept` has an empty `Episode` for each environment, those are filled in.
        """
        yield self._keep(self.run(dict(enumerate(resets))), None, kept)
        while live := [index for index, row in self.rows.items() if not row["last"]]:
            actions = choose()
            yield self._keep(self.run({index: actions[index] for index in live}), actions, kept)

    def _keep(
        self, rows: dict[int, slots.Row], actions: np.ndarray | None, kept: Sequence[Episode]
    ) -> dict[int, slots.Row]:
        for index, episode in enumerate(kept):
            if index in rows and len(episode.actions) < Episode.MOST_STEPS:
                episode.pixels.append(self.stacks[index].copy())
                episode.contexts.append(self.contexts[index].copy())
                if actions is not None:
                    episode.actions.append(actions[index])
                    episode.rewards.append(rows[index]["reward"].copy())
        return rows
