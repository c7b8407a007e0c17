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
from latentmdp.runs import machine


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
        num_workers: Processes that simulate beside the learner. 0 simulates in its process. -1
            takes one for each environment, as far as the job has cores to spare.
        threads: The learner's CPU threads. 0 uses every core.
        xla: Whether XLA compiles the update. None means on a GPU only.
        prefetch: Above 0, each tick's batches are drawn while the device works on the tick before,
            so they lack the newest step. None means on a GPU, or with replay on the device.
        replay_on_device: Whether the learner's device keeps a copy of the replay's frames. One call
            then acts and learns, and gathers its own batches. None means on a GPU only.
        updates_per_call: Updates wait until this many are due, and then go to the device in one
            call. None means those of one tick with replay on the device, and otherwise 1.
        eval_max_steps: The steps after which an evaluation episode is cut. None means 10,000, or
            the environment's own limit if that is longer.
        worker_timeout: The seconds after which a worker that has not answered ends the run.
        wrappers: Each is called on the environment in turn, as a Gymnasium wrapper's class is.
        conditions: Further environments to evaluate in, by name. Each is a gin file, or a list of
            bindings, that changes the run's own environment or its wrappers.
        init_from: The folder of a run from whose newest weights this one starts.
        init_parts: Which of them: those of the 'encoder', of the whole world 'model', or of the
            'agent' with its policy and critics.
        init_frozen: Whether those parts then stay as they are.
        eval_envs: How many of a context's evaluation episodes are played at once. More is faster.
        cpu_config: For a config that is meant for a GPU, the one to suggest where there is none.
        recency: Online replay draws this many more transitions for each row, and keeps the newest.
            At 0 all are as likely, so that a run's first ones are learned from most often.
    """

    env: Callable[..., gymnasium.Env] | None = None
    agent: Callable[..., Agent]
    seed: Count = 0
    num_frames: Size = 700_000
    warmup_frames: Count = 2000
    batch_size: Annotated[int, Range(2)] = 32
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
    num_workers: Annotated[int, Range(-1)] = -1
    threads: Annotated[int, Range(0, 1024)] = 0
    xla: bool | None = None
    prefetch: Count | None = None
    data: Source | None = None
    num_updates: Size | None = None
    replay_on_device: bool | None = None
    updates_per_call: Annotated[int, Range(1, 1024)] | None = None
    eval_max_steps: Size | None = None
    worker_timeout: Positive = 600.0
    wrappers: Sequence[Callable[..., gymnasium.Env]] = ()
    conditions: dict[str, str | Sequence[str]] | None = None
    init_from: str | None = None
    init_parts: Literal["encoder", "model", "agent"] = "encoder"
    init_frozen: bool = False
    eval_envs: Annotated[int, Range(1, 1024)] = 1
    cpu_config: str | None = None
    recency: Annotated[int, Range(0, 1024)] = 0

    def __post_init__(self) -> None:
        if self.num_workers < 0:
            most = max(self.num_envs, self.eval_envs)
            self.num_workers = max(1, min(most, machine.cores() - 1))
        if not self.init_from and (self.init_frozen or self.init_parts != "encoder"):
            raise UserError("train.init_parts and train.init_frozen need train.init_from.")
        if self.init_frozen and self.init_parts == "agent":
            raise UserError("With train.init_frozen, a whole 'agent' has nothing to learn.")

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
    "train.cpu_config",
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
