"""The categorical projection of C51 (Bellemare et al. 2017)."""

import tensorflow as tf


def project(atoms: tf.Tensor, probabilities: tf.Tensor, support: tf.Tensor) -> tf.Tensor:
    """Moves each atom's mass to its two neighbours on a rising `support` [size].

    `atoms` and `probabilities` are [batch, count]; the result is [batch, size]. Shares are a
    triangular function of distance, so an atom exactly on the support keeps all of its mass.
    """
    atoms.shape.assert_is_compatible_with(probabilities.shape)
    gaps = support[1:] - support[:-1]
    below, above = (tf.concat(x, 0)[:, None] for x in ([gaps[:1], gaps], [gaps, gaps[-1:]]))
    offsets = tf.clip_by_value(atoms, support[0], support[-1])[:, None, :] - support[:, None]
    shares = tf.nn.relu(1 - tf.maximum(offsets / above, -offsets / below))
    return tf.reduce_sum(shares * probabilities[:, None, :], -1)
