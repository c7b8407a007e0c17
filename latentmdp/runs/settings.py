"""The `train.*` bindings, which every run has."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Annotated, Literal

import gin
import gymnasium

from latentmdp.agents.base import Agent
from latentmdp.data.source import Source
from latentmdp.errors import UserError
from latentmdp.ranges import Count, Positive, Range, Size


@gin.configurable("train")
@dataclasses.dataclass(kw_only=True)
class Settings:
    """The settings that every run has, whatever its environment and agent.

    A frame is one step of the simulator, so an action that is repeated four times takes four
    frames. For DonutWorld, a frame is one sample drawn.

    Attributes:
        env: The environment's class. A run on a `Dataset` needs none, but is not evaluated then.
        agent: The agent's class.
        data: Where batches come from. None means `@OnlineReplay()` for an agent that acts, and
            DonutWorld's `@UniformSamples()` for one that does not.
        seed: Every random draw derives from it.
        num_frames: The run's length, in frames.
        num_updates: The run's length instead, for a data source without frames. The periods, the
            schedules and the metrics' `frames` then count updates too.
        warmup_frames: Frames of random actions before learning starts.
        batch_size: Transitions in an update.
        updates_per_step: Updates for each agent step after the warm-up.
        replay_capacity: How many transitions the replay holds. An episode's final observation
            takes the room of one.
        frame_stack: How many of the latest observations make up a state.
        num_envs: Environments that step together.
        episodes_per_block: Consecutive episodes of an environment that share their contexts.
        fresh_contexts: Renders each sampled second view again, in a new context.
        draws: Next states for each state and action, where they can be drawn at will.
        log_every: Frames between lines of metrics.
        eval_every: Frames between evaluations.
        eval_episodes: Episodes for each evaluation context. 0 turns evaluation off.
        checkpoint_every: Frames between checkpoints.
        keep_weights: Keeps the weights of every checkpoint, to evaluate later.
        num_workers: Processes that simulate beside the learner. 0 simulates in its process.
        threads: The learner's CPU threads. 0 uses every core.
        xla: Whether XLA compiles the update. None means on a GPU only.
        prefetch: Batches that a thread samples ahead of the updates. They lack the newest steps.
            None means one on a GPU, or where C51 acts several times between updates, and
            otherwise none. It is also none where replay is on the device.
        replay_on_device: Whether the learner's device keeps a copy of the replay's frames, so that
            an update gathers its own batch there. None means on a GPU only.
        updates_per_call: Updates wait until this many are due, and then go to the device in one
            call. The policy lags behind by up to one fewer than this.
        eval_max_steps: The steps after which an evaluation episode is cut. None means 10,000, or
            the environment's own limit if that is longer.
        worker_timeout: The seconds after which a worker that has not answered ends the run.
        wrappers: Each is called on the environment in turn, as a Gymnasium wrapper's class is.
        conditions: Further environments to evaluate in, by name. Each is a gin file, or a list of
            bindings, that changes the run's own environment or its wrappers.
        init_from: The folder of a run from whose newest weights this one starts.
        init_parts: Which of them: those of the 'encoder', or of the whole world 'model'.
        init_frozen: Whether those parts then stay as they are.
        eval_envs: How many of a context's evaluation episodes are played at once. More is faster.
    """

    env: Callable[..., gymnasium.Env] | None = None
    agent: Callable[..., Agent]
    seed: Count = 0
    num_frames: Size = 700_000
    warmup_frames: Count = 2000
    batch_size: Annotated[int, Range(2)] = 512
    updates_per_step: Positive = 1.0
    replay_capacity: Size = 351_000
    frame_stack: Size = 3
    num_envs: Annotated[int, Range(1, 1024)] = 1
    episodes_per_block: Size = 1
    fresh_contexts: bool = False
    draws: Size = 1
    log_every: Size = 2000
    eval_every: Size = 20_000
    eval_episodes: Count = 2
    checkpoint_every: Size = 20_000
    keep_weights: bool = False
    num_workers: Count = 1
    threads: Annotated[int, Range(0, 1024)] = 0
    xla: bool | None = None
    prefetch: Count | None = None
    data: Source | None = None
    num_updates: Size | None = None
    replay_on_device: bool | None = False
    updates_per_call: Annotated[int, Range(1, 1024)] = 1
    eval_max_steps: Size | None = None
    worker_timeout: Positive = 600.0
    wrappers: Sequence[Callable[..., gymnasium.Env]] = ()
    conditions: dict[str, str | Sequence[str]] | None = None
    init_from: str | None = None
    init_parts: Literal["encoder", "model"] = "encoder"
    init_frozen: bool = False
    eval_envs: Annotated[int, Range(1, 1024)] = 1

    def __post_init__(self) -> None:
        if not self.init_from and (self.init_frozen or self.init_parts != "encoder"):
            raise UserError("train.init_parts and train.init_frozen need train.init_from.")

    @property
    def unit(self) -> str:
        """What the run counts."""
        return "updates" if self.num_updates else "frames"

    @property
    def length(self) -> int:
        """How far the run goes, in frames or in updates."""
        return self.num_updates or self.num_frames


LENGTHS = ("train.num_frames", "train.num_updates")
# Settings that a resumed run may change. The last six can make it differ from an unbroken one, by
# rounding or by which batches it draws.
ADJUSTABLE = frozenset({
    *LENGTHS,
    "train.log_every",
    "train.eval_every",
    "train.eval_episodes",
    "train.eval_max_steps",
    "train.eval_envs",
    "train.worker_timeout",
    "train.conditions",
    "train.checkpoint_every",
    "train.keep_weights",
    "train.num_workers",
    "ControlEnv.eval_angles",
    "C51.epsilon_eval",
    "WorldModelAgent.plans_in_evaluation",
    "train.threads",
    "train.xla",
    "train.prefetch",
    "train.replay_on_device",
    "train.updates_per_call",
    "Encoder.bfloat16",
})  # fmt: skip
