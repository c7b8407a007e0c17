"""A sampled window as objectives see it."""

import functools
import zlib
from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

import tensorflow as tf

from latentmdp.models import WorldModel
from latentmdp.models.world_model import Encoded, stacks
from latentmdp.networks.dynamics import Prediction
from latentmdp.networks.encoders import Embedding
from latentmdp.objectives.augmentation import Augmentation
from latentmdp.spec import Window

T = TypeVar("T")


class Batch:
    """Encodes each image of a window when it is first asked for, and never twice.

    `step` counts from a row's start and stops at the episode's end. View 0 is the one that the
    agent acted on.

    With `starts`, each sampled window is a stretch that gives a row from each of that many steps.
    A start that lies past an episode's end is moved back to its last step. All frames of one
    stretch and view then get the same augmentation, so that one encoded frame can serve many rows.
    Where there are several starts, the views take turns at being view 0, from update to update.

    Attributes:
        model: The run's world model.
        whole: The windows that were sampled, as tensors.
        window: The rows. Unless there are several starts, it is `whole`.
        mask: [batch, steps], 1 where the action was taken before the episode ended, else 0.
        discounts: [batch, steps], the factor on the value of the state after each action. It is γ,
            or 0 where that state is terminal or the action lies past the episode's end.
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
        augmentation: Augmentation,
        training: bool = False,
        starts: int | None = None,
    ) -> None:
        self.whole, self.spec, self.heads = window, model.spec, heads
        self.model, self.training, self.count = model, training, key[1]
        self.frames, self.discount = frames, discount
        self.recorded: dict[str, tf.Tensor] = {}
        self._key, self._augmentation = key, augmentation
        self._cache: dict[Hashable, Any] = {}
        self._stretched = starts is not None or model.codes_frames
        self._count, self._views = window.reward.shape[0], window.pixels.shape[2]
        # For each row, its stretch and its first step there.
        self._stretch, self._start = tf.range(self._count), tf.zeros(self._count, tf.int32)
        self._turn = 0
        if starts and starts > 1:
            window = self._cut(starts)
            self._turn = self.count % self._views if training else 0
        self.window, self.partner = window, window.partner
        self.action, self.reward = window.action[:, 0], window.reward[:, 0]
        steps, left = tf.range(window.reward.shape[1]), window.length[:, None]
        self.mask = tf.cast(steps < left, tf.float32)
        ends = window.terminal[:, None] & (steps + 1 >= left)
        self.discounts = discount * self.mask * (1 - tf.cast(ends, tf.float32))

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
        powers = tf.constant([self.discount**step for step in range(steps)])
        total = tf.reduce_sum(self.window.reward[:, :steps] * powers, 1)
        # An episode that was cut short is valued at its last state.
        return total, tf.reduce_prod((self.discounts + 1 - self.mask)[:, :steps], 1)

    def reward_unit(self) -> tf.Tensor | float:
        """What the reward model's errors are measured in. In training, this batch moves it."""
        model = self.model.reward_model
        running = model.running if model else None
        return self.once("reward unit", lambda: running(self.whole.reward)) if running else 1.0

    def encoded(self, target: bool = False) -> Encoded:
        """Under a `FrameEncoder`, the codes and latents of `whole`, with one view below another."""

        def encode() -> Encoded:
            seed = self.seed("code_noise") if self.training and not target else None
            context = self._by_view(self.whole.context)
            return self.model.encode_stretches(self._frames(), context, target, seed)

        return self.once(("encoded", target), encode)

    def code(self, step: int = 0, view: int = 0) -> tf.Tensor:
        """Under a `FrameEncoder`, the code of the newest frame of each row's s(t + step)."""
        return self._at(self.encoded().codes[:, self.spec.frame_stack - 1 :], step, view, 1)[:, 0]

    def all_latents(self, view: int) -> tf.Tensor:
        """[stretches, steps + 1, latent size], for every state of `whole`."""
        own, states = (
            slice(view * self._count, (view + 1) * self._count),
            self.whole.context.shape[1],
        )
        if self.model.codes_frames:
            return self.encoded().latents[own]
        both = stacks(self._frames(), self.spec.frame_stack), self._by_view(self.whole.context)
        pixels, context = (tf.reshape(x[own], [self._count * states, *x.shape[2:]]) for x in both)
        return tf.reshape(self.model.encode(pixels, context).latent, [self._count, states, -1])

    def of_rows(self, x: tf.Tensor, count: int) -> tf.Tensor:
        """[rows, count, ...] from each row's start on, of x [stretches, time, ...]."""
        return _runs(x, self._stretch, self._start, count)

    def _cut(self, starts: int) -> Window:
        whole, self._stretch = self.whole, tf.repeat(self._stretch, starts)
        length = tf.gather(whole.length, self._stretch)
        self._start = tf.minimum(tf.tile(tf.range(starts), [self._count]), length - 1)
        own, left = whole.reward.shape[1] - starts + 1, length - self._start
        return Window(
            pixels=self.of_rows(whole.pixels, own + self.spec.frame_stack),
            context=self.of_rows(whole.context, own + 1),
            action=self.of_rows(whole.action, own),
            reward=self.of_rows(whole.reward, own),
            length=tf.minimum(left, own),
            terminal=tf.gather(whole.terminal, self._stretch) & (left <= own),
            partner=tf.reshape(starts * whole.partner[:, None] + tf.range(starts), [-1]),
            weight=whole.weight,
        )

    def _embedding(self, step: int, view: int, target: bool) -> Embedding:
        if self.model.codes_frames:
            latent = self._at(self.encoded(target).latents, step, view, 1)[:, 0]
            return Embedding(latent, latent)
        context = self._of_view(self.whole.context, step, view, 1)[:, 0]
        return self.model.encode(self.pixels(step, view), context, target)

    def _pixels(self, step: int, view: int) -> tf.Tensor:
        if self._stretched:
            return self._at(self._frames(), step, view, self.spec.frame_stack)
        pixels = self._of_view(self.whole.pixels, step, view, self.spec.frame_stack)
        return self._augmentation(pixels, self.seed, f"shift/{step}/{view}")

    def _frames(self) -> tf.Tensor:
        def augmented() -> tf.Tensor:
            return self._augmentation(self._by_view(self.whole.pixels), self.seed, "shift")

        return self.once("frames", augmented)

    def _by_view(self, x: tf.Tensor) -> tf.Tensor:
        """[views · stretches, time, ...], from [stretches, time, views, ...]."""
        count, times, views = x.shape[:3]
        places = views * tf.reshape(tf.range(count * times), [count, times])
        index = tf.concat([places + (view + self._turn) % views for view in range(views)], 0)
        return tf.gather(tf.reshape(x, [count * times * views, *x.shape[3:]]), index)

    def _at(self, x: tf.Tensor, step: int, view: int, count: int) -> tf.Tensor:
        """`count` entries for each row, from its `step` on, of x [views · stretches, time, ...]."""
        return _runs(x, view * self._count + self._stretch, self._time(step, view), count)

    def _of_view(self, x: tf.Tensor, step: int, view: int, count: int) -> tf.Tensor:
        """The same, of x [stretches, time, views, ...]."""
        turned = (view + self._turn) % self._views
        return _runs(x, self._stretch, self._time(step, view), count, turned)

    def _time(self, step: int, view: int) -> tf.Tensor:
        """Where each row's `step` lies in its stretch. It stops at the episode's end."""
        if step > self.window.reward.shape[1]:
            raise ValueError(f"Step {step} is outside the window. Declare it in `needs.steps`.")
        if view >= self._views:
            raise ValueError(f"View {view} is outside the window. Declare it in `needs.views`.")
        return self._start + tf.minimum(self.window.length, step)


def _runs(
    x: tf.Tensor, row: tf.Tensor, start: tf.Tensor, count: int, view: Any = None
) -> tf.Tensor:
    """x[row, start : start + count] for each row and start, or only that `view` of it."""
    rows, times = x.shape[:2]
    index = (row * times + start)[:, None] + tf.range(count)
    if view is None:
        return tf.gather(tf.reshape(x, [rows * times, *x.shape[2:]]), index)
    views = x.shape[2]
    return tf.gather(tf.reshape(x, [rows * times * views, *x.shape[3:]]), index * views + view)
