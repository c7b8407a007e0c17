import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from latentmdp.runs.overlap import Halves, Overlap
from tests.helpers import build, random_window


def weights(agent):
    return {name: variable.numpy() for name, variable in agent.variables().items()}


@pytest.mark.parametrize("name", ["deepmdp_atari", "atari/next_logits"])
def test_an_update_in_two_halves_is_the_whole_one_and_the_first_changes_nothing(name):
    stateless = "ConvTransition.predicts_change = False"
    split, whole = (build(name, "C51.target_period = 2", stateless) for _ in range(2))
    halves = Halves(split.compiled)
    for count in range(2):
        window, before = random_window(split, seed=count), weights(split)
        finish = halves.prepare(window, count, 0)
        np.testing.assert_equal(weights(split), before)
        scalars, expected = finish(), whole.update(window, count, 0)
        assert scalars.keys() == expected.keys()
        assert_allclose([scalars[key] for key in expected], list(expected.values()), rtol=1e-5)
    for key, expected in weights(whole).items():
        assert_allclose(weights(split)[key], expected, atol=1e-6, err_msg=key)


def test_a_layer_that_keeps_state_is_not_run_early():
    agent = build("deepmdp_atari")
    mean = agent.model.transition.standardize.mean
    finish = Halves(agent.compiled).prepare(random_window(agent), 0, 0)
    assert_array_equal(mean, 0)
    finish()
    assert mean.numpy().any()


def test_updates_get_their_true_frame_count_and_begin_early_where_it_was_guessed():
    class Agent:
        def prepare(self, window, count, frames):
            early = threading.current_thread() is not threading.main_thread()
            return lambda: (count, frames, early)

    seen = []
    with Overlap(Agent().prepare) as overlap:
        for count, frames in enumerate([100, 116, 132, 152, 172]):
            seen.append(overlap.update(None, count, frames))
            for later in (0, 4, 8):
                overlap.begin(None, count + 1, frames + later)
    assert seen == [(0, 100, 0), (1, 116, 0), (2, 132, 1), (3, 152, 0), (4, 172, 1)]
