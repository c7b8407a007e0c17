"""A batch whose rows overlap, so that one encoded frame serves many of them."""

from typing import Any, NamedTuple

import tensorflow as tf

from latentmdp.models import WorldModel
from latentmdp.networks.bounded import FrameEncoder
from latentmdp.networks.encoders import Embedding
from latentmdp.objectives.batch import Batch, runs
from latentmdp.spec import Window


class Encoded(NamedTuple):
    """Whole stretches, as a `FrameEncoder` reads them."""

    codes: tf.Tensor  # [views, stretches, frame stack + steps, code size]
    noisy: tf.Tensor  # The same, with the noise that the latents were made from.
    latents: tf.Tensor  # [views, stretches, steps + 1, latent size]


class Stretches(Batch):
    """Takes a row from each of the first `starts` steps of each sampled window.

    Objectives read it as they read any `Batch`. A start that lies past an episode's end is moved
    back to its last step. All frames of one stretch and view get the same shift and warp. Where
    there are several starts, the views take turns at being view 0, from update to update.

    Attributes:
        whole: The windows that were sampled. `window` holds the rows that are cut from them.
    """

    def __init__(self, starts: int, whole: Window, model: WorldModel, *others: Any) -> None:
        count, steps = whole.reward.shape
        self._stretch = tf.repeat(tf.range(count), starts)
        length = tf.gather(whole.length, self._stretch)
        self._start = tf.minimum(tf.tile(tf.range(starts), [count]), length - 1)
        self.whole, own, left = whole, steps - starts + 1, length - self._start
        partner = starts * whole.partner[:, None] + tf.range(starts)
        rows = Window(
            pixels=self.of_rows(whole.pixels, own + model.spec.frame_stack),
            context=self.of_rows(whole.context, own + 1),
            action=self.of_rows(whole.action, own),
            reward=self.of_rows(whole.reward, own),
            length=tf.minimum(left, own),
            terminal=tf.gather(whole.terminal, self._stretch) & (left <= own),
            partner=tf.reshape(partner, [-1]),
            weight=whole.weight,
        )
        super().__init__(rows, model, *others)
        self._views = whole.pixels.shape[2]
        self._turn = self.count % self._views if starts > 1 and self.training else 0

    def encoded(self, target: bool = False) -> Encoded:
        """The code of every frame and the latent of every state, from one pass of the encoder."""

        def encode() -> Encoded:
            encoder = self.model.target_encoder if target else self.model.encoder
            stack, states = self.spec.frame_stack, self.whole.context.shape[1]
            codes = noisy = encoder.codes(self._frames())
            if encoder.code_noise and self.training and not target:
                noise = tf.random.stateless_normal(codes.shape, self.seed("code_noise"))
                noisy += encoder.code_noise * noise
            stacks = self._stacks(noisy)
            context, count = self._by_view(self.whole.context), codes.shape[0] * states
            latents = encoder.join(
                tf.reshape(stacks, [count, stack * codes.shape[-1]]),
                tf.reshape(context, [count, context.shape[-1]]),
            )
            shape = self._views, self.whole.reward.shape[0]
            parts = (
                *(tf.reshape(x, [*shape, *codes.shape[1:]]) for x in (codes, noisy)),
                tf.reshape(latents, [*shape, states, latents.shape[-1]]),
            )
            return Encoded(*(map(tf.stop_gradient, parts) if target else parts))

        return self.once(("encoded", target), encode)

    def code(self, step: int = 0, view: int = 0) -> tf.Tensor:
        """The code of the newest frame of each row's s(t + step)."""
        codes = self.encoded().codes
        newest = tf.reshape(codes, [-1, *codes.shape[2:]])[:, self.spec.frame_stack - 1 :]
        return self._at(newest, step, view, 1)[:, 0]

    def all_latents(self, view: int) -> tf.Tensor:
        """[stretches, steps + 1, latent size], for every state of `whole`."""
        if isinstance(self.model.encoder, FrameEncoder):
            return self.encoded().latents[view]
        count, states = self.whole.context.shape[:2]
        both = self._stacks(self._frames()), self._by_view(self.whole.context)
        own = (x[view * count : (view + 1) * count] for x in both)
        pixels, context = (tf.reshape(x, [count * states, *x.shape[2:]]) for x in own)
        return tf.reshape(self.model.encode(pixels, context).latent, [count, states, -1])

    def of_rows(self, x: tf.Tensor, count: int) -> tf.Tensor:
        """[rows, count, ...] from each row's start on, of x [stretches, time, ...]."""
        return runs(x, self._stretch, self._start, count)

    def _embedding(self, step: int, view: int, target: bool) -> Embedding:
        if not isinstance(self.model.encoder, FrameEncoder):
            context = self._at(self._by_view(self.whole.context), step, view, 1)[:, 0]
            return self.model.encode(self.pixels(step, view), context, target)
        latents = self.encoded(target).latents
        latent = self._at(tf.reshape(latents, [-1, *latents.shape[2:]]), step, view, 1)[:, 0]
        return Embedding(latent, latent)

    def _pixels(self, step: int, view: int) -> tf.Tensor:
        return self._at(self._frames(), step, view, self.spec.frame_stack)

    def _frames(self) -> tf.Tensor:
        whole = self.whole.pixels
        return self.once("frames", lambda: self._augmented(self._by_view(whole), "shift"))

    def _by_view(self, x: tf.Tensor) -> tf.Tensor:
        """[views · stretches, time, ...], from [stretches, time, views, ...]."""
        count, times, views = x.shape[:3]
        places = views * tf.reshape(tf.range(count * times), [count, times])
        index = tf.concat([places + (view + self._turn) % views for view in range(views)], 0)
        return tf.gather(tf.reshape(x, [count * times * views, *x.shape[3:]]), index)

    def _at(self, x: tf.Tensor, step: int, view: int, count: int) -> tf.Tensor:
        """`count` entries for each row, from its `step` on, of x [views · stretches, time, ...]."""
        if step > self.window.reward.shape[1]:
            raise ValueError(f"Step {step} is outside the window. Declare it in `needs.steps`.")
        if view >= self._views:
            raise ValueError(f"View {view} is outside the window. Declare it in `needs.views`.")
        stretch = view * self.whole.reward.shape[0] + self._stretch
        return runs(x, stretch, self._start + tf.minimum(self.window.length, step), count)

    def _stacks(self, x: tf.Tensor) -> tf.Tensor:
        """Each state's stack, [:, states, frame stack, ...], from x [:, frames, ...]."""
        states, stack = self.whole.context.shape[1], self.spec.frame_stack
        return tf.gather(x, tf.range(states)[:, None] + tf.range(stack), axis=1)
