"""Warns when a run's metrics show that it is not learning."""

import logging
import statistics
from collections.abc import Collection, Iterator, Mapping, Sequence

Line = Mapping[str, float]

_PATIENCE = 3  # A sign must show in this many lines in a row, since each comes from one batch.
_COLLAPSED = 1 / 3  # Of the untrained encoder's spread.
_RUNAWAY = 10  # Times the untrained encoder's spread, or times 1 if that is more.
# A return is called flat after this many updates, and this share of the run.
_FLAT_UPDATES, _FLAT_SHARE = 20_000, 0.1
_SMOOTHING = 5  # Lines over which the return is averaged.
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
        length: The run's, in the unit of the lines' `frames`.
    """

    def __init__(self, apart: Collection[str] = (), length: int = 0) -> None:
        self._apart, self._length = apart, length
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
        if all(line["latent/spread"] > _RUNAWAY * max(untrained, 1) for line in recent):
            yield "runaway", _runaway(recent[-1]["latent/spread"], untrained, gradients[-1])
        last = recent[-1]
        if last.get("updates", 0) >= _FLAT_UPDATES and last["frames"] >= _FLAT_SHARE * self._length:
            returns = [line["train/return"] for line in lines if "train/return" in line]
            if _is_flat(returns):
                yield "flat", _flat(returns[0], last["frames"])
        shared = [{k: x for k, x in norms.items() if k not in self._apart} for norms in gradients]
        for name in sorted(shared[-1].keys() - set(_OWN)):
            # A gradient of exactly zero comes from a weight of zero, which is a choice.
            if all(0 < norms.get(name, 0) < _WEAK * max(norms.values()) for norms in shared):
                yield f"weak {name}", _weak(name, shared[-1])


def _gradients(line: Line) -> dict[str, float]:
    return {k.removeprefix("gradient/"): x for k, x in line.items() if k.startswith("gradient/")}


def _bindings(name: str) -> str:
    return _WEIGHTS.get(name, f"the weight of loss/{name}")


def _is_flat(returns: Sequence[float]) -> bool:
    """Whether no stretch has stood out from the first episodes, which were nearly random."""
    if len(returns) < 2 * _SMOOTHING:
        return False
    stretches = [returns[i : i + _SMOOTHING] for i in range(len(returns) - _SMOOTHING + 1)]
    noise = min(statistics.stdev(stretches[0]), statistics.stdev(stretches[-1]))
    return max(map(statistics.fmean, stretches)) <= returns[0] + 3 * noise


def _flat(first: float, frames: float) -> str:
    return (
        f"after {frames:,.0f} frames, train/return has not risen above that of the first episodes, "
        f"which was {first:.3g}. Look at curve.png, and at video.mp4 for what the agent sees."
    )


def _collapse(spread: float, untrained: float, gradients: Mapping[str, float]) -> str:
    return f"the latent has collapsed: {_spread(spread, untrained, gradients)}"


def _runaway(spread: float, untrained: float, gradients: Mapping[str, float]) -> str:
    return f"the latent is running away: {_spread(spread, untrained, gradients)}"


def _spread(spread: float, untrained: float, gradients: Mapping[str, float]) -> str:
    text = f"latent/spread is {spread:.2g}, and was {untrained:.2g} before training."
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
