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

    def __init__(self, own: Transition | None) -> None:
        self.transition = own

    def attach(self, model: WorldModel) -> None:
        self._model = model

    @property
    def predictor(self) -> Transition:
        if predictor := self.transition or self._model.transition:
            return predictor
        raise UserError(
            f"{type(self).__name__} needs a transition model. Give it one of its own, or bind "
            "WorldModel.transition."
        )

    def build(self, spec: Spec) -> None:
        check_actions(self.predictor, spec.discrete)
