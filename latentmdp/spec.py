"""What environments, replay, agents and objectives tell each other. No TensorFlow here."""

import dataclasses
from typing import NamedTuple

import numpy as np

NO_IMAGE = (1, 1, 1)  # The frames' shape where observations are only vectors. The pixel is black.
ROW_ERRORS = "row errors"  # Beside an update's scalars, the errors that a weighted batch had.


@dataclasses.dataclass(frozen=True)
class Spec:
    """The shapes of one experiment."""

    frame_shape: tuple[int, ...]  # height, width, channels
    frame_stack: int
    views: int  # Contexts in which each state is rendered.
    context_size: int  # Of a state: the stack's older vectors, then the newest context.
    actions: int  # How many there are if `discrete`; otherwise their dimension.
    discrete: bool
    draws: int = 1  # Next states drawn for each state and action.
    vector_size: int = 0  # How many numbers at the start of an observation's context are vectors.
    offline: bool = False  # Whether the batches come from a fixed dataset.
    stacks_vectors: bool = False  # Whether a state holds the vectors of each of its frames.
    episode_steps: int | None = None  # The time limit, if the environment declares one.

    @property
    def older_size(self) -> int:
        """How many numbers of a state's context come from the observations before its newest."""
        return self.stacks_vectors * (self.frame_stack - 1) * self.vector_size

    @property
    def newest_size(self) -> int:
        """The size of one observation's context, with which a state's context ends."""
        return self.context_size - self.older_size

    @property
    def has_image(self) -> bool:
        return self.frame_shape != NO_IMAGE

    def random_actions(self, rng: np.random.Generator, count: int) -> np.ndarray:
        if self.discrete:
            return rng.integers(self.actions, size=count)
        return rng.uniform(-1, 1, (count, self.actions)).astype(np.float32)


@dataclasses.dataclass(frozen=True)
class Needs:
    """What each sampled window must hold. `a | b` satisfies both."""

    steps: int = 1
    views: int = 1
    shared_contexts: bool = False  # Whether a row and its partner must have the same contexts.

    def __or__(self, other: "Needs") -> "Needs":
        return Needs(
            max(self.steps, other.steps),
            max(self.views, other.views),
            self.shared_contexts or other.shared_contexts,
        )


class Window(NamedTuple):
    """A batch of short stretches of experience, each starting at its own step t.

    `pixels` runs from the oldest frame of s(t)'s stack to the newest of s(t + steps), so stacks
    share their frames. Before an episode's start and after its end the nearest frame repeats.
    Where replay is on the device, `pixels` leaves the host as each frame's int32 place there.
    """

    pixels: np.ndarray  # uint8 [batch, frame_stack + steps, views, height, width, channels]
    context: np.ndarray  # [batch, steps + 1, views, context_size]
    action: np.ndarray  # [batch, steps, actions], one-hot if discrete
    reward: np.ndarray  # [batch, steps], zero after the episode's end
    length: np.ndarray  # int32 [batch], the steps that lie inside the episode: at least 1
    terminal: np.ndarray  # bool [batch], whether s(t + length) is terminal. A time limit is not.
    partner: np.ndarray  # int32 [batch], a permutation that pairs each row with another
    weight: np.ndarray = np.zeros(0, np.float32)  # [batch], on each row's losses. Empty means 1.
