"""What differs between continuous and discrete actions, for a policy, its critics and a planner.

Actions are in the world model's form: within [-1, 1], or one-hot.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from latentmdp.agents.cloning import cloning_loss
from latentmdp.core.policies import split_gaussian, squashed_sample

Critics = Callable[[tf.Tensor], tf.Tensor]  # From [rows, inputs] to [2, rows, outputs].
_LOG_STD = -4.0, 1.0
_SATURATION = 1e-4  # The weight on the policy's squared mean, which keeps its tanh from sticking.
_MOST_ADVANTAGE = 3.0  # In the exponent of a dataset's action's weight.


@dataclasses.dataclass
class _Settings:
    """What both kinds are given. They have the same methods, which `Continuous` describes.

    Attributes:
        size: The actions' dimension, or their number.
        pessimism: The policy is valued by the critics' mean at 0, and by their minimum at 1.
        temperature: The weight of the policy's entropy.
        cloning: The weight of a dataset's actions.
    """

    size: int
    pessimism: float = 0.0
    temperature: float = 0.0
    cloning: float = 0.0


class Continuous(_Settings):
    """The policy is a squashed Gaussian, and the critics take an action beside the latent."""

    @property
    def outputs(self) -> tuple[int, int]:
        """How many the policy has, and how many a critic has."""
        return 2 * self.size, 1

    def noise(self, shape: Any, seed: tf.Tensor) -> tf.Tensor:
        """The random numbers that `sample` and `around` take."""
        return tf.random.stateless_normal(shape, seed)

    def sample(self, policy: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
        """An action of the policy whose outputs these are."""
        return squashed_sample(*split_gaussian(policy, *_LOG_STD), noise)[0]

    def likeliest(self, policy: tf.Tensor) -> tf.Tensor:
        return tf.tanh(policy[:, : self.size])

    def around(self, mean: tf.Tensor, std: Any, noise: tf.Tensor) -> tf.Tensor:
        """An action near a mean of actions."""
        return self.played(mean + std * noise)

    def played(self, mean: tf.Tensor) -> tf.Tensor:
        """What `Agent.policy` returns for an action, or for a mean of actions."""
        return tf.clip_by_value(mean, -1, 1)

    def explore(self, mean: tf.Tensor, std: Any, least: float, seed: tf.Tensor) -> tf.Tensor:
        """As `played`, with noise. `std` is that of the plan, and `least` is the agent's."""
        return self.around(mean, tf.maximum(std, least), self.noise(tf.shape(mean), seed))

    def values(self, critics: Critics, latent: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        """Both critics' value of each row's action, [2, rows]."""
        return critics(tf.concat([latent, action], -1))[..., 0]

    def policy_value(
        self, critics: Critics, latent: tf.Tensor, policy: tf.Tensor, seed: tf.Tensor
    ) -> tf.Tensor:
        """The value [rows] of following the policy."""
        action = self.sample(policy, self.noise([tf.shape(latent)[0], self.size], seed))
        return _combined(self.values(critics, latent, action), self.pessimism)

    def policy_loss(
        self,
        critics: Critics,
        latent: tf.Tensor,
        policy: tf.Tensor,
        taken: tf.Tensor,
        seed: tf.Tensor,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The mean of temperature · log π - Q over fresh actions, and the policy's entropy."""
        mean, log_std = split_gaussian(policy, *_LOG_STD)
        action, log_density = squashed_sample(mean, log_std, self.noise(tf.shape(mean), seed))
        q = _combined(self.values(critics, latent, action), self.pessimism)
        loss = tf.reduce_mean(self.temperature * log_density - q)
        loss += _SATURATION * tf.reduce_mean(tf.square(mean))
        if self.cloning:
            loss += cloning_loss(self.cloning, q, action, taken)
        return loss, -tf.reduce_mean(log_density)


class Discrete(_Settings):
    """The policy gives logits, and a critic gives a state's value and each action's advantage.

    A mean of one-hot actions is a distribution over them, so a planner can average them too.
    """

    @property
    def outputs(self) -> tuple[int, int]:
        return self.size, 1 + self.size

    def noise(self, shape: Any, seed: tf.Tensor) -> tf.Tensor:
        """Gumbel's, under which the largest of some logits is a draw from their softmax."""
        return -tf.math.log(-tf.math.log(tf.random.stateless_uniform(shape, seed, 1e-7, 1)))

    def sample(self, policy: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
        return self.likeliest(policy + noise)

    def likeliest(self, policy: tf.Tensor) -> tf.Tensor:
        return tf.one_hot(self.played(policy), self.size)

    def around(self, mean: tf.Tensor, std: Any, noise: tf.Tensor) -> tf.Tensor:
        return self.sample(tf.math.log(mean + std / self.size), noise)

    def played(self, mean: tf.Tensor) -> tf.Tensor:
        return tf.argmax(mean, -1, tf.int32)

    def explore(self, mean: tf.Tensor, std: Any, least: float, seed: tf.Tensor) -> tf.Tensor:
        chances = (1 - least) * self.likeliest(mean) + least / self.size
        return self.played(tf.math.log(chances) + self.noise(tf.shape(mean), seed))

    def values(self, critics: Critics, latent: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(_of_each_action(critics(latent)) * action, -1)

    def policy_value(
        self, critics: Critics, latent: tf.Tensor, policy: tf.Tensor, seed: tf.Tensor
    ) -> tf.Tensor:
        q = _combined(_of_each_action(critics(latent)), self.pessimism)
        return tf.reduce_sum(tf.nn.softmax(policy) * q, -1)

    def policy_loss(
        self,
        critics: Critics,
        latent: tf.Tensor,
        policy: tf.Tensor,
        taken: tf.Tensor,
        seed: tf.Tensor,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The cross-entropy from softmax(Q / temperature), and the policy's entropy.

        That softmax also minimises temperature · log π - Q, but the gradient of this loss does not
        vanish once the policy is sure of a wrong action. With `cloning`, the policy learns only
        the dataset's own actions, each weighted by its advantage (Peng et al. 2019).
        """
        q = tf.stop_gradient(_combined(_of_each_action(critics(latent)), self.pessimism))
        log_chances, chances = tf.nn.log_softmax(policy), tf.nn.softmax(policy)
        if self.cloning:
            advantage = tf.reduce_sum((taken - tf.stop_gradient(chances)) * q, -1, keepdims=True)
            advantage /= self.cloning * tf.math.reduce_std(advantage) + 1e-8
            wanted = taken * tf.exp(tf.minimum(advantage, _MOST_ADVANTAGE))
        else:
            wanted = tf.nn.softmax(q / (self.temperature + 1e-8))
        loss, entropy = (-tf.reduce_sum(x * log_chances, -1) for x in (wanted, chances))
        return tf.reduce_mean(loss), tf.reduce_mean(entropy)


ActionKind = Continuous | Discrete


def _of_each_action(outputs: tf.Tensor) -> tf.Tensor:
    """The value is shared, so that an action which is seldom taken does not fall behind."""
    value, advantages = outputs[..., :1], outputs[..., 1:]
    return value + advantages - tf.reduce_mean(advantages, -1, keepdims=True)


def _combined(values: tf.Tensor, pessimism: float) -> tf.Tensor:
    mean = tf.reduce_mean(values, 0)
    return mean + pessimism * (tf.reduce_min(values, 0) - mean) if pessimism else mean
