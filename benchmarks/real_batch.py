"""A shipped config's agent, and a batch of real frames to measure it on."""

from collections.abc import Sequence

import numpy as np

from latentmdp.agents.compiled import CompiledAgent
from latentmdp.runs.experiment import Experiment
from latentmdp.spec import Window

_SETTINGS = ["train.num_workers = 0", "train.replay_capacity = 20_000"]
# These undo gin_configs/include/additions.gin, so that an update does the papers' own work.
WITHOUT_ADDITIONS = [
    "SAC.max_shift = 0",
    "SAC.n_step = 1",
    "SAC.twins = 'min'",
    "SAC.critic_layer_norm = False",
    "Encoder.pixel_range = (0, 1)",
    "SAC.critic_input = 'latent'",
    "SAC.bottleneck = None",
]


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
