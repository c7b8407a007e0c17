"""From DonutWorld run folders to picture files."""

import logging
from collections.abc import Sequence
from pathlib import Path

import gin

from latentmdp.analysis import donut_figures
from latentmdp.analysis.donut_probes import Probes
from latentmdp.envs.donut import DonutWorld
from latentmdp.errors import UserError
from latentmdp.runs import metrics, stored

log = logging.getLogger(__name__)


def draw(folders: Sequence[Path], output: Path) -> None:
    """Writes each figure that at least one of the runs has the data for."""
    runs = [_open(folder) for folder in folders]
    figures = {
        "heatmaps": donut_figures.heatmaps(runs),
        "latent_plane": donut_figures.latent_plane(runs),
        "losses": donut_figures.competing_losses(runs),
        "value_bound": donut_figures.value_bound(runs),
    }
    try:
        output.mkdir(parents=True, exist_ok=True)
        for name, figure in figures.items():
            if figure:
                figure.savefig(output / f"{name}.png", dpi=110)
                log.info("Wrote %s", output / f"{name}.png")
    except OSError as error:
        raise UserError(f"Cannot write to {output}: {error.strerror}.") from None


def _open(folder: Path) -> donut_figures.Run:
    stored.bind(folder)
    if (kind := gin.get_bindings("train")["env"]) is not DonutWorld:
        raise UserError(f"{folder} is a run on {kind.__name__}. Heatmaps need a DonutWorld run.")
    experiment = stored.load(folder)
    env = experiment.env
    assert isinstance(env, DonutWorld)
    encode = Probes(env, experiment.agent).encode
    return donut_figures.Run(folder.resolve().name, env, encode, metrics.read(folder))
