import numpy as np
import pytest
import tensorflow as tf

from latentmdp.agents.optimization import Adam, Group


def left_after_fitting(shape, soap):
    """The share of the error that is left, where one layer's inputs are nearly all alike."""
    rng, size = np.random.default_rng(0), shape[-2]
    axes = np.linalg.qr(rng.normal(size=(size, size)))[0]
    curvature = (axes * np.geomspace(1, 1e-4, size) @ axes.T).astype("f")
    start = rng.normal(size=shape).astype("f")
    weight = tf.Variable(start)
    adam = Adam(Group([weight], 0.05, soap=soap))
    step = tf.function(lambda: adam.apply([curvature @ weight]), autograph=False)
    for _ in range(200):
        step()
    return np.square(weight).sum() / np.square(start).sum()


@pytest.mark.parametrize("shape", [(8, 12), (2, 8, 12)])
def test_it_fits_the_directions_along_which_adam_crawls(shape):
    assert left_after_fitting(shape, soap=False) > 0.1
    assert left_after_fitting(shape, soap=True) < 0.01


def test_no_step_is_huge_when_gradients_are_rare():
    rng, weight = np.random.default_rng(0), tf.Variable(tf.zeros([16, 4]))
    adam = Adam(Group([weight], 1.0, soap=True))
    step = tf.function(lambda gradient: adam.apply([gradient]), autograph=False)
    for _ in range(130):
        before, awake = weight.numpy(), rng.random((16, 4)) < 0.02
        step(tf.constant(awake * rng.normal(size=(16, 4)), tf.float32))
        assert np.abs(weight - before).max() < 3


@pytest.mark.parametrize("shape", [(3, 300), (300, 3)])
def test_the_axes_become_the_gradients_singular_vectors(shape):
    gradient = np.random.default_rng(0).normal(size=shape) * np.reshape(
        [1, 4, 16], [1, 3] if shape[0] > 3 else [3, 1]
    )
    weight = tf.Variable(tf.zeros(shape))
    adam = Adam(Group([weight], 0.1, soap=True))
    for _ in range(10):
        adam.apply([tf.constant(gradient, tf.float32)])
    singular = np.linalg.svd(gradient if shape[0] == 3 else gradient.T)[0]
    axes = adam.slots({id(weight): "w"})["w/axes"]
    np.testing.assert_allclose(np.abs(axes), np.abs(singular), atol=1e-3)
