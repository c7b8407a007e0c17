import numpy as np
import tensorflow as tf
from numpy.testing import assert_allclose

from latentmdp.core.categorical import project

SUPPORT = tf.linspace(-10.0, 10.0, 51)


def test_atoms_exactly_on_the_support_keep_their_mass():
    assert_allclose(
        project(tf.tile([SUPPORT], [51, 1]), tf.eye(51), SUPPORT), np.eye(51), atol=1e-5
    )


def test_mass_and_clipped_mean_are_kept():
    rng = np.random.default_rng(0)
    atoms, mass = rng.uniform(-12, 12, (20, 7)), rng.dirichlet(np.ones(7), 20)
    projected = project(tf.cast(atoms, tf.float32), tf.cast(mass, tf.float32), SUPPORT).numpy()
    assert_allclose(projected.sum(1), 1, atol=1e-5)
    assert_allclose(projected @ SUPPORT.numpy(), (atoms.clip(-10, 10) * mass).sum(1), atol=1e-4)


def test_an_uneven_support_keeps_the_mass_and_the_mean():
    support = tf.constant([-4.0, 0.0, 1.0, 5.0])
    found = project(tf.constant([[-1.0, 2.0]]), tf.constant([[0.5, 0.5]]), support)
    assert_allclose(found, [[0.125, 0.375, 0.375, 0.125]])
