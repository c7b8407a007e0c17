"""Targets for a critic, from a stretch of rewards and values."""

import numpy as np
import tensorflow as tf


def compress(value: tf.Tensor) -> tf.Tensor:
    """Near zero it changes nothing, and far from it, it is twice the root (Pohlen et al. 2018)."""
    return 2 * value / (tf.sqrt(1 + tf.abs(value)) + 1)


def expand(compressed: tf.Tensor) -> tf.Tensor:
    """The inverse of `compress`."""
    return compressed * (1 + tf.abs(compressed) / 4)


def lambda_returns(
    reward: tf.Tensor,
    value: tf.Tensor,
    length: tf.Tensor,
    terminal: tf.Tensor,
    discount: float,
    decay: float,
) -> tf.Tensor:
    """The λ-return of each step, [batch, steps]. Those from `length` on have no meaning.

    Args:
        reward: [batch, steps].
        value: [batch, steps], that of the state which each step led to.
        length: [batch], how many of the steps were taken before the episode ended.
        terminal: [batch], whether the last of those led to a terminal state.
        discount: γ.
        decay: λ. At 0 a return is one reward plus the next value.
    """
    steps = np.arange(reward.shape[1], dtype=np.int32)
    ends = terminal[:, None] & (steps + 1 == length[:, None])
    one_step = reward + discount * tf.where(ends, 0.0, value)
    surprise = tf.where(steps[1:] < length[:, None], one_step[:, 1:] - value[:, :-1], 0.0)
    later = steps[1:, None] - steps
    weights = np.where(later > 0, (discount * decay) ** np.maximum(later, 0), 0)
    return one_step + tf.matmul(surprise, weights.astype(np.float32))
