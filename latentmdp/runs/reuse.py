"""Starts a run's encoder, or its whole world model, from another run's."""

import logging
from pathlib import Path

from latentmdp.agents.optimization import follow
from latentmdp.config import gin_files
from latentmdp.errors import RunError, UserError
from latentmdp.networks import parts
from latentmdp.runs import opening
from latentmdp.runs.experiment import Experiment

# These change what the same weights compute, and no shape gives that away.
_MEANINGS = ("pixel_range", "context_scale", "activation", "padding")

log = logging.getLogger(__name__)


def start_from(experiment: Experiment, folder: Path) -> None:
    """Copies the weights of `folder`'s newest checkpoint. The experiment must have been built."""
    try:
        donor, frames = opening.load(folder)
    except (UserError, RunError) as error:
        raise UserError(f"train.init_from: {error}") from None
    donor.close()
    wanted = experiment.reused_parts()
    offered = {name: x for name, x in donor.agent.model.parts().items() if name in wanted}
    ours, theirs = parts.named_variables(wanted), parts.named_variables(offered)
    mismatches = [
        f"{name}: {_shape(theirs.get(name))} there, and {_shape(ours.get(name))} here"
        for name in ours | theirs
        if _shape(theirs.get(name)) != _shape(ours.get(name))
    ]
    if mismatches:
        raise UserError(
            f"train.init_from: the weights in {folder} do not fit this run's.\n  "
            + "\n  ".join(mismatches)
        )
    for name, variable in ours.items():
        variable.assign(theirs[name])
    follow(experiment.agent.model.target_encoder, experiment.agent.model.encoder)
    log.info("These start from %s at %s: %s.", folder, f"{frames:,}", ", ".join(wanted))
    there, here = (gin_files.values(x.maker.operative()) for x in (donor, experiment))
    for key in (f"Encoder.{name}" for name in _MEANINGS):
        if gin_files.plain(there.get(key)) != gin_files.plain(here.get(key)):
            text = "Warning: those weights were trained with %s = %s, but this run has %s."
            log.warning(text, key, there.get(key), here.get(key))


def _shape(variable: object) -> str:
    return "absent" if variable is None else str(tuple(variable.shape))  # type: ignore[attr-defined]
