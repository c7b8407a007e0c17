"""An agent made ready to run: its weights, its optimisers and its compiled functions."""

import contextlib
import logging
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np
import tensorflow as tf
import threadpoolctl

from latentmdp import seeds
from latentmdp.agents import diagnostics, weights
from latentmdp.agents.base import Agent, Memory, Scalars, Step
from latentmdp.agents.optimization import Adam, Optimizers, follow, without_branches
from latentmdp.agents.packed_calls import PackedCalls
from latentmdp.agents.tally import Tally
from latentmdp.networks import kernels, modes, parts
from latentmdp.objectives import Batch
from latentmdp.spec import ROW_ERRORS, Window

_CHUNK = 64  # States that are encoded at once outside an update, to bound the memory.

log = logging.getLogger(__name__)


class Acting(NamedTuple):
    """The arguments of `Agent.policy`, as arrays."""

    step: Step
    memory: Memory


class Updates(NamedTuple):
    """Consecutive updates that go to the device together."""

    windows: Window  # Each field has a first axis of updates.
    first: int  # The number of the first.
    frames: int


class Reply(NamedTuple):
    """What comes back from a tick. A field is None where the tick had no part that gives it."""

    actions: Any
    memory: Any
    errors: Any  # [updates, batch], if the rows had weights.
    finite: Any  # Whether all updates so far have had finite scalars.


class StoredFrames(Protocol):
    """A replay's frames on the device, as `DeviceFrames` keeps them."""

    write: Callable[..., None]
    gather: Callable[..., tf.Tensor]

    def newest(self) -> tuple[np.ndarray, np.ndarray]: ...

    def catch_up(self) -> None: ...


class CompiledAgent:
    """What the loop and the evaluation call. It takes and returns arrays.

    Args:
        agent: It must not have been compiled before.
        seed: The run's. The first weights and every update's random numbers derive from it.
        xla: Whether XLA compiles the update and the policy.
        frozen: Layers whose weights no optimiser may change.

    Attributes:
        parts: The layers and variables that are saved, by name.
        optimizers: One for each of the agent's groups.
        tally: The means of the ticks' scalars.
        stored_frames: If a data source keeps its frames on the device, they are here.
    """

    def __init__(self, agent: Agent, seed: int, xla: bool, frozen: Iterable[Any] = ()) -> None:
        self.agent, self.spec, self._seed = agent, agent.spec, seed
        self.tally, self._xla = Tally(), xla
        self.stored_frames: StoredFrames | None = None
        with (
            seeds.for_initializers(seed, "weights"),
            kernels.without_xla(),  # Two rows are not worth compiling for.
            # BLAS's threads spin, so orthogonal weights took minutes where runs shared a machine.
            threadpoolctl.threadpool_limits(1, "blas"),
        ):
            window = weights.made_up_window(self.spec, agent.needs)
            batch = self.batch(window, tf.constant(self.key("update", 0)), tf.zeros([]))
            weights.call_every_layer(agent, batch, self.initial_memory(2))
        for layer in frozen:
            layer.trainable = False
        self.parts = weights.find_parts(agent)
        for target, online in agent.targets():
            follow(target, online)
        self.optimizers = Optimizers({k: Adam(group) for k, group in agent.groups().items()})
        weights.check_groups(self.optimizers, self.parts)
        self._update = kernels.program(self._traced_update, xla)
        self._tick = PackedCalls(self._traced_tick, lambda f: kernels.program(f, xla))
        self._latents = kernels.program(self._traced_latents, xla=False)
        self._diagnose = kernels.program(self._traced_diagnostics, xla=False)

    def tick(self, acting: Acting | None, updates: Updates | None) -> Callable[[], Reply]:
        """One call to the device: it stores the newest frames, acts, and then makes the updates.

        A GPU goes on with it meanwhile. What this returns waits for the reply.
        """
        fresh = self.stored_frames.newest() if self.stored_frames else None
        if not updates:
            return self._tick(fresh, acting, None)
        counts = range(updates.first, updates.first + len(updates.windows.length))
        keys = np.stack([self.key("update", count) for count in counts])
        return self._tick(fresh, acting, (updates.windows, keys, np.float32(updates.frames)))

    def update(self, window: Window, count: int, frames: int) -> Scalars:
        """Takes learning step number `count` alone, and returns its scalars."""
        return self._update(self._present(window), self.key("update", count), np.array(frames, "f"))

    def acting(
        self,
        state: tuple[np.ndarray, np.ndarray],
        first: np.ndarray,
        memory: Memory,
        rng: np.random.Generator,
        frames: int | None,
    ) -> Acting:
        """What the policy is asked for a batch of (pixels, context).

        It explores as it should after `frames` of training, or is evaluated if that is None.
        """
        seed = rng.spawn(1)[0].integers(2**31, size=2, dtype=np.int32)
        noise = self.agent.noise(rng, len(first), frames)
        step = Step(*state, first, frames is None, np.array(frames or 0, np.float32), seed, noise)
        return Acting(step, memory)

    def act(self, *question: Any) -> tuple[np.ndarray, Memory]:
        """The actions and the next memory, for the arguments of `acting`."""
        reply = self._tick(None, self.acting(*question), None)()
        return reply.actions, reply.memory

    def initial_memory(self, count: int) -> Memory:
        """The memory of `count` environments that have each just begun an episode."""
        return {name: np.stack([x] * count) for name, x in self.agent.initial_memory().items()}

    def diagnose(self, window: Window, frames: int) -> dict[str, float]:
        """Measures the representation on a window of independent rows. It changes nothing."""
        key = self.key("diagnose", frames)
        scalars = self._diagnose(self._present(window), key, np.array(frames, np.float32))
        return {name: float(value) for name, value in scalars.items()}

    def latents(self, window: Window) -> np.ndarray:
        """The flat latent of each row's first state and view, without augmentation."""
        window = self._present(window)
        pixels, context = window.pixels[:, : self.spec.frame_stack, 0], window.context[:, 0, 0]
        return self.encode(pixels, context).reshape(len(pixels), -1)

    def encode(self, pixels: np.ndarray, context: np.ndarray) -> np.ndarray:
        """The latent of each of any number of states."""
        chunks = (slice(row, row + _CHUNK) for row in range(0, len(pixels), _CHUNK))
        return np.concatenate([self._latents(pixels[rows], context[rows]) for rows in chunks])

    def variables(self) -> dict[str, Any]:
        """Everything that learning changes, by its name in a checkpoint."""
        named = parts.named_variables(self.parts)
        names = {id(variable): name for name, variable in named.items()}
        for group, optimizer in self.optimizers.items():
            named |= {f"{group}/{name}": slot for name, slot in optimizer.slots(names).items()}
        return named

    def key(self, stream: str, count: int) -> np.ndarray:
        """The stateless seed for one use of a named stream."""
        return np.array([seeds.derive(self._seed, stream), count % 2**31], np.int32)

    def batch(
        self, window: Window, key: tf.Tensor, frames: tf.Tensor, training: bool = False
    ) -> Batch:
        """Wraps a window for the agent and its objectives."""
        agent, window = self.agent, Window(*map(tf.convert_to_tensor, window))
        window = window._replace(pixels=self._gathered(window.pixels))
        if agent.reward_scale != 1:
            window = window._replace(reward=agent.reward_scale * window.reward)
        settings = agent.discount, agent.augmentation, training, agent.starts
        return Batch(window, agent.model, agent.heads, key, frames, *settings)

    def _present(self, window: Window) -> Window:
        """The window, once the device has any frames that it names."""
        if self.stored_frames:
            self.stored_frames.catch_up()
        return window

    def _gathered(self, pixels: tf.Tensor) -> tf.Tensor:
        if pixels.dtype == tf.uint8 or not self.stored_frames:
            return pixels
        return self.stored_frames.gather(pixels)

    def _traced_tick(self, fresh: Any, acting: Acting | None, updates: Any) -> Reply:
        if self._xla and updates:
            log.info("Compiling the update. This can take a few minutes.")
        actions = memory = errors = None
        if fresh and self.stored_frames:
            self.stored_frames.write(*fresh)
        if acting:
            step = acting.step._replace(pixels=self._gathered(acting.step.pixels))
            actions, memory = self.agent.policy(step, acting.memory)
        if updates:
            with without_branches() if self.stored_frames else contextlib.nullcontext():
                errors = self._traced_updates(*updates)
        return Reply(actions, memory, errors, tf.identity(self.tally.finite))

    def _traced_updates(self, windows: Window, keys: tf.Tensor, frames: tf.Tensor) -> Any:
        names: list[str] = []  # They are known only once the loop's body has been traced.

        def update(given: tuple[Window, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
            scalars = self._traced_update(*given, frames)
            errors = scalars.pop(ROW_ERRORS, tf.zeros(0))
            names[:] = sorted(scalars)
            return tf.stack([tf.cast(scalars[name], tf.float32) for name in names]), errors

        # The frames are gathered first, so that XLA has no cause to copy the replay into its loop.
        given = windows._replace(pixels=self._gathered(windows.pixels)), keys
        if keys.shape[0] == 1:
            alone = tf.nest.map_structure(lambda x: tf.squeeze(x, 0), given)
            rows, errors = (x[None] for x in update(alone))
        else:
            types = tf.float32, tf.float32
            rows, errors = tf.map_fn(
                update, given, parallel_iterations=1, fn_output_signature=types
            )
        self.tally.add_traced(names, rows)
        return errors if errors.shape[1] else None

    def _traced_update(self, window: Window, key: tf.Tensor, frames: tf.Tensor) -> Scalars:
        batch = self.batch(window, key, frames, training=True)
        modes.run(lambda: self.agent.learn(batch, self.optimizers), training=True)
        self.agent.move_targets(batch.count)
        return batch.recorded

    def _traced_latents(self, pixels: tf.Tensor, context: tf.Tensor) -> tf.Tensor:
        return self.agent.model.encode(self._gathered(pixels), context).latent

    def _traced_diagnostics(self, window: Window, key: tf.Tensor, frames: tf.Tensor) -> Scalars:
        return diagnostics.measure(self.agent, self.batch(window, key, frames))
