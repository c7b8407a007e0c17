"""How the weights of a layer start."""

from collections.abc import Sequence
from typing import Any, Literal

import keras
import numpy as np

# 'glorot':     uniform, with the variance that Glorot and Bengio (2010) give.
# 'orthogonal': as in DBC's code. A convolution starts with its centre tap alone.
# 'full_orthogonal': as in DrQ-v2's code, where all of a convolution's taps form one such matrix.
Initializer = Literal["glorot", "orthogonal", "full_orthogonal"]


def dense(
    kind: Initializer, inputs: int, outputs: int, scale: float = 1.0
) -> keras.initializers.Initializer:
    """For a kernel [..., inputs, outputs], whose leading axes hold independent members."""
    if kind != "glorot":
        return _Orthogonal(scale)
    limit = scale * (6 / (inputs + outputs)) ** 0.5  # Keras would count the members into the fans.
    return keras.initializers.RandomUniform(-limit, limit)


def convolution(kind: Initializer) -> keras.initializers.Initializer | str:
    """For a kernel [height, width, inputs, outputs] that a ReLU follows."""
    if kind == "full_orthogonal":
        return keras.initializers.Orthogonal(2**0.5)
    return _DeltaOrthogonal() if kind == "orthogonal" else "glorot_uniform"


class _Orthogonal(keras.initializers.Initializer):
    def __init__(self, scale: float = 1.0) -> None:
        self._scale = scale
        self._seed = keras.initializers.Orthogonal().seed  # The next of Keras's global seeds.

    def __call__(self, shape: Sequence[int], dtype: Any = None) -> np.ndarray:
        *members, inputs, outputs = shape
        tall = (*members, max(inputs, outputs), min(inputs, outputs))
        q, r = np.linalg.qr(np.random.default_rng(self._seed).standard_normal(tall))
        q *= np.sign(np.diagonal(r, axis1=-2, axis2=-1))[..., None, :]  # This makes it uniform.
        return self._scale * (q if inputs >= outputs else q.swapaxes(-1, -2)).astype(np.float32)


class _DeltaOrthogonal(_Orthogonal):
    """Xiao et al. 2018, with the gain of √2 that keeps the variance through a ReLU."""

    def __call__(self, shape: Sequence[int], dtype: Any = None) -> np.ndarray:
        kernel = np.zeros(shape, np.float32)
        kernel[shape[0] // 2, shape[1] // 2] = 2**0.5 * super().__call__(shape[2:])
        return kernel
