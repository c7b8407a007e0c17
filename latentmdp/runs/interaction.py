"""Experience from acting in environments, kept in replay."""

import dataclasses
import logging
import math
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from latentmdp import seeds
from latentmdp.agents.base import Agent
from latentmdp.analysis.linear_probes import held_out_r2
from latentmdp.envs import slots
from latentmdp.envs.pool import Pool
from latentmdp.errors import UserError
from latentmdp.replay.ring import Ring
from latentmdp.replay.sampling import Draw, Sampler
from latentmdp.runs.checkpoints import Checkpoint
from latentmdp.runs.evaluation import Evaluator
from latentmdp.runs.experience import Evaluation
from latentmdp.runs.settings import Settings
from latentmdp.spec import Needs, Window

# The probes read this many batches of this size. They score every fourth stretch of ticks, since
# neighbouring steps are too alike for one of them to test a fit to the other.
_PROBE_BATCHES, _PROBE_ROWS, _PROBE_STRETCH = 16, 64, 50

log = logging.getLogger(__name__)


@dataclasses.dataclass
class _Episode:
    """A stream's episode in progress. Its number and actions are enough to rebuild it."""

    number: int = 0
    actions: list[np.ndarray] = dataclasses.field(default_factory=list)
    score: float = 0.0
    over: bool = False


class Interaction:
    """An `Experience`. In each tick every environment takes one step, or resets if it ended."""

    evaluates_at_start = False

    def __init__(
        self, settings: Settings, env: gymnasium.Env, make_env: slots.EnvFactory, agent: Agent
    ) -> None:
        """`env` is a spare environment, which is never stepped for training."""
        self._settings, self._env, self._make_env, self._agent = settings, env, make_env, agent
        spec, streams = agent.spec, settings.num_envs
        self._repeat: int = slots.attribute(env, "action_repeat", 1)
        self._steps = 0
        self._episodes = [_Episode() for _ in range(streams)]
        self._pool: Pool | None = None
        self._evaluator = Evaluator(settings, env, make_env, agent)

        if settings.draws > 1:
            raise UserError("train.draws must be 1: replay has one next state for each step.")
        row = slots.run(env, slots.Reset(0))
        if settings.fresh_contexts and not (hasattr(env, "rerender") and spec.views > 1):
            raise UserError("train.fresh_contexts needs a ControlEnv with two views.")
        if settings.fresh_contexts and settings.prefetch:
            raise UserError("train.prefetch must be 0 with train.fresh_contexts, which renders.")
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
        self.ring = Ring(capacity, example)
        self._sampler = Sampler(self.ring, spec, streams, settings.episodes_per_block)

    @property
    def frames(self) -> int:
        return self._steps * self._repeat

    @property
    def updates_due(self) -> int:
        if not self._sampler.ready(self._agent.needs):
            return 0
        steps = max(0, self.frames - self._settings.warmup_frames) / self._repeat
        return int(steps * self._settings.updates_per_step)

    def memory_bytes(self) -> int:
        return min(self.ring.size, self._run_ticks) * self.ring.tick_bytes

    def open(self, checkpoint: Checkpoint | None) -> None:
        self._pool = Pool([self._make_env] * len(self._episodes), self._settings.num_workers)
        state = checkpoint.group("experience") if checkpoint else None
        # At worst, every other tick is a reset.
        self.ring.allocate(max(2 * self._run_ticks + 1, int(state["ticks"]) if state else 0))
        if checkpoint and state:
            for start, rows in checkpoint.replay():
                self.ring.restore(start, rows)
            self._steps = int(state["steps"])
            for stream, episode in enumerate(self._episodes):
                episode.number = int(state["episode"][stream])
                episode.actions = list(state[f"actions{stream}"])
                episode.score, episode.over = float(state["score"][stream]), state["over"][stream]
        first = self._pool.run({s: self._reset(s, e.number) for s, e in enumerate(self._episodes)})
        if state:
            self._catch_up(first)
        else:
            self.ring.add(self._tick(list(first.values()), [self._no_action] * len(first)))

    def start_tick(self) -> None:
        assert self._pool
        self._actions = self._choose_actions()
        commands = {
            stream: self._reset(stream, episode.number + 1)
            if episode.over
            else self._actions[stream]
            for stream, episode in enumerate(self._episodes)
        }
        self._pool.send(commands)

    def finish_tick(self) -> list[float]:
        assert self._pool
        rows, scores = self._pool.receive(), []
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
        self.ring.add(self._tick(list(rows.values()), self._actions))
        return scores

    def sample(self, rng: np.random.Generator, size: int, needs: Needs) -> Window:
        draw = self._sampler.draw(rng, size, needs)
        window = self._sampler.read(draw, needs)
        if self._settings.fresh_contexts and needs.views > 1:
            self._render_second_view(window, draw, rng, needs)
        return window

    def probe(self, rng: np.random.Generator) -> dict[str, float]:
        if not self._has_pose:
            return {}
        draws = [self._sampler.draw(rng, _PROBE_ROWS, Needs()) for _ in range(_PROBE_BATCHES)]
        latent = np.concatenate(
            [self._agent.latents(self._sampler.read(d, Needs())) for d in draws]
        )
        tick, stream, _ = map(np.concatenate, zip(*draws, strict=True))
        held_out, scores = tick // _PROBE_STRETCH % 4 == 0, {}
        for name, ticks in (("pose", tick), ("reward", tick + 1)):
            target = self.ring.read(name, ticks, stream).reshape(len(tick), -1)
            known = np.isfinite(target).all(1) & np.isfinite(latent).all(1)
            if (score := held_out_r2(latent[known], target[known], held_out[known])) is not None:
                scores[f"probe/{name}_r2"] = score
        return scores

    def evaluate(self, frames: int, cancelled: Callable[[], bool]) -> Evaluation | None:
        return self._evaluator.run(frames, cancelled)

    def state(self) -> dict[str, Any]:
        actions = {
            f"actions{stream}": np.array(episode.actions, self._no_action.dtype)
            for stream, episode in enumerate(self._episodes)
        }
        return actions | {
            "steps": self._steps,
            "ticks": self.ring.stop,
            "episode": [episode.number for episode in self._episodes],
            "score": [episode.score for episode in self._episodes],
            "over": [episode.over for episode in self._episodes],
        }

    def close(self) -> None:
        if self._pool:
            self._pool.close()
        self._evaluator.close()

    def _reset(self, stream: int, episode: int) -> slots.Reset:
        seed, block = self._settings.seed, episode // self._settings.episodes_per_block
        options = {"context_seed": seeds.derive(seed, "context", stream, block)}
        has_context = self._agent.spec.context_size or self._agent.spec.views > 1
        episode_seed = seeds.derive(seed, "episode", stream, episode)
        return slots.Reset(episode_seed, options if has_context else None)

    def _choose_actions(self) -> np.ndarray:
        spec, count = self._agent.spec, len(self._episodes)
        rng = seeds.generator(self._settings.seed, "act", self.ring.stop)
        if self.frames < self._settings.warmup_frames:
            return spec.random_actions(rng, count)
        streams, now = np.arange(count), np.full(count, self.ring.stop - 1)
        elapsed = self.ring.read("step", now, streams)[:, None]
        ticks = now[:, None] + np.maximum(np.arange(1 - spec.frame_stack, 1), -elapsed)
        pixels = self.ring.read("pixels", ticks, streams[:, None], views=1)[:, :, 0]
        return self._agent.act(
            pixels, self.ring.read("context", now, streams)[:, 0], rng, self.frames
        )

    def _tick(self, rows: list[slots.Row], actions: Any) -> dict[str, np.ndarray]:
        kept = ["pixels", "context", "reward", "terminal", "last"]
        kept += ["pose"] if "pose" in rows[0] else []
        return {name: np.stack([row[name] for row in rows]) for name in kept} | {
            "action": np.array(actions, self._no_action.dtype),
            "episode": np.array([episode.number for episode in self._episodes], np.int32),
            "step": np.array([len(episode.actions) for episode in self._episodes], np.int32),
        }

    def _catch_up(self, rows: dict[int, slots.Row]) -> None:
        """Repeats each episode's actions. Simulators' own snapshots leave parts of them out."""
        assert self._pool
        episodes = dict(enumerate(self._episodes))
        for step in range(max(len(episode.actions) for episode in self._episodes)):
            actions = {s: e.actions[step] for s, e in episodes.items() if step < len(e.actions)}
            rows |= self._pool.run({s: a for s, a in actions.items() if not rows[s]["last"]})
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
        for row, context_seed in enumerate(context_seeds):
            seed = self._reset(draw.stream[row], episodes[row]).seed
            pixels, context = rerender(seed, poses[row], steps[row] * self._repeat, context_seed)
            window.pixels[row, :, 1], window.context[row, :, 1, : len(context)] = pixels, context
