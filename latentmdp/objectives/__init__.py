"""Losses that shape the representation, with the heads that they train.

To add one, subclass `Objective` and name it in an agent's `objectives` binding.
"""

from latentmdp.objectives.base import Loss, Objective
from latentmdp.objectives.batch import Batch
from latentmdp.spec import Needs, Spec

__all__ = ["Batch", "Loss", "Needs", "Objective", "Spec"]
