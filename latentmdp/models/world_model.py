"""The latent MDP: an encoder φ, a transition model P̄, a reward model R̄ and a model of the end."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import gin
import keras
import tensorflow as tf

from latentmdp.errors import UserError
from latentmdp.networks import modes
from latentmdp.networks.dynamics import (
    ContinueModel,
    Prediction,
    RewardModel,
    Transition,
    check_actions,
)
from latentmdp.networks.encoders import Embedding, embed
from latentmdp.spec import Spec

EncoderFactory = Callable[[], keras.layers.Layer]
RewardInput = Literal["latent", "prediction"]


class Trajectory(NamedTuple):
    """What the model expects after each action of a sequence."""

    latents: tf.Tensor  # [steps, batch, *latent shape]
    rewards: tf.Tensor | None  # [steps, batch], or None without a reward model
    continues: tf.Tensor  # [steps, batch], the chance that the episode goes on after that step


class Encoded(NamedTuple):
    """Stretches of episodes, as an encoder that codes each frame apart reads them."""

    codes: tf.Tensor  # [stretches, frame stack + steps, code size]
    noisy: tf.Tensor  # The same, with the noise that the latents were made from.
    latents: tf.Tensor  # [stretches, steps + 1, latent size]


@gin.register(denylist=["spec", "encoder"])
class WorldModel:
    """The one model of a run. Its agent has it as `model`, and its objectives as `batch.model`.

    Actions are the agent's: one-hot if they are discrete, and within [-1, 1] otherwise. Only the
    encoder is required. `@DeepMDP()` may hand over a part that is not bound here.

    Args:
        spec: The experiment's shapes.
        encoder: Makes the encoder, and the target encoder that slowly follows it.
        transition: Predicts the next latent.
        reward: Predicts the reward.
        continuation: Predicts whether the episode goes on. Without one, it always does.
        reward_from: The reward model's input: the 'latent' and the action, or as in DBC's code
            the 'prediction' of the next latent.
    """

    def __init__(
        self,
        spec: Spec,
        encoder: EncoderFactory,
        transition: Transition | None = None,
        reward: RewardModel | None = None,
        continuation: ContinueModel | None = None,
        reward_from: RewardInput = "latent",
    ) -> None:
        self.spec = spec
        self.encoder, self.target_encoder = encoder(), encoder()
        for made in (self.encoder, self.target_encoder):
            if spec.vector_size and hasattr(made, "keep_context"):
                made.keep_context(spec.has_image)
        self.transition, self.reward_model, self.continuation = transition, reward, continuation
        self.reward_from = reward_from
        self._claimed = {"encoder"}

    @property
    def codes_frames(self) -> bool:
        """Whether its encoder gives each frame a code of its own, as `FrameEncoder` does."""
        return hasattr(self.encoder, "code_size")

    def adopt(
        self, transition: Transition | None, reward: RewardModel | None, reward_from: RewardInput
    ) -> None:
        """Takes the parts that an objective brought with it."""
        for name, part in (("transition", transition), ("reward", reward)):
            if part and name in self.parts():
                raise UserError(
                    f"Both WorldModel.{name} and DeepMDP.{name} are bound, but a run has one "
                    "model. Set DeepMDP.transition and DeepMDP.reward to None."
                )
        self.transition = transition or self.transition
        if reward:
            self.reward_model, self.reward_from = reward, reward_from

    def claim(self) -> set[str]:
        """The names of the parts that no objective trains yet. The caller must now train them."""
        free = self.parts().keys() - self._claimed
        self._claimed |= free
        return free

    def parts(self) -> dict[str, keras.layers.Layer]:
        """Those of its layers that it has, by name, without the target encoder."""
        found = {"encoder": self.encoder, "transition": self.transition}
        found |= {"reward": self.reward_model, "continuation": self.continuation}
        return {name: layer for name, layer in found.items() if layer}

    def check(self) -> None:
        """Refuses parts that cannot work together, or with the environment's actions."""
        for part in (self.transition, self.reward_model, self.continuation):
            if part:
                check_actions(part, self.spec.discrete)
        if self.reward_model and self.reward_from == "prediction":
            if not self.transition:
                raise UserError("reward_from = 'prediction' needs a transition model.")
            if self.reward_model.per_action:
                raise UserError("reward_from = 'prediction' takes no per-action reward.")

    def encode(self, pixels: tf.Tensor, context: tf.Tensor, target: bool = False) -> Embedding:
        """φ of each state, or with `target` the target encoder's, which has no gradient.

        Args:
            pixels: uint8 [batch, frames, height, width, channels].
            context: [batch, context size].
            target: Whether to use the target encoder.
        """
        if not target:
            return embed(self.encoder, pixels, context)
        embedding = modes.run(lambda: embed(self.target_encoder, pixels, context), training=False)
        return Embedding(*map(tf.stop_gradient, embedding))

    def encode_stretches(
        self, frames: tf.Tensor, context: tf.Tensor, target: bool, seed: tf.Tensor | None
    ) -> Encoded:
        """As `encode` on every state of some stretches, with one pass for each frame.

        Args:
            frames: uint8 [stretches, frame stack + steps, height, width, channels].
            context: [stretches, steps + 1, context size].
            target: Whether to use the target encoder.
            seed: Of the noise on the codes. None adds none.
        """
        encoder = self.target_encoder if target else self.encoder
        if not encoder.built:  # Its weights take their names from the call that makes them.
            self.encode(frames[:, : self.spec.frame_stack], context[:, 0], target)
        codes = noisy = encoder.codes(frames)
        if encoder.code_noise and seed is not None:
            noisy += encoder.code_noise * tf.random.stateless_normal(codes.shape, seed)
        count, stack = context.shape[0] * context.shape[1], self.spec.frame_stack
        latents = encoder.join(
            tf.reshape(stacks(noisy, stack), [count, stack * codes.shape[-1]]),
            tf.reshape(context, [count, context.shape[-1]]),
        )
        parts = codes, noisy, tf.reshape(latents, [*context.shape[:2], latents.shape[-1]])
        return Encoded(*(map(tf.stop_gradient, parts) if target else parts))

    def predict(self, latent: tf.Tensor, action: tf.Tensor) -> Prediction:
        """Each ensemble member's Gaussian over the flattened next latent."""
        if not self.transition:
            raise UserError("This needs a transition model. Bind WorldModel.transition.")
        return self.transition(latent, action)

    def step(self, latent: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        """The expected next latent, in the shape of `latent`, after `action` [batch, actions]."""
        return self.predict(latent, action).expected(latent.shape[1:])

    def reward(self, latent: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        """The expected reward [batch] for taking `action` at `latent`."""
        following = self.step(latent, action) if self.reward_from == "prediction" else latent
        return self._reward(latent, action, following)

    def continues(self, latent: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        """The chance [batch] that `action` at `latent` does not lead to a terminal state."""
        if not self.continuation:
            return tf.ones(tf.shape(action)[:1])
        return tf.sigmoid(self.continuation(latent, action))

    def roll_out(self, latent: tf.Tensor, actions: tf.Tensor) -> Trajectory:
        """Follows the expected latents from `latent`, under `actions` [steps, batch, actions]."""
        latents, rewards, continues = [], [], []
        for action in tf.unstack(actions):
            latents.append(self.step(latent, action))
            if self.reward_model:
                rewards.append(self._reward(latent, action, latents[-1]))
            continues.append(self.continues(latent, action))
            latent = latents[-1]
        stacked = tf.stack(rewards) if rewards else None
        return Trajectory(tf.stack(latents), stacked, tf.stack(continues))

    def _reward(self, latent: tf.Tensor, action: tf.Tensor, following: tf.Tensor) -> tf.Tensor:
        if not self.reward_model:
            raise UserError("This needs a reward model. Bind WorldModel.reward.")
        if self.reward_from == "latent":
            return self.reward_model(latent, action)
        return self.reward_model(following, action[:, :0])


def stacks(x: tf.Tensor, size: int) -> tf.Tensor:
    """Each state's stack, [stretches, states, size, ...], from x [stretches, frames, ...]."""
    return tf.gather(x, tf.range(x.shape[1] - size + 1)[:, None] + tf.range(size), axis=1)
