"""DeepMDP's two losses, and measures of a representation's health."""

import tensorflow as tf

from latentmdp.core import norms


def reward_loss(predicted: tf.Tensor, reward: tf.Tensor, norm: norms.Norm = "l1") -> tf.Tensor:
    """L_R (Eq. 6): |R - R̄| by default. [batch] from two [batch]. The reward gets no gradient."""
    predicted.shape.assert_is_compatible_with(reward.shape)
    return norms.norm((predicted - tf.stop_gradient(reward))[..., None], norm)


def transition_loss(
    predicted: tf.Tensor, next_latent: tf.Tensor, norm: norms.Norm = "l2"
) -> tf.Tensor:
    """L_P (Eq. 7) for a deterministic model, where the Wasserstein distance is a plain one.

    [...] from two [..., dim]. Both get a gradient unless the caller stops `next_latent`.
    """
    predicted.shape[-1:].assert_is_compatible_with(next_latent.shape[-1:])
    return norms.norm(predicted - next_latent, norm)


def latent_spread(latent: tf.Tensor) -> tf.Tensor:
    """Root-mean-square standard deviation of the coordinates of [batch, dim]. 0 is collapse."""
    return tf.sqrt(tf.reduce_mean(tf.math.reduce_variance(latent, 0)))


def relative_error(predicted: tf.Tensor, observed: tf.Tensor) -> tf.Tensor:
    """The mean squared error of [batch, dim], over the variance of `observed` across the batch.

    Always predicting the batch's mean scores 1. A constant `observed` has no variance, and gives 0.
    """
    error = tf.reduce_mean(tf.square(predicted - observed))
    return tf.math.divide_no_nan(error, tf.square(latent_spread(observed)))


def denoising_factor(latent: tf.Tensor, alternate_latent: tf.Tensor) -> tf.Tensor:
    """(N - P) / (N + P), after Luo et al. 2025, from two views [batch, dim] of the same states.

    P is the mean distance between the views of one state, and N that between different states.
    1 is perfect invariance to the context, and 0 is none.
    """
    same = tf.reduce_mean(norms.norm(latent - alternate_latent))
    different = tf.reduce_mean(norms.norm(latent - tf.roll(alternate_latent, 1, 0)))
    return tf.math.divide_no_nan(different - same, different + same)
