"""Tells the user of a GPU's config how long a CPU would take."""

import logging
import time
from typing import Any

import tensorflow as tf

from latentmdp.agents import weights
from latentmdp.agents.compiled import CompiledAgent
from latentmdp.networks import kernels
from latentmdp.runs.settings import Settings
from latentmdp.spec import Window

_MANY_UPDATES = 5000  # A run with fewer is not worth timing.
_TIMED_ROWS = 32

log = logging.getLogger(__name__)


def warn_if_slow(settings: Settings, agent: CompiledAgent, action_repeat: int) -> None:
    """It times the gradients alone, since those change nothing."""
    steps = settings.num_frames / action_repeat
    updates = settings.num_updates or steps * settings.updates_per_step
    if updates < _MANY_UPDATES:
        return

    def gradients(window: Window) -> Any:
        batch = agent.batch(window, tf.constant([0, 0]), tf.zeros([]))
        return agent.agent.gradients(batch, agent.optimizers)

    rows, function = min(settings.batch_size, _TIMED_ROWS), kernels.program(gradients, xla=False)
    window = weights.made_up_window(agent.spec, agent.agent.needs, rows)
    function(window)
    start = time.perf_counter()
    function(window)
    hours = (time.perf_counter() - start) * settings.batch_size / rows * updates / 3600
    if hours > 1:
        log.warning(
            "Warning: this config is meant for a GPU. On this CPU it will take more than %s hours. "
            "%s is made for a CPU.",
            *(f"{hours:,.1f}", settings.cpu_config),
        )
