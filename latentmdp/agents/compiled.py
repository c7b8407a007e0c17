"""An agent made ready to run: its weights, its optimisers and its compiled functions."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from latentmdp import seeds
from latentmdp.agents import diagnostics
from latentmdp.agents.base import Agent, Memory, Scalars, Step
from latentmdp.agents.direct_calls import DirectCalls
from latentmdp.agents.optimization import Adam, Optimizers, follow
from latentmdp.errors import UserError
from latentmdp.networks import kernels, modes, parts
from latentmdp.objectives import Batch
from latentmdp.objectives.stretches import Stretches
from latentmdp.spec import Needs, Spec, Window

_CHUNK = 64  # States that are encoded at once outside an update, to bound the memory.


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
        stored_frames: If a data source keeps its frames on the device, they are here.
    """

    def __init__(self, agent: Agent, seed: int, xla: bool, frozen: Iterable[Any] = ()) -> None:
        self.agent, self.spec, self._seed = agent, agent.spec, seed
        self.stored_frames: tf.Variable | None = None
        keras.utils.set_random_seed(seeds.derive(seed, "weights"))
        with kernels.without_xla():  # Two rows are not worth compiling for.
            self._call_every_layer()
        for layer in frozen:
            layer.trainable = False
        self.parts = _find_parts(agent)
        for target, online in agent.targets():
            follow(target, online)
        self.optimizers = Optimizers({k: Adam(group) for k, group in agent.groups().items()})
        self._check_groups()
        self.compile = functools.partial(tf.function, jit_compile=xla, autograph=False)
        self._update = self.compile(self._traced_update)
        self._updates = self.compile(self._traced_updates)
        self._run_update = DirectCalls(self._update)
        self._policy = DirectCalls(self.compile(agent.policy))
        self._latents = tf.function(self._traced_latents, autograph=False)
        self._diagnose = tf.function(self._traced_diagnostics, autograph=False)

    def update(self, window: Window, count: int, frames: int) -> Scalars:
        """Takes learning step number `count`. Returns its scalars, still on the device."""
        return self._run_update(window, self.key("update", count), np.array(frames, np.float32))

    def update_many(self, windows: Sequence[Window], first: int, frames: int) -> Scalars:
        """As `update` on each window in turn, but in one call. Returns the scalars' means."""
        stacked = Window(*map(np.stack, zip(*windows, strict=True)))
        keys = np.stack([self.key("update", first + index) for index in range(len(windows))])
        return self._updates(stacked, keys, np.array(frames, np.float32))

    def act(
        self,
        state: tuple[np.ndarray, np.ndarray],
        first: np.ndarray,
        memory: Memory,
        rng: np.random.Generator,
        frames: int | None,
    ) -> tuple[np.ndarray, Memory]:
        """The actions for a batch of (pixels, context), and the next memory.

        It explores as it should after `frames` of training, or is evaluated if that is None.
        """
        seed = rng.spawn(1)[0].integers(2**31, size=2, dtype=np.int32)
        noise = self.agent.noise(rng, len(first), frames)
        step = Step(*state, first, frames is None, np.array(frames or 0, np.float32), seed, noise)
        actions, memory = self._policy(step, memory)
        return actions.numpy(), {name: np.array(value) for name, value in memory.items()}

    def initial_memory(self, count: int) -> Memory:
        """The memory of `count` environments that have each just begun an episode."""
        return {name: np.stack([x] * count) for name, x in self.agent.initial_memory().items()}

    def diagnose(self, window: Window, frames: int) -> dict[str, float]:
        """Measures the representation on a window of independent rows. It changes nothing."""
        scalars = self._diagnose(window, self.key("diagnose", frames), np.array(frames, np.float32))
        return {name: float(value) for name, value in scalars.items()}

    def latents(self, window: Window) -> np.ndarray:
        """The flat latent of each row's first state and view, without augmentation."""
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
        settings = agent.discount, agent.max_shift, agent.max_warp, training, agent.brightness
        return agent.batch_type()(window, agent.model, agent.heads, key, frames, *settings)

    def _gathered(self, pixels: tf.Tensor) -> tf.Tensor:
        if pixels.dtype == tf.uint8:
            return pixels
        # Gathering from the variable itself would make each later read of it a copy.
        return tf.gather(tf.convert_to_tensor(self.stored_frames), pixels)

    def _traced_updates(self, windows: Window, keys: tf.Tensor, frames: tf.Tensor) -> Scalars:
        names: list[str] = []  # They are known only once the loop's body has been traced.

        def update(given: tuple[Window, tf.Tensor]) -> tf.Tensor:
            scalars = self._traced_update(*given, frames)
            names[:] = scalars
            return tf.stack([tf.cast(scalars[name], tf.float32) for name in names])

        each = tf.map_fn(
            update, (windows, keys), parallel_iterations=1, fn_output_signature=tf.float32
        )
        return dict(zip(names, tf.unstack(tf.reduce_mean(each, 0), len(names)), strict=True))

    def _traced_update(self, window: Window, key: tf.Tensor, frames: tf.Tensor) -> Scalars:
        batch = self.batch(window, key, frames, training=True)
        modes.run(lambda: self.agent.learn(batch, self.optimizers), training=True)
        self.agent.move_targets(batch.count)
        return batch.recorded

    def _traced_latents(self, pixels: tf.Tensor, context: tf.Tensor) -> tf.Tensor:
        return self.agent.model.encode(self._gathered(pixels), context).latent

    def _traced_diagnostics(self, window: Window, key: tf.Tensor, frames: tf.Tensor) -> Scalars:
        return diagnostics.measure(self.agent, self.batch(window, key, frames))

    def _call_every_layer(self) -> None:
        """Keras makes a layer's weights when it is first called."""
        agent, window = self.agent, _made_up_window(self.spec, self.agent.needs)
        batch = self.batch(window, tf.constant(self.key("update", 0)), tf.zeros([]))
        if isinstance(batch, Stretches):  # It may go round the encoder's own call.
            for target in (True, False):
                agent.model.encode(batch.pixels(), batch.window.context[:, 0, 0], target)
        batch.embedding(target=True)
        agent.all_losses(batch)
        # These reach the layers that no loss has called.
        model = agent.model
        batch.embedding()
        calls = {"transition": model.step, "reward": model.reward, "continuation": model.continues}
        for name in model.bound_parts:
            calls[name](batch.latent(), batch.action)
        if agent.acts:
            state = batch.pixels()[:2], batch.window.context[:2, 0, 0]
            step = Step(*state, tf.ones(2, tf.bool), False, batch.frames, batch.seed("policy"))
            agent.policy(step, tf.nest.map_structure(tf.constant, self.initial_memory(2)))

    def _check_groups(self) -> None:
        saved = set(map(id, parts.named_variables(self.parts).values()))
        for name, adam in self.optimizers.items():
            if name in self.parts:
                raise UserError(f"The optimiser group {name!r} has the name of a layer. Rename it.")
            if not saved.issuperset(map(id, adam.weights)):
                raise UserError(
                    f"The optimiser group {name!r} has weights that would not be saved. Keep "
                    "their layers in attributes of the agent."
                )


def _find_parts(agent: Agent) -> dict[str, parts.Part]:
    """A part of the model keeps its name there, also where an objective or the agent holds it."""
    model = agent.model
    found = {"encoder": model.encoder, "target_encoder": model.target_encoder}
    found |= {f"model/{name}": part for name, part in model.bound_parts.items()}
    of_model = set(map(id, found.values()))
    for index, objective in enumerate(agent.objectives):
        found |= {
            f"objective{index}/{k}": x for k, x in objective.layers() if id(x) not in of_model
        }
    known = set(map(id, found.values()))
    for name, part in parts.held_by(agent):
        if isinstance(part, parts.Part) and id(part) not in known:
            if found.setdefault(name, part) is not part:
                raise UserError(f"The name {name!r} is the world model's. Rename that attribute.")
            known.add(id(part))
    return found


def _made_up_window(spec: Spec, needs: Needs) -> Window:
    rows, steps = 2, needs.steps
    shape = (rows, spec.frame_stack + steps, spec.views, *spec.frame_shape)
    return Window(
        pixels=np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8),
        context=np.zeros((rows, steps + 1, spec.views, spec.context_size), np.float32),
        action=np.zeros((rows, steps, spec.actions), np.float32),
        reward=np.zeros((rows, steps), np.float32),
        length=np.full(rows, steps, np.int32),
        terminal=np.zeros(rows, bool),
        partner=np.array([1, 0], np.int32),
    )
