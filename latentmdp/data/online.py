"""The data source of online learning: the agent acts, and its steps are kept in replay."""

import dataclasses
import logging
import math
from typing import Any

import gin
import gymnasium
import numpy as np

from latentmdp import seeds
from latentmdp.agents import Agent
from latentmdp.agents.compiled import Acting, CompiledAgent, Reply
from latentmdp.data import device_frames
from latentmdp.data.rollout import Player
from latentmdp.data.sampling import Draw, Sampler
from latentmdp.data.source import DataSettings, Labelled, Saved, Source, draw_labelled
from latentmdp.envs import slots
from latentmdp.envs.pool import Pool
from latentmdp.errors import UserError
from latentmdp.spec import Needs, Window
from latentmdp.storage.ring import Ring

log = logging.getLogger(__name__)


@dataclasses.dataclass
class _Episode:
    """A stream's episode in progress. Its number and actions are enough to rebuild it."""

    number: int = 0
    actions: list[np.ndarray] = dataclasses.field(default_factory=list)
    score: float = 0.0
    over: bool = False


@gin.register
class OnlineReplay(Source):
    """In each tick every environment takes one step, or resets if its episode ended.

    Its settings are `train.*` bindings, such as `train.replay_capacity` and `train.num_envs`.
    """

    ring: Ring

    def __init__(self) -> None:
        self._pool: Pool | None = None
        self._flags_success = False
        self._actions: Any = None  # Those of a tick that has started and has not finished.

    def prepare(
        self,
        settings: DataSettings,
        env: gymnasium.Env | None,
        make_env: slots.EnvFactory | None,
        agent: Agent,
    ) -> None:
        assert env and make_env
        self._settings, self._env, self._make_env, self._agent = settings, env, make_env, agent
        spec, streams = agent.spec, settings.num_envs
        self._repeat: int = slots.attribute(env, "action_repeat", 1)
        self._steps, self.prefetches = 0, self.prefetches and not settings.fresh_contexts
        self._episodes = [_Episode() for _ in range(streams)]

        if not agent.acts:
            raise UserError(f"OnlineReplay needs an agent that acts, not {type(agent).__name__}.")
        if settings.num_updates:
            raise UserError(
                "A run that acts is as long as train.num_frames. train.num_updates is for data "
                "sources without frames."
            )
        if settings.draws > 1:
            raise UserError("train.draws must be 1: replay has one next state for each step.")
        row = slots.Slot(env, getattr(make_env, "reading", None)).blank_row()
        if settings.fresh_contexts and not (hasattr(env, "rerender") and spec.views > 1):
            raise UserError("train.fresh_contexts needs a ControlEnv with two views.")
        capacity = math.ceil(settings.replay_capacity / streams)
        if capacity < (least := spec.frame_stack + agent.needs.steps + 1):
            raise UserError(
                f"train.replay_capacity must be at least {least * streams} to hold a window from "
                f"each environment, not {settings.replay_capacity}."
            )
        self._has_pose = "pose" in row
        self._run_ticks = math.ceil(settings.num_frames / self._repeat / streams) + 1
        self._no_action = np.array(0) if spec.discrete else np.zeros(spec.actions, np.float32)
        example = self._tick([row] * streams, [self._no_action] * streams)
        self.ring = Ring(capacity, {name: np.array(x) for name, x in example.items()})
        self._sampler = Sampler(
            self.ring, spec, streams, settings.episodes_per_block, recency=settings.recency
        )

    @property
    def progress(self) -> int:
        return self._steps * self._repeat

    @property
    def updates_due(self) -> int:
        if not self._sampler.ready(self._agent.needs):
            return 0
        steps = max(0, self.progress - self._settings.warmup_frames) / self._repeat
        return int(steps * self._settings.updates_per_step)

    def memory_bytes(self) -> int:
        return min(self.ring.size, self._run_ticks) * self.ring.tick_bytes

    def open(self, agent: CompiledAgent, saved: Saved | None) -> None:
        count, settings = len(self._episodes), self._settings
        self._pool = Pool([self._make_env] * count, settings.num_workers, settings.worker_timeout)
        self._player = Player(self._pool, count, agent)
        # At worst, every other tick is a reset.
        self.ring.allocate(max(2 * self._run_ticks + 1, int(saved.state["ticks"]) if saved else 0))
        if saved:
            self._restore(saved)
        else:
            first = self._player.run({stream: self._reset(stream, 0) for stream in range(count)})
            self.ring.add(self._tick(list(first.values()), [self._no_action] * count))

    def move_to_device(self, agent: CompiledAgent, spare_bytes: int) -> bool:
        if self._settings.fresh_contexts:
            return device_frames.stay("train.fresh_contexts renders each batch there")
        moved = device_frames.move(self.ring, self._sampler, agent, spare_bytes)
        self._player.stacking = not moved
        return moved

    def lag(self) -> None:
        if self.ring.size > self._agent.spec.frame_stack + self._agent.needs.steps + 1:
            self._sampler.lag = 1
        else:
            self.prefetches = False

    def acting(self) -> Acting | None:
        if self.progress < self._settings.warmup_frames or self._actions is not None:
            return None
        places = None if self._player.stacking else self._sampler.newest_stacks()
        return self._player.acting(self._generator(), self.progress, places)

    def start_tick(self, reply: Reply | None = None) -> None:
        if reply:
            self._actions, self._player.memory = reply.actions, reply.memory
        elif self._actions is None:
            self._actions = self._agent.spec.random_actions(self._generator(), len(self._episodes))
        commands = {
            stream: self._reset(stream, episode.number + 1)
            if episode.over
            else self._actions[stream]
            for stream, episode in enumerate(self._episodes)
        }
        self._player.send(commands)

    def finish_tick(self) -> list[float]:
        rows, scores, flags = self._player.receive(), [], []
        for stream, episode in enumerate(self._episodes):
            if episode.over:
                self._episodes[stream] = _Episode(episode.number + 1)
                continue
            self._steps += 1
            episode.actions.append(self._actions[stream])
            episode.score += float(rows[stream]["score"])
            episode.over = bool(rows[stream]["last"])
            if episode.over:
                scores.append(episode.score)
                flags.append(float(rows[stream]["success"]))
        # Some environments speak up only on success, so after that silence is a failure.
        self._flags_success |= not all(map(math.isnan, flags))
        self.successes = tuple(float(x > 0) for x in flags) if self._flags_success else ()
        self.ring.add(self._tick(list(rows.values()), self._actions))
        self._actions = None
        return scores

    def sample(self, rng: np.random.Generator, size: int, needs: Needs) -> Window:
        draw = self._sampler.draw(rng, size, needs)
        window = self._sampler.read(draw, needs)
        if self._settings.fresh_contexts and needs.views > 1:
            self._render_second_view(window, draw, rng, needs)
        return window

    def sample_ahead(self, rng: np.random.Generator, size: int, needs: Needs) -> Window:
        return self._sampler.read(self._sampler.draw(rng, size, needs, ahead=1), needs)

    def labelled(self, rng: np.random.Generator) -> Labelled | None:
        return draw_labelled(self.ring, self._sampler, rng) if self._has_pose else None

    def state(self) -> dict[str, Any]:
        actions = {
            f"actions{stream}": np.array(episode.actions, self._no_action.dtype)
            for stream, episode in enumerate(self._episodes)
        }
        memory = {f"memory/{name}": x for name, x in self._player.memory.items()}
        return (
            actions
            | memory
            | ({} if self._actions is None else {"chosen": self._actions})
            | {
                "steps": self._steps,
                "flags_success": self._flags_success,
                "ticks": self.ring.stop,
                "episode": [episode.number for episode in self._episodes],
                "score": [episode.score for episode in self._episodes],
                "over": [episode.over for episode in self._episodes],
            }
        )

    def close(self) -> None:
        if self._pool:
            self._pool.close()

    def _generator(self) -> np.random.Generator:
        return seeds.generator(self._settings.seed, "act", self.ring.stop)

    def _reset(self, stream: int, episode: int) -> slots.Reset:
        seed, block = self._settings.seed, episode // self._settings.episodes_per_block
        options = {"context_seed": seeds.derive(seed, "context", stream, block)}
        has_context = self._agent.spec.context_size or self._agent.spec.views > 1
        episode_seed = seeds.derive(seed, "episode", stream, episode)
        return slots.Reset(episode_seed, options if has_context else None)

    def _tick(self, rows: list[slots.Row], actions: Any) -> dict[str, Any]:
        kept = ["pixels", "context", "reward", "terminal", "last"]
        kept += ["pose"] if self._has_pose else []
        return {name: [row[name] for row in rows] for name in kept} | {
            "action": np.array(actions, self._no_action.dtype),
            "episode": np.array([episode.number for episode in self._episodes], np.int32),
            "step": np.array([len(episode.actions) for episode in self._episodes], np.int32),
        }

    def _restore(self, saved: Saved) -> None:
        state = saved.state
        self._flags_success = bool(state.get("flags_success", False))
        for start, rows in saved.replay:
            self.ring.restore(start, rows)
        self._steps, self._actions = int(state["steps"]), state.get("chosen")
        for stream, episode in enumerate(self._episodes):
            episode.number = int(state["episode"][stream])
            episode.actions = list(state[f"actions{stream}"])
            episode.score, episode.over = float(state["score"][stream]), state["over"][stream]
        self._catch_up()
        self._player.memory = {name: state[f"memory/{name}"] for name in self._player.memory}

    def _catch_up(self) -> None:
        """Repeats each episode's actions. Simulators' own snapshots leave parts of them out."""
        episodes, rows = dict(enumerate(self._episodes)), self._player.rows
        self._player.run({s: self._reset(s, e.number) for s, e in episodes.items()})
        for step in range(max(len(episode.actions) for episode in self._episodes)):
            actions = {s: e.actions[step] for s, e in episodes.items() if step < len(e.actions)}
            self._player.run({s: a for s, a in actions.items() if not rows[s]["last"]})
        stored = self.ring.read("pixels", np.array(self.ring.stop - 1), np.array(list(rows)))
        if not np.array_equal(stored, [row["pixels"] for row in rows.values()]):
            log.warning(
                "The simulator did not repeat its episode exactly, as happens on another machine "
                "or version. The run goes on, but will differ from an unbroken one."
            )
        for stream, row in rows.items():
            episodes[stream].over |= bool(row["last"])

    def _render_second_view(
        self, window: Window, draw: Draw, rng: np.random.Generator, needs: Needs
    ) -> None:
        ticks, streams = self._sampler.frame_ticks(draw, needs)[0], draw.stream[:, None]
        poses, steps = (self.ring.read(name, ticks, streams) for name in ("pose", "step"))
        episodes = self.ring.read("episode", draw.tick, draw.stream)
        context_seeds = rng.integers(2**31, size=len(ticks))
        if needs.shared_contexts:
            context_seeds = context_seeds[draw.group]
        rerender = self._env.rerender  # type: ignore[attr-defined]
        vectors = self._agent.spec.older_size + self._agent.spec.vector_size
        for row, context_seed in enumerate(context_seeds):
            seed = self._reset(draw.stream[row], episodes[row]).seed
            pixels, context = rerender(seed, poses[row], steps[row] * self._repeat, context_seed)
            window.pixels[row, :, 1] = pixels
            window.context[row, :, 1, vectors : vectors + len(context)] = context
