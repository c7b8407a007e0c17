"""Builds the environment, agent, data source and evaluator that a config describes."""

import contextlib
import dataclasses
import math
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

import gymnasium
import keras

from latentmdp import config, seeds
from latentmdp.agents.compiled import CompiledAgent
from latentmdp.data.online import OnlineReplay
from latentmdp.data.source import Saved
from latentmdp.donut.probes import Probes
from latentmdp.donut.samples import UniformSamples
from latentmdp.envs import slots
from latentmdp.envs.donut import DonutWorld
from latentmdp.envs.interface import Interface
from latentmdp.envs.observations import Reading
from latentmdp.envs.pool import Pool
from latentmdp.envs.recipe import Recipe
from latentmdp.errors import RunError, UserError
from latentmdp.evaluation.evaluator import Evaluator
from latentmdp.evaluation.returns import Returns
from latentmdp.networks.parts import Part
from latentmdp.runs import environments, estimate, machine, shipped, weight_limit  # noqa: F401  # It registers our classes.
from latentmdp.runs.batches import Batches
from latentmdp.runs.settings import Settings
from latentmdp.storage.checkpoints import Checkpoint
from latentmdp.storage.migrations import migrate

# Layers take their initialisers' seeds from Python's one generator, so threads must take turns.
_seeding = threading.RLock()


class Experiment:
    """Construction checks the settings and is quick. `build` then draws the weights.

    Use it in a `with` statement, which closes it afterwards. Meanwhile any configurable that a
    user's code calls gets this experiment's bindings.

    Args:
        given: The settings.
        set_threads: A process can set its threads only once, so one that opens many runs does not.
        first_format: Whether it is for a run folder of format 1, which reads observations its way.
        stored: A checkpoint's record of its data, so that a run opens without its dataset.

    Attributes:
        env: A spare environment, if the run has one.
        make_env: Makes more.
        interface: That of the data which it learns from.
        played: That of its environment, or without one that of its data.
        config: What was given.
        maker: Knows which of those bindings have been used.
        settings: The `train.*` bindings.
        agent: The agent, with its world model and its objectives.
        compiled: The agent with its weights, once `build` has drawn them.
        source: Where its batches come from.
        evaluator: What scores it.
    """

    def __init__(
        self,
        given: config.Config,
        set_threads: bool = True,
        first_format: bool = False,
        stored: Interface | None = None,
    ) -> None:
        self.env: gymnasium.Env | None = None
        self.make_env: Recipe | None = None
        given = environments.spelled_out(given)
        self.config, self.maker = given, config.Maker(given)
        self.import_folders = given.names.folders
        with _seeding, self.maker.active(), weight_limit.enforced(machine.free_memory()):
            self._construct(set_threads, first_format, stored)

    @classmethod
    def read(
        cls,
        gin_files: Sequence[str | Path],
        bindings: Sequence[str] = (),
        first_format: bool = False,
    ) -> Self:
        """The experiment of these files and further bindings."""
        return cls(config.read(gin_files, bindings), first_format=first_format)

    def __enter__(self) -> Self:
        self._exits = contextlib.ExitStack()
        self._exits.enter_context(self.maker.active())
        self._exits.callback(self.close)
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def _construct(self, set_threads: bool, first_format: bool, stored: Interface | None) -> None:
        settings: Settings = self.maker.make("train")
        self.settings = settings
        self.device, self._on_gpu = machine.choose_device(settings.threads if set_threads else 0)
        # Layers take their names from Keras's global state.
        keras.backend.clear_session(free_memory=False)
        with seeds.for_initializers(settings.seed, "layers"):
            self._assemble(first_format, stored)

    def _assemble(self, first_format: bool, stored: Interface | None) -> None:
        settings = self.settings
        given = self.maker.make("Observations")
        self._reading = Reading(None if first_format else given)
        offline = bool(settings.data and settings.data.offline)
        of_env = self._make_spare_env() if settings.env else None
        if offline and settings.data:
            self.interface = stored or settings.data.describe(Reading(given), of_env)
        elif of_env:
            self.interface = of_env
        else:
            raise UserError("train.env is not set. Bind it, or include a config that does.")
        spec = self.interface.spec(settings.frame_stack, given.stack_vectors and not first_format)
        limit = (stored or self.interface).episode_steps  # An evaluation may change the env's.
        self.agent = settings.agent(
            dataclasses.replace(spec, draws=settings.draws, offline=offline, episode_steps=limit)
        )
        if offline and of_env:
            self._check_env_fits_data(of_env)
        self.played = of_env if self.env and of_env else self.interface
        self.title = self.played.title
        self.fps: float = (self.env.metadata.get("render_fps") if self.env else None) or 30
        if self.env and (check := getattr(self.agent.model.encoder, "check", None)):
            check(
                slots.Slot(self.env, self._reading).run(slots.Reset(0))["pixels"], spec.frame_stack
            )
        self.source = settings.data or (OnlineReplay() if self.agent.acts else UniformSamples())
        self.source.prepare(settings, self.env, self.make_env, self.agent)
        self.evaluator = self._choose_evaluator()

    def _make_spare_env(self) -> Interface:
        recipe = environments.recipe(self.maker, self._reading, self.settings.num_workers)
        self.env = env = recipe()
        self.make_env = recipe.like(env)
        return slots.describe(env, self._reading)

    def _check_env_fits_data(self, of_env: Interface) -> None:
        """An environment that does not fit is let go, unless the run is to be evaluated in it."""
        if not (differences := self.interface.differences(of_env)):
            return
        if self.agent.acts and self.settings.eval_episodes:
            data, env = (", ".join(side) for side in zip(*differences, strict=True))
            raise UserError(
                f"The dataset has {data}, but {of_env.title} has {env}. Change the environment's "
                "bindings to match, or set train.env = None to train without evaluation."
            )
        assert self.env
        self.env.close()
        self.env = self.make_env = None

    def _choose_evaluator(self) -> Evaluator:
        if self.agent.acts and self.env and self.make_env:
            return Returns(self.env, self.make_env, self.settings, self._conditions())
        if self.settings.conditions:
            raise UserError("train.conditions needs a run with a policy and an environment.")
        if isinstance(self.env, DonutWorld):
            return Probes(self.env, self.agent, self.settings.seed)
        return Evaluator()

    def _conditions(self) -> dict[str, Recipe]:
        recipes = {}
        for name, given in environments.conditions(self.config).items():
            self.maker.keep(environments.selectors(given))
            workers = self.settings.num_workers
            recipes[name] = environments.recipe(config.Maker(given), self._reading, workers)
        return recipes

    def check_environments(self) -> None:
        """Reads the files that they need, and refuses a test condition that cannot work."""
        if self.env:
            slots.preload(self.env)
            self.evaluator.check()

    @contextlib.contextmanager
    def trying_out(self) -> Iterator[None]:
        """Refuses an environment whose first reset or step is not as it declares.

        A run with workers tries it in one, which goes on beside this block.
        """
        self.check_environments()
        if not (self.env and self.make_env):
            yield
        elif not self.settings.num_workers:
            with self.maker.active():
                slots.Slot(self.env, self._reading).run(slots.Trial())
            yield
        else:
            pool = Pool([self.make_env], 1, self.settings.worker_timeout)
            with contextlib.closing(pool):
                pool.send({0: slots.Trial()})
                yield
                pool.receive()

    def reused_parts(self) -> dict[str, Part]:
        """The parts that `train.init_from` starts, by name. The agent's need it to be built."""
        model, chosen = self.agent.model, self.settings.init_parts
        if chosen == "agent":
            return dict(self.compiled.parts)
        return model.parts() if chosen == "model" else {"encoder": model.encoder}

    @property
    def _wants_device(self) -> bool:
        """Whether the replay is to be on the learner's device."""
        wanted = self.settings.replay_on_device
        return self._on_gpu if wanted is None else wanted

    def _updates_per_call(self, on_device: bool) -> int:
        settings = self.settings
        if settings.updates_per_call or not on_device or self.source.offline:
            return settings.updates_per_call or 1
        return math.ceil(settings.num_envs * settings.updates_per_step)

    def memory_bytes(self) -> tuple[int, int]:
        """What its replay and its batches will take."""
        settings, agent = self.settings, self.agent
        waiting = 0 if self._wants_device else 2 * self._updates_per_call(False) - 1
        batch = machine.batch_bytes(
            settings.batch_size, agent.spec, agent.needs, self._on_gpu, waiting
        )
        copies = 2 if settings.replay_on_device and not self._on_gpu else 1
        return copies * self.source.memory_bytes(), batch

    def build(self) -> None:
        xla = self.settings.xla
        frozen = self.reused_parts().values() if self.settings.init_frozen else ()
        with _seeding, self.maker.active(), weight_limit.enforced(machine.free_memory()):
            self.compiled = CompiledAgent(
                self.agent, self.settings.seed, self._on_gpu if xla is None else xla, frozen
            )

    def open_source(self, saved: Saved | None) -> Batches:
        """Starts the data source, afresh or from a checkpoint. It must follow `build`."""
        settings, agent, on_device = self.settings, self.agent, False
        if settings.cpu_config and not self._on_gpu:
            repeat = slots.attribute(self.env, "action_repeat", 1) if self.env else 1
            estimate.warn_if_slow(settings, self.compiled, repeat)
        self.source.open(self.compiled, saved)
        count = self._updates_per_call(self._wants_device)
        if self._wants_device:
            # Beside the activations, an update needs their gradients and cuDNN's scratch space.
            sizes = settings.batch_size, agent.spec, agent.needs, False, count // 4
            on_device = self.source.move_to_device(self.compiled, 4 * machine.batch_bytes(*sizes))
        ahead = on_device or self._on_gpu if settings.prefetch is None else settings.prefetch > 0
        return Batches(self.source, settings, agent.needs, self._updates_per_call(on_device), ahead)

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
        if self.env:
            self.env.close()
