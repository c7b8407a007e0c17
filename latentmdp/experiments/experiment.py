"""Builds the environment, agent, data source and evaluator that a config describes."""

import contextlib
import dataclasses
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import keras

from latentmdp import config, seeds
from latentmdp.agents import Agent
from latentmdp.agents.compiled import CompiledAgent
from latentmdp.data.online import OnlineReplay
from latentmdp.data.source import Saved
from latentmdp.donut.probes import Probes
from latentmdp.donut.samples import UniformSamples
from latentmdp.envs import slots
from latentmdp.envs.donut import DonutWorld
from latentmdp.envs.recipe import Recipe
from latentmdp.errors import RunError, UserError
from latentmdp.evaluation.evaluator import Evaluator
from latentmdp.evaluation.returns import Returns
from latentmdp.experiments import shipped  # noqa: F401  # It registers our classes.
from latentmdp.experiments.settings import Settings
from latentmdp.hardware import (
    machine,  # It registers our classes.
    weight_limit,  # It registers our classes.
)
from latentmdp.storage.checkpoints import Checkpoint
from latentmdp.storage.migrations import migrate

# Layers take their initialisers' seeds from Python's one generator, so threads must take turns.
_seeding = threading.RLock()


class Experiment:
    """Construction checks the settings and is quick. `build` then draws the weights.

    Use it in a `with` statement, which closes it afterwards. Meanwhile any configurable that a
    user's code calls gets this experiment's bindings.

    Attributes:
        config: What was given.
        maker: Knows which of those bindings have been used.
        settings: The `train.*` bindings.
        agent: The agent, with its world model and its objectives.
        compiled: The agent with its weights, once `build` has drawn them.
        source: Where its batches come from.
        evaluator: What scores it.
    """

    def __init__(self, given: config.Config, set_threads: bool = True) -> None:
        """A process can set its threads only once, so one that opens many runs does not."""
        self.config, self.maker = given, config.Maker(given)
        self.import_folders = given.names.folders
        with _seeding, self.maker.active(), weight_limit.enforced(machine.free_memory()):
            self._construct(set_threads)

    @classmethod
    def read(cls, gin_files: Sequence[str | Path], bindings: Sequence[str] = ()) -> Self:
        """The experiment of these files and further bindings."""
        return cls(config.read(gin_files, bindings))

    def __enter__(self) -> Self:
        self._exits = contextlib.ExitStack()
        self._exits.enter_context(self.maker.active())
        self._exits.callback(self.close)
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def _construct(self, set_threads: bool) -> None:
        settings: Settings = self.maker.make("train")
        self.settings = settings
        self.device, self._on_gpu = machine.choose_device(settings.threads if set_threads else 0)
        # Layers take their names and their initialisers' seeds from Keras's global state.
        keras.backend.clear_session(free_memory=False)
        keras.utils.set_random_seed(seeds.derive(settings.seed, "layers"))
        self.make_env = Recipe(config.Factory(self.maker, self.config["train.env"].name))
        if settings.num_workers and (names := self.make_env.factory.from_script()):
            raise UserError(
                f"Workers cannot import {names[0]} from the running script. Move it into a "
                "module, or set train.num_workers = 0."
            )
        self.env = self.make_env()
        self.title: str = slots.attribute(self.env, "name", type(self.env.unwrapped).__name__)
        self.fps: float = self.env.metadata.get("render_fps") or 30
        spec = slots.describe(self.env, settings.frame_stack)
        self.agent = settings.agent(dataclasses.replace(spec, draws=settings.draws))
        if check := getattr(self.agent.model.encoder, "check", None):
            check(slots.run(self.env, slots.Reset(0))["pixels"], spec.frame_stack)
        self.source = settings.data or (OnlineReplay() if self.agent.acts else UniformSamples())
        self.source.prepare(settings, self.env, self.make_env, self.agent)
        self.evaluator = self._choose_evaluator()
        self._on_device = False

    def _choose_evaluator(self) -> Evaluator:
        seed = self.settings.seed
        if self.agent.acts:
            return Returns(self.env, self.make_env, seed, self.settings.num_workers)
        if isinstance(self.env, DonutWorld):
            return Probes(self.env, self.agent, seed)
        return Evaluator()

    @property
    def prefetch(self) -> int:
        """How many batches are sampled ahead."""
        if self.settings.prefetch is not None:
            return self.settings.prefetch
        if self.settings.fresh_contexts or self._on_device:
            return 0
        return int(self._on_gpu or self._gains_by_overlap)

    @property
    def overlaps(self) -> bool:
        """Whether each update begins while the agent is still acting."""
        return self._gains_by_overlap and self.prefetch > 0

    @property
    def _gains_by_overlap(self) -> bool:
        """Whether the agent acts between updates, and an update is just gradients and steps."""
        settings, plain = self.settings, self.agent.acts and type(self.agent).learn is Agent.learn
        between = settings.updates_per_step * settings.num_envs < 1
        return plain and between and settings.updates_per_call == 1

    def memory_bytes(self) -> tuple[int, int]:
        """What its replay and its batches will take."""
        settings, agent = self.settings, self.agent
        waiting = self.prefetch + 2 * (settings.updates_per_call - 1)
        batch = machine.batch_bytes(
            settings.batch_size, agent.spec, agent.needs, self._on_gpu, waiting
        )
        copies = 2 if settings.replay_on_device and not self._on_gpu else 1
        return copies * self.source.memory_bytes(), batch

    def build(self) -> None:
        xla = self.settings.xla
        with _seeding, self.maker.active(), weight_limit.enforced(machine.free_memory()):
            self.compiled = CompiledAgent(
                self.agent, self.settings.seed, self._on_gpu if xla is None else xla
            )

    def open_source(self, saved: Saved | None) -> None:
        """Starts the data source, afresh or from a checkpoint. It must follow `build`."""
        self.source.open(self.compiled, saved)
        wanted, agent = self.settings.replay_on_device, self.agent
        if self._on_gpu if wanted is None else wanted:
            # Beside the activations, an update needs their gradients and cuDNN's scratch space.
            update = machine.batch_bytes(self.settings.batch_size, agent.spec, agent.needs, False)
            self._on_device = self.source.move_to_device(self.compiled, 4 * update)

    def restore(self, checkpoint: Checkpoint) -> None:
        """Loads the agent's weights, targets and optimisers."""
        stored = migrate(checkpoint.group("agent"), self.compiled)
        variables = self.compiled.variables()
        shapes = {(name, tuple(variable.shape)) for name, variable in variables.items()}
        if odd := shapes ^ {(name, array.shape) for name, array in stored.items()}:
            raise RunError(f"{checkpoint.path} does not fit this agent: {min(odd)[0]} differs.")
        for name, variable in variables.items():
            variable.assign(stored[name])

    def close(self) -> None:
        self.source.close()
        self.evaluator.close()
        self.env.close()
