"""The base of the objectives that need a transition model, but need not own one."""

from latentmdp.errors import UserError
from latentmdp.models import WorldModel
from latentmdp.networks.dynamics import Transition, check_actions
from latentmdp.objectives.base import Objective
from latentmdp.spec import Spec


class Predicting(Objective):
    """It trains the world model's transitions, unless it is given a predictor of its own.

    Each of these objectives' papers defines such a predictor. Its output is not a latent that the
    agent could read, so it stays a head of the objective and is no part of the world model.
    """

    transition: Transition

    def __init__(self, own: Transition | None) -> None:
        if own:
            self.transition = own

    def attach(self, model: WorldModel) -> None:
        self._model = model

    def build(self, spec: Spec) -> None:
        transition = vars(self).get("transition") or self._model.transition
        if not transition:
            raise UserError(
                f"{type(self).__name__} needs a transition model. Give it one of its own, or bind "
                "WorldModel.transition."
            )
        self.transition = transition
        check_actions(transition, spec.discrete)
