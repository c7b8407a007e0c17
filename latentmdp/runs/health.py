"""Warns when a run's metrics show that it is not learning."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence

Line = Mapping[str, float]

_PATIENCE = 3  # A sign must show in this many lines in a row, since each comes from one batch.
_COLLAPSED = 1 / 3  # Of the untrained encoder's spread.
_WEAK = 1e-3  # Of the largest gradient that the same optimiser follows.
_CLIPPED = 0.2  # Of the probability in C51's targets.
_PLAIN = 0.4  # So much of it is no accident of one batch.

_WEIGHTS = {
    "reward": "DeepMDP.reward_weight and DeepMDP.reward_norm",
    "transition": "DeepMDP.transition_weight and DeepMDP.distance",
    "terminal_reward": "DeepMDP.terminal_weight",
    "terminal_transition": "DeepMDP.terminal_weight",
    "rcb_base": "RCB.metric and RCB.base_weight",
    "rcb_icc": "RCB.metric and RCB.icc_weight",
    "rcb_cross": "RCB.metric and RCB.cross_weight",
    "bisimulation": "DBC.metric and DBC.weight",
    "reconstruction": "Reconstruction.weight",
    "next_observation": "NextObservation.weight",
    "next_logits": "NextLogits.weight",
    "inverse_dynamics": "InverseDynamics.weight",
    "latent_prediction": "LatentPrediction.weight",
    "view_contrast": "ViewContrast.weight",
    "code_action": "FrameCodes.action_weight",
    "code_contrast": "FrameCodes.contrast_weight",
    "code_prediction": "FrameCodes.prediction_weight",
    "cloning": "C51.cloning",
    "mico": "MICo.weight",
    "spr": "SPR.weight",
    "simsr": "SimSR.weight",
    "simsr_transition": "SimSR.transition_weight",
}
_OWN = ("critic", "c51")  # The agents' own losses have no weight to look at.

log = logging.getLogger(__name__)


class Health:
    """Reads the metrics as they are logged, and gives each warning once.

    Args:
        apart: The losses that have an optimiser of their own. Adam takes steps of the same size
            whatever a gradient's scale, so these neither drown the others nor are drowned.
    """

    def __init__(self, apart: Collection[str] = ()) -> None:
        self._apart = apart
        self._given: set[str] = set()

    def check(self, lines: Sequence[Line]) -> None:
        """Logs the warnings that the run's lines so far call for."""
        for kind, message in self._signs(lines):
            if kind not in self._given:
                self._given.add(kind)
                log.warning("Warning: %s", message)

    def _signs(self, lines: Sequence[Line]) -> Iterator[tuple[str, str]]:
        recent = [line for line in lines[-4 * _PATIENCE :] if "latent/spread" in line][-_PATIENCE:]
        clipped = [line.get("c51/clipped_mass", 0) for line in recent]
        if clipped and (clipped[-1] > _PLAIN or sum(x > _CLIPPED for x in clipped) == _PATIENCE):
            yield "support", _clipped(clipped[-1])
        if len(recent) < _PATIENCE:
            return
        gradients = [_gradients(line) for line in recent]
        untrained = next((x["untrained/spread"] for x in lines if "untrained/spread" in x), 0)
        if all(line["latent/spread"] < _COLLAPSED * untrained for line in recent):
            yield "collapse", _collapse(recent[-1]["latent/spread"], untrained, gradients[-1])
        shared = [{k: x for k, x in norms.items() if k not in self._apart} for norms in gradients]
        for name in sorted(shared[-1].keys() - set(_OWN)):
            # A gradient of exactly zero comes from a weight of zero, which is a choice.
            if all(0 < norms.get(name, 0) < _WEAK * max(norms.values()) for norms in shared):
                yield f"weak {name}", _weak(name, shared[-1])


def _gradients(line: Line) -> dict[str, float]:
    return {k.removeprefix("gradient/"): x for k, x in line.items() if k.startswith("gradient/")}


def _bindings(name: str) -> str:
    return _WEIGHTS.get(name, f"the weight of loss/{name}")


def _collapse(spread: float, untrained: float, gradients: Mapping[str, float]) -> str:
    text = (
        f"the latent has collapsed: latent/spread is {spread:.2g}, and was {untrained:.2g} before "
        "training."
    )
    if suspects := gradients.keys() - set(_OWN):
        name = max(suspects, key=gradients.__getitem__)
        return f"{text} Of the objectives, loss/{name} pulls hardest. Look at {_bindings(name)}."
    return f"{text} Look at the agent's learning_rate."


def _weak(name: str, gradients: Mapping[str, float]) -> str:
    largest = max(gradients, key=gradients.__getitem__)
    return (
        f"loss/{name} is too weak to shape the encoder: its gradient is "
        f"1/{gradients[largest] / gradients[name]:,.0f} of loss/{largest}'s. "
        f"Look at {_bindings(name)}."
    )


def _clipped(mass: float) -> str:
    return (
        f"{mass:.0%} of the probability in C51's targets lies beyond its support and piles up on "
        "the edge, so large returns all look alike. Raise C51.max_value, or scale the rewards down."
    )
