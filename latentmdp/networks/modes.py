"""Tells Keras layers, such as Dropout and BatchNormalization, whether they are being trained."""

import contextvars
from collections.abc import Callable
from typing import TypeVar

import keras
import numpy as np
import tensorflow as tf

from latentmdp.networks import kernels

T = TypeVar("T")
_TRAINING = contextvars.ContextVar("training", default=False)
_NOTHING = np.zeros(0, np.float32)  # Keras wants an array as the first argument of a call.


def run(function: Callable[[], T], training: bool) -> T:
    """Calls `function`. Every layer that it calls without a `training` argument gets this one."""
    outer, results = _TRAINING.get(), []
    if not (outer or training):  # That is Keras's default, and weights keep their plain names.
        return function()

    def keep() -> None:
        results.append(function())

    with kernels.setting(_TRAINING, training):
        _Scope(name="mode")(_NOTHING, function=keep, training=training)
    # Keras keeps the last value that was passed, also after the layer that got it has returned.
    _Scope(name="mode")(_NOTHING, function=lambda: None, training=outer)
    return results[0]


class _Scope(keras.layers.Layer):
    """Keras hands `training` down from an outer layer's call, so this is that outer layer."""

    def __init__(self, name: str) -> None:
        super().__init__(name=name)
        self.built = True

    def call(self, _: tf.Tensor, function: Callable[[], None], training: bool = False) -> None:
        # TensorFlow orders the terms of a sum by their names, so a prefix would change rounding.
        with tf.name_scope(""):
            function()
