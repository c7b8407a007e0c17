"""Starts a run's encoder, its world model or its whole agent from another run's."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from latentmdp.agents.optimization import follow
from latentmdp.config import gin_files, migrations
from latentmdp.errors import RunError, UserError
from latentmdp.networks import parts
from latentmdp.runs import opening
from latentmdp.runs.experiment import Experiment

# These parameters change what the same weights compute, and no shape need give that away.
_MEANINGS = {
    *("pixel_range", "context_scale", "activation", "padding", "convolutions", "unit_range"),
    *("max_std", "shrinks", "max_value", "reward_from", "normalized", "compresses_values"),
}

log = logging.getLogger(__name__)


def start_from(experiment: Experiment, folder: Path) -> None:
    """Copies the weights of `folder`'s newest checkpoint. The experiment must have been built."""
    try:
        donor, frames = opening.load(folder)
    except (UserError, RunError) as error:
        raise UserError(f"train.init_from: {error}") from None
    donor.close()
    wanted, whole = experiment.reused_parts(), experiment.settings.init_parts == "agent"
    offered = donor.compiled.parts if whole else donor.agent.model.parts()
    ours = parts.named_variables(wanted)
    theirs = parts.named_variables({name: x for name, x in offered.items() if name in wanted})
    unfit = {
        name: f"{name}: {_shape(theirs.get(name))} there, and {_shape(ours.get(name))} here"
        for name in ours | theirs
        if _shape(theirs.get(name)) != _shape(ours.get(name))
    }
    # Other actions must change some shapes, and a new objective brings new heads. Any other misfit
    # is a slip in the settings, and a frozen weight that does not fit would stay random.
    moves = donor.agent.spec.actions != experiment.agent.spec.actions
    faults = [
        text
        for name, text in unfit.items()
        if experiment.settings.init_frozen
        or not ((moves and name in ours and name in theirs) or name.startswith("objective"))
    ]
    if faults := faults + list(_other_meanings(donor, experiment, wanted)):
        listed = "\n  ".join(faults)
        raise UserError(
            f"train.init_from: the weights in {folder} do not fit this run.\n  {listed}"
        )
    for name in ours.keys() - unfit.keys():
        ours[name].assign(theirs[name])
    if not whole:
        follow(experiment.agent.model.target_encoder, experiment.agent.model.encoder)
    log.info("These start from %s at %s: %s.", folder, f"{frames:,}", ", ".join(wanted))
    if unfit:
        log.warning(
            "These weights do not fit, and start afresh:\n  %s", "\n  ".join(unfit.values())
        )


def _other_meanings(
    donor: Experiment, experiment: Experiment, wanted: Mapping[str, Any]
) -> Iterator[str]:
    """The settings under which the `wanted` weights would give other numbers here."""
    agent, whole = experiment.agent, experiment.settings.init_parts == "agent"
    users = [*wanted.values(), *[agent] * whole]
    if whole or "reward" in wanted:
        users += [agent.model, *agent.objectives]
        if (scale := donor.agent.reward_scale) != agent.reward_scale:
            key = f"{type(agent).__name__}.reward_scale"
            yield f"{key}: {scale} there, and {agent.reward_scale} here"
    there, here = (
        migrations.current(gin_files.values(x.maker.operative())) for x in (donor, experiment)
    )
    classes = {type(user).__name__ for user in users}
    for key in sorted(there.keys() & here.keys()):
        name, _, parameter = key.rpartition(".")
        differs = gin_files.plain(there[key]) != gin_files.plain(here[key])
        if differs and parameter in _MEANINGS and name.rpartition("/")[2] in classes:
            yield f"{key}: {there[key]!r} there, and {here[key]!r} here"


def _shape(variable: Any) -> str:
    return "absent" if variable is None else str(tuple(variable.shape))
