"""SOAP (Vyas et al. 2024) on one side: Adam along the principal axes of a matrix's gradients."""

import tensorflow as tf

_BETA_2 = 0.99
_DECAY = 0.97  # Of the covariance, each time that it is added to.
_COVARIANCE_EVERY, _AXES_EVERY = 4, 40  # In steps.
_EAGER_STEPS = 20  # Until then, both are renewed at every step.
_MOST_INPUTS = 256  # With more, the axes are those of the outputs, which cost less.


class Axes:
    """The eigenvectors of the covariance of one weight's gradients, over its inputs or outputs.

    A layer's inputs are much alike, so a few directions hold most of its gradient, and Adam is slow
    along the others. It is not once the gradient is turned onto these axes.

    Attributes:
        vectors: [..., size, size], one in each column.
        covariance: Of the same shape.
    """

    def __init__(self, shape: tf.TensorShape) -> None:
        """`shape` is the weight's, [..., inputs, outputs]."""
        self._of_inputs = shape[-2] <= _MOST_INPUTS
        identity = tf.eye(shape[-2 if self._of_inputs else -1], batch_shape=list(shape[:-2]))
        self.vectors, self.covariance = tf.Variable(identity), tf.Variable(0 * identity)

    def direction(
        self,
        gradient: tf.Tensor,
        moments: tuple[tf.Variable, tf.Variable],
        steps: tf.Tensor,
        beta_1: float,
        epsilon: float,
    ) -> tf.Tensor:
        """What Adam would subtract at a rate of one. It updates the moments, on these axes."""

        def when(period: int) -> tf.Tensor:
            return (steps % period == 0) | (steps < _EAGER_STEPS)

        def watch() -> None:
            inputs = self._of_inputs
            seen = tf.matmul(gradient, gradient, transpose_a=not inputs, transpose_b=inputs)
            self.covariance.assign(_DECAY * self.covariance + seen)
            tf.cond(when(_AXES_EVERY), lambda: self._renew(*moments), lambda: None)

        tf.cond(when(_COVARIANCE_EVERY), watch, lambda: None)
        (m, v), turned = moments, self._turn(gradient, self.vectors)
        mean = m.assign(beta_1 * m + (1 - beta_1) * turned)
        square = v.assign(_BETA_2 * v + (1 - _BETA_2) * tf.square(turned))
        unbias = tf.sqrt(1 - _BETA_2**steps) / (1 - beta_1**steps)
        step = unbias * mean * tf.math.rsqrt(square + epsilon**2)
        return self._turn(step, self.vectors, back=True)

    def _renew(self, m: tf.Variable, v: tf.Variable) -> None:
        """One step of power iteration. The axes are sorted first, which keeps it stable.

        Both moments move onto the new axes. Otherwise a large mean could meet the tiny square of an
        axis that had no gradient, and the step would be huge.
        """
        grown, lead = tf.matmul(self.covariance, self.vectors), len(m.shape) - 2
        order = tf.argsort(-tf.reduce_sum(self.vectors * grown, -2))
        grown = tf.gather(grown + 1e-12 * self.vectors, order, axis=lead + 1, batch_dims=lead)
        renewed = tf.linalg.qr(grown)[0]
        change = tf.matmul(self.vectors, renewed, transpose_a=True)
        m.assign(self._turn(m, change))
        v.assign(self._turn(v, tf.square(change)))
        self.vectors.assign(renewed)

    def _turn(self, x: tf.Tensor, axes: tf.Tensor, back: bool = False) -> tf.Tensor:
        if self._of_inputs:
            return tf.matmul(axes, x, transpose_a=not back)
        return tf.matmul(x, axes, transpose_b=back)
