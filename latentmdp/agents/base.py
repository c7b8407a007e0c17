"""What all agents share: the encoder, the objectives, one compiled update and named weights."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from latentmdp import seeds
from latentmdp.agents.optimization import Adam
from latentmdp.core import latent_losses
from latentmdp.core.norms import flatten
from latentmdp.errors import UserError
from latentmdp.objectives import Batch, Loss, Objective
from latentmdp.spec import Needs, Spec, Window

EncoderFactory = Callable[[], keras.layers.Layer]
Scalars = dict[str, tf.Tensor]


class Agent:
    """A subclass builds its networks, and says how to learn from a `Batch` and how to act.

    Attributes:
        prepares: Whether `prepare` can do most of an update.
        needs: What the agent and its objectives need in a window.
        networks: The layers that are saved, by name.
        optimizers: The optimisers that are saved, by name.
        heads: The functions that objectives may call. See `Batch`.
    """

    acts = True
    prepares = False
    losses_apart: tuple[str, ...] = ()

    def __init__(
        self,
        spec: Spec,
        encoder: EncoderFactory,
        objectives: Sequence[Objective],
        discount: float,
        n_step: int = 1,
        max_shift: int = 0,
        max_warp: tuple[float, float] = (0.0, 0.0),
    ) -> None:
        self.spec, self.objectives = spec, objectives
        self.discount, self.n_step = discount, n_step
        self._augmentation = max_shift, max_warp
        self.needs = Needs(steps=max(n_step, spec.draws))
        for objective in objectives:
            if objective.needs.views > spec.views:
                raise UserError(
                    f"{type(objective).__name__} needs {objective.needs.views} views of each "
                    f"state, but the environment renders {spec.views}."
                )
            self.needs |= objective.needs
            objective.build(spec)
        self.encoder, self.target_encoder = encoder(), encoder()
        self.networks = {"encoder": self.encoder, "target_encoder": self.target_encoder}
        self.optimizers: dict[str, Adam] = {}
        self.heads: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {}

    def build(self, seed: int, xla: bool) -> None:
        """Draws the weights and prepares the compiled functions."""
        self._seed = seed
        keras.utils.set_random_seed(seeds.derive(seed, "weights"))

        def create_weights() -> None:
            batch = self.batch(_blank_window(self.spec, self.needs), self._key("update", 0), 0.0)
            batch.embedding(target=True)
            self.own_losses(batch)
            self.objective_losses(batch)

        # Tracing creates the weights without running or compiling anything.
        tf.function(create_weights, autograph=False).get_concrete_function()
        self.objective_weights = []
        for index, objective in enumerate(self.objectives):
            for name, layer in objective.layers():
                self.networks[f"objective{index}/{name}"] = layer
                self.objective_weights += layer.trainable_variables
        self.target_encoder.set_weights(self.encoder.get_weights())
        self._build_optimizers()
        self._update = tf.function(self._traced_update, jit_compile=xla, autograph=False)
        self._act = tf.function(self._policy, jit_compile=xla, autograph=False)
        self._latents = tf.function(self._traced_latents, autograph=False)
        self._diagnose = tf.function(self._traced_diagnostics, autograph=False)

    def update(self, window: Window, count: int, frames: int) -> Scalars:
        """Takes learning step number `count`. Returns its scalars, still on the device."""
        return self._update(window, self._key("update", count), np.array(frames, np.float32))

    def prepare(self, window: Window, count: int, frames: int) -> Callable[[], Scalars]:
        """Does as much of `update` as changes nothing, and returns a call that does the rest."""
        return functools.partial(self.update, window, count, frames)

    def diagnose(self, window: Window, frames: int) -> dict[str, float]:
        """Measures the representation on a window of independent rows. It changes nothing."""
        scalars = self._diagnose(
            window, self._key("diagnose", frames), np.array(frames, np.float32)
        )
        return {name: float(value) for name, value in scalars.items()}

    def latents(self, window: Window) -> np.ndarray:
        """The flat latent of each row's first state and view, without augmentation."""
        pixels = window.pixels[:, : self.spec.frame_stack, 0]
        return self._latents(pixels, window.context[:, 0, 0]).numpy()

    def act(
        self, pixels: np.ndarray, context: np.ndarray, rng: np.random.Generator, frames: int | None
    ) -> np.ndarray:
        """Actions for a batch of frame stacks: exploring as at `frames`, or evaluating if None."""
        raise NotImplementedError

    def best_action(self, features: tf.Tensor) -> tf.Tensor:
        """The action for the encoder's features, without exploration."""
        raise NotImplementedError

    def batch(self, window: Window, key: tf.Tensor, frames: tf.Tensor) -> Batch:
        """Wraps a window for encoding."""
        window = Window(*map(tf.convert_to_tensor, window))
        encoders = (self.encoder, self.target_encoder)
        return Batch(
            window, self.spec, encoders, self.heads, key, frames, self.discount, *self._augmentation
        )

    def own_losses(self, batch: Batch) -> dict[str, Loss]:
        """The agent's terms that may train the encoder. They must call each of its networks."""
        return {}

    def diagnostics(self, batch: Batch) -> Scalars:
        """The agent's own scalars, which are computed only when a line is logged."""
        return {}

    def objective_losses(self, batch: Batch) -> dict[str, Loss]:
        """Every objective's terms."""
        losses: dict[str, Loss] = {}
        for objective in self.objectives:
            terms = objective.losses(batch)
            if repeated := losses.keys() & terms.keys():
                raise UserError(f"Two objectives have a loss named {min(repeated)!r}.")
            losses |= terms
        return losses

    def variables(self) -> dict[str, Any]:
        """Everything that learning changes, by its name in a checkpoint."""
        named: dict[str, Any] = {}
        for group, network in self.networks.items():
            for variable in network.variables:
                name = f"{group}/{variable.path.partition('/')[2]}"
                if named.setdefault(name, variable) is not variable:
                    raise UserError(f"Two weights are named {name!r}. Name their layers apart.")
        names = {id(variable): name for name, variable in named.items()}
        for group, optimizer in self.optimizers.items():
            named |= {f"{group}/{name}": slot for name, slot in optimizer.slots(names).items()}
        return named

    def _key(self, stream: str, count: int) -> np.ndarray:
        return np.array([seeds.derive(self._seed, stream), count % 2**31], np.int32)

    def _traced_update(self, window: Window, key: tf.Tensor, frames: tf.Tensor) -> dict[str, Any]:
        return self._learn(self.batch(window, key, frames), count=key[1])

    def _traced_latents(self, pixels: tf.Tensor, context: tf.Tensor) -> tf.Tensor:
        return flatten(self.encoder(pixels, context).latent)

    def _traced_diagnostics(self, window: Window, key: tf.Tensor, frames: tf.Tensor) -> Scalars:
        batch = self.batch(window, key, frames)
        with tf.GradientTape(persistent=True) as tape:
            losses = self.own_losses(batch) | self.objective_losses(batch)
            weighted = {name: total({name: loss})[0] for name, loss in losses.items()}
        scalars = self.diagnostics(batch)
        for name, loss in weighted.items():
            gradients = tape.gradient(loss, self.encoder.trainable_variables)
            if reached := [gradient for gradient in gradients if gradient is not None]:
                scalars[f"gradient/{name}"] = tf.linalg.global_norm(reached)
        latent = flatten(batch.latent())
        scalars["latent/spread"] = latent_losses.latent_spread(latent)
        if self.spec.views > 1:
            other = flatten(batch.latent(view=1))
            scalars["latent/denoising_factor"] = latent_losses.denoising_factor(latent, other)
        for objective in self.objectives:
            scalars |= objective.diagnostics(batch)
        return scalars

    def _build_optimizers(self) -> None:
        """Fills `optimizers` and starts the target networks, now that the weights exist."""
        raise NotImplementedError

    def _learn(self, batch: Batch, count: tf.Tensor) -> Scalars:
        raise NotImplementedError

    def _policy(self, *inputs: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError


def total(losses: Mapping[str, Loss]) -> tuple[tf.Tensor, Scalars]:
    """The weighted sum of the terms, and each term's unweighted mean under its logged name."""
    means = {name: tf.reduce_mean(loss.value) for name, loss in losses.items()}
    weighted = sum((losses[name].weight * mean for name, mean in means.items()), tf.zeros([]))
    return weighted, {f"loss/{name}": mean for name, mean in means.items()}


def _blank_window(spec: Spec, needs: Needs) -> Window:
    rows, steps = 2, needs.steps
    return Window(
        pixels=np.zeros((rows, spec.frame_stack + steps, spec.views, *spec.frame_shape), np.uint8),
        context=np.zeros((rows, steps + 1, spec.views, spec.context_size), np.float32),
        action=np.zeros((rows, steps, spec.actions), np.float32),
        reward=np.zeros((rows, steps), np.float32),
        length=np.full(rows, steps, np.int32),
        terminal=np.zeros(rows, bool),
        partner=np.array([1, 0], np.int32),
    )
