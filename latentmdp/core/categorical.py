"""The categorical projection of C51 (Bellemare et al. 2017)."""

import tensorflow as tf


def project(atoms: tf.Tensor, probabilities: tf.Tensor, support: tf.Tensor) -> tf.Tensor:
    """Moves each atom's mass to its two neighbours on an evenly spaced `support` [size].

    `atoms` and `probabilities` are [batch, count]; the result is [batch, size]. Shares are a
    triangular function of distance, so an atom exactly on the support keeps all of its mass.
    """
    atoms.shape.assert_is_compatible_with(probabilities.shape)
    spacing = (support[-1] - support[0]) / (support.shape[0] - 1)
    atoms = tf.clip_by_value(atoms, support[0], support[-1])
    shares = tf.nn.relu(1 - tf.abs(atoms[:, None, :] - support[:, None]) / spacing)
    return tf.reduce_sum(shares * probabilities[:, None, :], -1)
