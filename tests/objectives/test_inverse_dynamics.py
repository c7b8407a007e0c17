from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

from latentmdp.objectives.inverse_dynamics import InverseDynamics
from latentmdp.spec import Spec


@pytest.mark.parametrize(
    ("discrete", "expected"), [(False, (0**2 + 2**2) / 2), (True, np.log(1 + np.e))]
)
def test_the_linear_form_reads_the_step_alone(discrete, expected):
    spec = Spec((1, 1, 1), 1, 1, 0, actions=2, discrete=discrete)
    latents = tf.constant([[[5.0, 5.0]], [[6.0, 7.0]]])  # A step of (1, 2).
    batch = SimpleNamespace(spec=spec, latent=lambda step: latents[step], action=tf.eye(2)[:1])
    objective = InverseDynamics(hidden=())
    objective.build(spec)
    objective.losses(batch)
    objective.head.set_weights([np.eye(2), np.zeros(2)])
    loss = objective.losses(batch)["inverse_dynamics"]
    np.testing.assert_allclose(loss.value, [expected], rtol=1e-6)
