"""From run folders to pictures of their latent spaces."""

import contextlib
import functools
import itertools
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from latentmdp import seeds
from latentmdp.api import inference
from latentmdp.data.rollout import Player
from latentmdp.donut import figures as donut_figures
from latentmdp.donut.probes import Probes
from latentmdp.envs import slots
from latentmdp.envs.donut import DonutWorld
from latentmdp.envs.pool import Pool
from latentmdp.errors import UserError
from latentmdp.evaluation.pictures import neighbors, video
from latentmdp.evaluation.returns import context_factories
from latentmdp.runs import opening
from latentmdp.runs.experiment import Experiment
from latentmdp.storage import files
from latentmdp.storage.folder import RunFolder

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
    return getattr(opening.read(folder)["train.env"], "name", None) == "DonutWorld"


def _donut_run(folder: Path) -> donut_figures.DrawnRun:
    experiment = opening.load(folder).experiment
    env = experiment.env
    assert isinstance(env, DonutWorld)
    encode = functools.partial(experiment.maker.call, Probes(env, experiment.agent).encode)
    return donut_figures.DrawnRun(folder.resolve().name, env, encode, RunFolder(folder).lines())


def _play(folder: Path) -> neighbors.Visited:
    with opening.load(folder).experiment as experiment:
        return _visit(experiment)


def _visit(experiment: Experiment) -> neighbors.Visited:
    """The start of a few episodes, taking the evaluation contexts in turn."""
    agent, rng = experiment.agent, seeds.generator(experiment.settings.seed, "neighbors")
    if not (experiment.env and experiment.make_env and agent.acts and agent.spec.has_image):
        raise UserError("Nearest frames need a run with images, a policy and an environment.")
    encode = inference.functions(agent, experiment.played.actions)["encode"]
    factories = list(context_factories(experiment.env, experiment.make_env).values())

    def choose(player: Player) -> np.ndarray:
        actions = player.choose(rng, None)
        return agent.spec.random_actions(rng, 1) if rng.random() < _RANDOM_ACTIONS else actions

    frames, latents, episodes = [], [], []
    for episode in range(max(_EPISODES, len(factories))):
        with contextlib.closing(Pool([factories[episode % len(factories)]], workers=0)) as pool:
            player, reset = Player(pool, 1, experiment.compiled), int(rng.integers(2**31))
            steps = player.play([slots.Reset(reset)], functools.partial(choose, player))
            for _ in itertools.islice(steps, _STEPS):
                frames.append(np.atleast_3d(video.viewable(player.stacks[0, -1])))
                latents.append(encode(*player.state).numpy().ravel())
                episodes.append(episode)
    return neighbors.Visited(np.array(frames), np.array(latents), np.array(episodes))
