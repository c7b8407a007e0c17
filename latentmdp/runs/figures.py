"""From run folders to pictures of their latent spaces."""

import contextlib
import functools
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from latentmdp import seeds
from latentmdp.analysis import donut_figures, neighbors
from latentmdp.analysis.donut_probes import Probes
from latentmdp.envs import slots
from latentmdp.envs.donut import DonutWorld
from latentmdp.errors import UserError
from latentmdp.runs import files, inference, stored
from latentmdp.runs.evaluation import context_factories
from latentmdp.runs.experiment import Experiment
from latentmdp.runs.folder import RunFolder

_EPISODES, _STEPS = 5, 200
_RANDOM_ACTIONS = 0.2  # Without some, a deterministic game's episodes would all be the same.

log = logging.getLogger(__name__)


def draw(folders: Sequence[Path], output: Path) -> None:
    """Writes each figure that at least one of the runs has the data for."""
    on_donut = [_is_donut(folder) for folder in folders]
    if any(on_donut) and not all(on_donut):
        raise UserError(
            f"{folders[on_donut.index(True)]} is a DonutWorld run and "
            f"{folders[on_donut.index(False)]} is not. Draw the two kinds apart."
        )
    figures: dict[str, Figure | None]
    if all(on_donut):
        runs = [_donut_run(folder) for folder in folders]
        figures = {
            "heatmaps": donut_figures.heatmaps(runs),
            "latent_plane": donut_figures.latent_plane(runs),
            "losses": donut_figures.competing_losses(runs),
            "value_bound": donut_figures.value_bound(runs),
        }
    else:
        played = [(x.resolve().name, _play(x)) for x in folders]
        figures = {"heatmaps": neighbors.draw(played)}
    with files.explaining(output):
        output.mkdir(parents=True, exist_ok=True)
        for name, figure in figures.items():
            if figure:
                figure.savefig(output / f"{name}.png", dpi=110)
                log.info("Wrote %s", output / f"{name}.png")


def _is_donut(folder: Path) -> bool:
    return stored.read(folder)["train.env"].name == "DonutWorld"


def _donut_run(folder: Path) -> donut_figures.Run:
    experiment = stored.load(folder).experiment
    env = experiment.env
    assert isinstance(env, DonutWorld)
    encode = functools.partial(experiment.maker.call, Probes(env, experiment.agent).encode)
    return donut_figures.Run(folder.resolve().name, env, encode, RunFolder(folder).lines())


def _play(folder: Path) -> neighbors.Visited:
    with stored.load(folder).experiment as experiment:
        return _visit(experiment)


def _visit(experiment: Experiment) -> neighbors.Visited:
    """The start of a few episodes, taking the evaluation contexts in turn."""
    agent, rng = experiment.agent, seeds.generator(experiment.settings.seed, "neighbors")
    encode = inference.functions(agent, experiment.env.action_space)["encode"]
    factories = list(context_factories(experiment.env, experiment.make_env).values())
    frames, latents, episodes = [], [], []
    for episode in range(max(_EPISODES, len(factories))):
        with contextlib.closing(factories[episode % len(factories)]()) as env:
            row = slots.run(env, slots.Reset(int(rng.integers(2**31))))
            stack = row["pixels"][None, :1].repeat(agent.spec.frame_stack, 1)
            for _ in range(_STEPS):
                frames.append(stack[0, -1])
                latents.append(encode(stack, row["context"][:1]).numpy().ravel())
                episodes.append(episode)
                if row["last"]:
                    break
                if rng.random() < _RANDOM_ACTIONS:
                    action = agent.spec.random_actions(rng, 1)
                else:
                    action = agent.act(stack, row["context"][:1], rng, frames=None)
                row = slots.run(env, action[0])
                stack = np.concatenate([stack[:, 1:], row["pixels"][None, :1]], 1)
    return neighbors.Visited(np.array(frames), np.array(latents), np.array(episodes))
