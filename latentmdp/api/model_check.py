"""What `evaluate` shows of a world model: its errors, its value bound, and a film of it."""

import contextlib
import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf
from scipy.spatial import distance

from latentmdp import seeds
from latentmdp.data.rollout import Episode, Player
from latentmdp.envs import slots
from latentmdp.envs.pool import Pool
from latentmdp.evaluation import model_errors, value_bound
from latentmdp.evaluation.pictures import model_check, video
from latentmdp.evaluation.returns import context_factories
from latentmdp.networks import kernels
from latentmdp.runs.experiment import Experiment
from latentmdp.storage import files

_FILMED_STEPS = 150
_LIBRARY = 5  # The episodes whose frames stand for imagined latents.


@kernels.without_xla()
def write(experiment: Experiment, episodes: Sequence[Episode], output: Path) -> dict[str, float]:
    """Writes `model.png` and `imagination.mp4` for these episodes, and returns the figures."""
    agent = experiment.agent
    paths = [model_errors.encode(experiment.compiled, episode) for episode in episodes]
    if not (errors := model_errors.measure(agent, paths)):
        return {}
    scalars, bars = errors.scalars(), {}
    others = _play_in_middle_context(experiment)
    library = [model_errors.encode(experiment.compiled, episode) for episode in others]
    if agent.has_planner:
        found = value_bound.measure(agent, agent.prior, library)
        scalars |= {f"value/{name}": x for name, x in found._asdict().items()}
        bars = {"The true return": found.size, "The model's gap to it": found.gap}
        bars |= {"Lemma 3's bound\non that gap": found.bound}
    curves = {"The model's latent": errors.latent, "Predicting no change": errors.no_change}
    curves |= {} if errors.reward is None else {"The model's reward": errors.reward}
    with files.replacing(output / "model.png") as path:
        model_check.draw(experiment.title, curves, bars).savefig(path, dpi=110)
    if agent.spec.has_image:
        middle = len(episodes) // 2
        frames, captions = _film(experiment, episodes[middle], paths[middle], others, library)
        with files.replacing(output / "imagination.mp4") as path:
            video.write(path, frames, min(experiment.fps, 5), captions)
    return scalars


def _play_in_middle_context(experiment: Experiment) -> list[Episode]:
    """More episodes. An agent that can plan does not, since the bound is about its policy."""
    assert experiment.env and experiment.make_env
    agent, compiled = experiment.agent, experiment.compiled
    recipes = list(context_factories(experiment.env, experiment.make_env).values())
    rng = seeds.generator(experiment.settings.seed, "model check")
    with contextlib.closing(Pool([recipes[len(recipes) // 2]] * _LIBRARY, workers=0)) as pool:
        player = Player(pool, _LIBRARY, compiled)

        def follow_policy() -> np.ndarray:
            actions = agent.prior(tf.constant(compiled.encode(*player.state))).numpy()
            return actions.argmax(1) if agent.spec.discrete else actions

        own = functools.partial(player.choose, rng, None)
        choose = follow_policy if agent.has_planner else own
        episodes = [Episode() for _ in range(_LIBRARY)]
        resets = [slots.Reset(int(rng.integers(2**31))) for _ in episodes]
        for step, _ in enumerate(player.play(resets, choose, episodes)):
            if step == Episode.MOST_STEPS:
                break
    return episodes


def _film(
    experiment: Experiment,
    episode: Episode,
    path: model_errors.Path,
    others: Sequence[Episode],
    library: Sequence[model_errors.Path],
) -> tuple[list[np.ndarray], list[list[str]]]:
    """What happened, beside the frame of another episode whose latent is nearest the imagined one.

    The model is shown the truth, imagines some steps on the actions alone, and is shown it again.
    """
    pictures = [stack[-1] for other in others for stack in other.pixels]
    known = np.concatenate([x.latents for x in library]).reshape(len(pictures), -1)
    frames, captions, ahead = [], [], model_errors.HORIZONS[-1]
    for start in range(0, min(len(path.actions), _FILMED_STEPS), ahead + 1):
        first, actions = path.latents[start][None], path.actions[start : start + ahead, None]
        imagined = experiment.agent.model.roll_out(tf.constant(first), tf.constant(actions))
        latents = np.concatenate([first, imagined.latents[:, 0]]).reshape(len(actions) + 1, -1)
        for step, nearest in enumerate(distance.cdist(latents, known).argmin(1)):
            frames.append(np.concatenate([episode.pixels[start + step][-1], pictures[nearest]], 1))
            captions.append(["happens", f"imagined, +{step}" if step else "seen"])
    return frames, captions
