"""What a GPU runs: each shipped config's update, as XLA is given it."""

import numpy as np
import pytest
import tensorflow as tf

from latentmdp.networks import dynamics
from tests.helpers import ROOT, build, random_window

FOLDER = ROOT / "gin_configs"
CONFIGS = sorted(
    str(path.relative_to(FOLDER).with_suffix(""))
    for path in FOLDER.rglob("*.gin")
    if path.parent.name != "include" and path.stem not in ("smoke", "world_model")
)


def programs(name):
    """What XLA would compile for two updates that share neither batch, count nor weights."""
    decoder = ["Decoder.deconvolutions = [(4, 4, 4)]"] * ("atari" in name)
    agent = build(name, "train.xla = True", "train.num_envs = 1", *decoder)
    found = []
    for count in range(2):
        given = random_window(agent, seed=count), agent.key("update", count), np.float32(count)
        given = tf.nest.map_structure(tf.constant, given)
        found.append(agent._update.experimental_get_compiler_ir(*given)(stage="hlo"))
        for variable in agent.variables().values():
            variable.assign(variable.numpy() + 1)
    assert agent._update.experimental_get_tracing_count() == 1
    return found


@pytest.mark.parametrize("name", CONFIGS)
def test_one_program_serves_every_update(name):
    first, second = programs(name)
    same = first == second  # The texts are too long for pytest to show their difference.
    assert same, "XLA took the batch or the weights as constants."


def test_a_nested_compiled_function_is_caught(monkeypatch):
    nested = tf.function(dynamics._neighborhoods.__wrapped__, jit_compile=True, autograph=False)
    monkeypatch.setattr(dynamics, "_neighborhoods", nested)
    assert len(set(programs("deepmdp_atari"))) == 2
