"""A sampled window as objectives see it."""

import functools
import zlib
from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

import tensorflow as tf

from latentmdp.models import WorldModel
from latentmdp.networks import images
from latentmdp.networks.dynamics import Prediction
from latentmdp.networks.encoders import Embedding
from latentmdp.spec import Window

T = TypeVar("T")


class Batch:
    """Encodes each image of a window when it is first asked for, and never twice.

    `step` counts from the window's start and stops at the episode's end. View 0 is the one that
    the agent acted on.

    Attributes:
        model: The run's world model.
        window: The raw `Window`, as tensors.
        action: [batch, actions], the action at step 0; one-hot if discrete.
        reward: [batch], the reward for it.
        partner: [batch], a permutation that pairs each row with another.
        frames: How many frames the run has seen, for schedules.
        count: The number of this update.
        training: Whether it is for an update, and not for measuring.
        discount: The agent's γ.
        heads: The agent's functions of features by name, such as C51's 'logits'. They pass
            gradients to their input, but the agent's own weights are not trained through them.
    """

    def __init__(
        self,
        window: Window,
        model: WorldModel,
        heads: Mapping[str, Callable[[tf.Tensor], tf.Tensor]],
        key: tf.Tensor,
        frames: tf.Tensor,
        discount: float,
        max_shift: int,
        max_warp: tuple[float, float] = (0.0, 0.0),
        training: bool = False,
        brightness: float = 0.0,
    ) -> None:
        self.window, self.spec, self.heads = window, model.spec, heads
        self.model, self.training, self.count = model, training, key[1]
        self.recorded: dict[str, tf.Tensor] = {}
        self.action, self.reward = window.action[:, 0], window.reward[:, 0]
        self.partner, self.frames, self.discount = window.partner, frames, discount
        self._key = key
        self._max_shift, self._max_warp, self._brightness = max_shift, max_warp, brightness
        self._cache: dict[Hashable, Any] = {}

    def seed(self, name: str) -> tf.Tensor:
        """A seed for `tf.random.stateless_*`, different for each name, update and run."""
        return tf.bitwise.bitwise_xor(self._key, [zlib.crc32(name.encode()) >> 1, 0])

    def record(self, name: str, value: tf.Tensor) -> None:
        """Has a scalar logged under `name`, as its mean over the updates between two lines."""
        self.recorded[name] = value

    def mean(self, values: tf.Tensor) -> tf.Tensor:
        """Of a loss. Where replay weights the rows, so does this, if the last axis is theirs."""
        weight = self.window.weight
        weighted = weight.shape[0] and tf.convert_to_tensor(values).shape[-1:] == weight.shape
        return tf.reduce_mean(weight * values if weighted else values)

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Shares a result among the objectives of one update."""
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]

    def pixels(self, step: int = 0, view: int = 0) -> tf.Tensor:
        """The uint8 stack [batch, frames, height, width, channels] that the encoder is given."""
        return self.once(("pixels", step, view), functools.partial(self._pixels, step, view))

    def embedding(self, step: int = 0, view: int = 0, target: bool = False) -> Embedding:
        """The encoder's output, or with `target` the target encoder's, which has no gradient."""
        encode = functools.partial(self._embedding, step, view, target)
        return self.once(("embedding", step, view, target), encode)

    def latent(self, step: int = 0, view: int = 0, target: bool = False) -> tf.Tensor:
        """φ(s(t + step)), as [batch, dim] or a feature map."""
        return self.embedding(step, view, target).latent

    def next_latents(self, view: int = 0, target: bool = False) -> tf.Tensor:
        """φ of each draw of the next state, as [batch, draws, ...]. Replay has one draw."""
        return tf.stack([self.latent(1 + i, view, target) for i in range(self.spec.draws)], 1)

    def imagined(self, step: int, view: int = 0) -> tf.Tensor:
        """The latent that the model reaches from φ(s(t)), after the first `step` actions."""
        latent = self.latent(0, view)
        if not step:
            return latent
        reached = functools.partial(self.prediction(step - 1, view).expected, latent.shape[1:])
        return self.once(("imagined", step, view), reached)

    def prediction(self, step: int = 0, view: int = 0) -> Prediction:
        """The model's prediction of s(t + step + 1), from `imagined(step)` and the action there."""

        def predict() -> Prediction:
            action = self.window.action[:, step] if step else self.action
            return self.model.predict(self.imagined(step, view), action)

        return self.once(("prediction", step, view), predict)

    def terminal(self, step: int = 1) -> tf.Tensor:
        """[batch]: 1 where s(t + step) is a terminal state, else 0."""
        return tf.cast(self.window.terminal & (self.window.length <= step), tf.float32)

    def inside(self, step: int) -> tf.Tensor:
        """[batch]: 1 where the action at `step` was taken before the episode ended, else 0."""
        return tf.cast(step < self.window.length, tf.float32)

    def n_step_return(self, steps: int) -> tuple[tf.Tensor, tf.Tensor]:
        """The discounted sum of `steps` rewards, and the weight of s(t + steps)'s value."""
        discounts = tf.constant([self.discount**step for step in range(steps)])
        taken = tf.cast(tf.minimum(self.window.length, steps), tf.float32)
        total = tf.reduce_sum(self.window.reward[:, :steps] * discounts, 1)
        return total, self.discount**taken * (1 - self.terminal(steps))

    def _embedding(self, step: int, view: int, target: bool) -> Embedding:
        context = self._from_step(self.window.context[:, :, view], step, 1)[:, 0]
        return self.model.encode(self.pixels(step, view), context, target)

    def _pixels(self, step: int, view: int) -> tf.Tensor:
        pixels = self._from_step(self.window.pixels, step, self.spec.frame_stack, view)
        return self._augmented(pixels, f"shift/{step}/{view}")

    def _augmented(self, pixels: tf.Tensor, name: str) -> tf.Tensor:
        seed, most = self.seed(name), self._max_shift
        if self._brightness:
            normal = tf.random.stateless_normal(pixels.shape[:1], self.seed(f"brightness/{name}"))
            pixels = images.brighten(pixels, 1 + self._brightness * tf.clip_by_value(normal, -2, 2))
        if any(self._max_warp):
            # Rounding makes each whole shift as likely as it is without a warp.
            limits = tf.constant([*self._max_warp, most + 0.5, most + 0.5])[:, None]
            draws = limits * tf.random.stateless_uniform([4, pixels.shape[0]], seed, -1, 1)
            return images.warp(pixels, tf.exp(draws[0]), draws[1], draws[2:])
        if not most:
            return pixels
        offsets = tf.random.stateless_uniform([2, pixels.shape[0]], seed, -most, most + 1, tf.int32)
        return images.shift(pixels, offsets)

    def _from_step(self, x: tf.Tensor, step: int, count: int, view: int | None = None) -> tf.Tensor:
        """`count` entries along the time axis, from `step` or the episode's end if sooner."""
        rows, times = x.shape[:2]
        if step + count > times:
            raise ValueError(f"Step {step} is outside the window. Declare it in `needs.steps`.")
        if view is not None and view >= x.shape[2]:
            raise ValueError(f"View {view} is outside the window. Declare it in `needs.views`.")
        return runs(x, tf.range(rows), tf.minimum(self.window.length, step), count, view)


def runs(
    x: tf.Tensor, row: tf.Tensor, start: tf.Tensor, count: int, view: int | None = None
) -> tf.Tensor:
    """x[row, start : start + count] for each row and start, or only that `view` of it."""
    rows, times = x.shape[:2]
    index = (row * times + start)[:, None] + tf.range(count)
    if view is None:
        return tf.gather(tf.reshape(x, [rows * times, *x.shape[2:]]), index)
    return tf.gather(tf.reshape(x, [-1, *x.shape[3:]]), index * x.shape[2] + view)
