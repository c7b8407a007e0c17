"""A shipped config's agent, and a batch of real frames to measure it on."""

from collections.abc import Sequence

import numpy as np

from latentmdp.agents.compiled import CompiledAgent
from latentmdp.runs.experiment import Experiment
from latentmdp.spec import Window

_SETTINGS = ["train.num_workers = 0", "train.replay_capacity = 20_000", "train.num_envs = 1"]
# After rcb_walker_printed.gin, these give DBC as its authors' code has it.
_DBC = [
    "include 'gin_configs/include/dbc_code.gin'",
    "train.batch_size = 128",
    "ControlEnv.views = 1",
    "ControlEnv.give_angle = False",
    "SAC.hidden = (1024, 1024)",
    "SAC.target_period = 2",
    "SAC.objectives = [@DBC()]",
    "DBC.metric = 'huber'",
    "DenseTransition.hidden = (512,)",
    "DenseTransition.members = 1",
]
AS_DBC = "rcb_walker_printed", _DBC


def agent_and_batch(
    config: str, bindings: Sequence[str] = (), ticks: int = 40
) -> tuple[CompiledAgent, Window]:
    """The batch is drawn from that many ticks of random actions."""
    with Experiment.read([f"gin_configs/{config}.gin"], [*_SETTINGS, *bindings]) as experiment:
        experiment.build()
        agent, source = experiment.compiled, experiment.source
        source.open(agent, None)
        for _ in range(ticks):
            source.start_tick()
            source.finish_tick()
        size, needs = experiment.settings.batch_size, experiment.agent.needs
        return agent, source.sample(np.random.default_rng(0), size, needs)
