"""Controls and measures how fast a latent model changes with its input (DeepMDP, Section 8).

Each `function` maps latents [batch, ...] to outputs [batch, ...], row by row.
"""

from collections.abc import Callable

import tensorflow as tf

from latentmdp.core.norms import flatten, norm

RowFunction = Callable[[tf.Tensor], tf.Tensor]
_EXACT_OUTPUTS = 8


def gradient_penalty(function: RowFunction, latent: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """The squared Frobenius norm of each row's Jacobian, as [batch].

    It is exact for up to eight outputs, at one backward pass each. Beyond that it is ‖vᵀJ‖² for
    random signs v drawn from the stateless `seed`, which is unbiased. It trains the function's
    weights; the latent gets no gradient.
    """
    latent = tf.stop_gradient(latent)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(latent)
        output = flatten(function(latent))
        if output.shape[1] <= _EXACT_OUTPUTS:
            projections = tf.unstack(output, axis=1)
        else:
            heads = tf.random.stateless_uniform(tf.shape(output), seed) < 0.5
            projections = [tf.where(heads, output, -output)]
    rows = [tape.gradient(projection, latent) for projection in projections]
    return tf.add_n([norm(flatten(row), "squared") for row in rows])


def spectral_norm(
    function: RowFunction, latent: tf.Tensor, seed: tf.Tensor, iterations: int = 8
) -> tf.Tensor:
    """The largest singular value of each row's Jacobian, as [batch], by power iteration.

    Its maximum over a batch estimates the function's Lipschitz constant from below.
    """

    def iterate(vector: tf.Tensor, _: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as outer:
            with tf.GradientTape(persistent=True) as inner:
                inner.watch(latent)
                output = flatten(function(latent))
            probe = tf.zeros_like(output)
            outer.watch(probe)
            # This is Jᵀu, which is linear in u, so its own backward pass multiplies by J.
            pulled = inner.gradient(output, latent, probe)
        pushed = outer.gradient(pulled, probe, vector)
        return inner.gradient(output, latent, tf.math.divide_no_nan(pushed, norm(pushed)[:, None]))

    start = tf.random.stateless_normal(latent.shape, seed, dtype=latent.dtype)
    return norm(flatten(tf.foldl(iterate, tf.range(iterations), start)))
