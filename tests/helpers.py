"""Tiny versions of the shipped configs, and windows to feed them."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from latentmdp.runs.experiment import Experiment
from latentmdp.spec import Window
from latentmdp.storage.folder import RunFolder

ROOT = Path(__file__).parents[1]
STORED = ROOT / "tests/promises/format1"

# Overrides for any control config. Those for parts that only some configs build are in `tiny`.
CONTROL = [
    "ControlEnv.image_size = 16",
    "ControlEnv.episode_frames = 12",
    "Encoder.convolutions = [(4, 3, 2)]",
    "Encoder.latent_size = 6",
    "SAC.hidden = (8,)",
]
# SAC as it is in the textbook, for values that are worked out by hand.
PLAIN_SAC = [
    "SAC.max_shift = 0",
    "SAC.n_step = 1",
    "SAC.views = 1",
    "SAC.twins = 'min'",
    "SAC.critic_layer_norm = False",
]
WORLD_MODEL = [
    "ControlEnv.image_size = 16",
    "ControlEnv.episode_frames = 12",
    "FrameEncoder.hidden = (32,)",
    "ResidualTransition.hidden = (8,)",
    "WorldModelAgent.hidden = (8,)",
]
ATARI = [
    "AtariEnv.image_size = 16",
    "AtariEnv.episode_frames = 48",
    "Encoder.convolutions = [(4, 4, 4)]",
    "C51.hidden = (8,)",
]
RUN = [
    "train.num_frames = 48",
    "train.warmup_frames = 24",
    "train.batch_size = 4",
    "train.replay_capacity = 100",
    "train.log_every = 16",
    "train.eval_episodes = 0",
    "train.num_workers = 0",
    "train.xla = False",
]


def tiny(name):
    """Bindings that shrink a shipped config."""
    if name.startswith(("world_model", "demo")):
        return RUN + WORLD_MODEL
    one = ["train.num_envs = 1"] * ("small" not in name)
    return RUN + one + (CONTROL if "walker" in name else ATARI if "atari" in name else [])


class Built:
    """An agent and its compiled form, read as one object."""

    def __init__(self, compiled):
        self.compiled = compiled

    def __getattr__(self, name):
        return getattr(self.compiled if hasattr(self.compiled, name) else self.compiled.agent, name)

    def choose(self, pixels, context, rng, frames=None):
        first = np.ones(len(pixels), bool)
        return self.act((pixels, context), first, self.initial_memory(len(pixels)), rng, frames)[0]

    def objective_losses(self, batch):
        return {k: x for objective in self.objectives for k, x in objective.losses(batch).items()}


def build(name, *bindings):
    """A tiny agent of a shipped config, with its weights."""
    experiment = Experiment.read([f"gin_configs/{name}.gin"], [*tiny(name), *bindings])
    experiment.build()
    experiment.close()
    return Built(experiment.compiled)


def opened(experiment):
    """The experiment's data source, ready for its first tick."""
    experiment.build()
    experiment.open_source(None)
    return experiment.source


def random_window(agent, rows=4, seed=0):
    rng, spec, steps = np.random.default_rng(seed), agent.spec, agent.needs.steps
    shape = (rows, spec.frame_stack + steps, spec.views, *spec.frame_shape)
    action = rng.uniform(-1, 1, (rows, steps, spec.actions))
    if spec.discrete:
        action = action == action.max(-1, keepdims=True)
    return Window(
        pixels=rng.integers(256, size=shape, dtype=np.uint8),
        context=rng.normal(size=(rows, steps + 1, spec.views, spec.context_size)).astype("f"),
        action=action.astype("f"),
        reward=rng.random((rows, steps), "f"),
        length=np.full(rows, steps, np.int32),
        terminal=np.arange(rows) == 0,
        partner=np.roll(np.arange(rows, dtype=np.int32), 1),
    )


def as_batch(agent, window, frames=0.0):
    return agent.batch(window, tf.constant([1, 2]), tf.constant(frames))


def reached(agent, losses):
    """For each term that `losses(batch)` returns, the networks that its gradient reaches."""
    with tf.GradientTape(persistent=True) as tape:
        terms = losses(as_batch(agent, random_window(agent)))
        means = {name: term.weight * tf.reduce_mean(term.value) for name, term in terms.items()}
    return {
        name: {
            group.rpartition("/")[2]
            for group, network in agent.parts.items()
            if any(g is not None and np.any(g) for g in tape.gradient(mean, network.weights))
        }
        for name, mean in means.items()
    }


def lines(folder):
    """A run's metrics, without what depends on the clock."""
    return [
        {k: v for k, v in line.items() if "perf/" not in k} for line in RunFolder(folder).lines()
    ]
