"""The papers' metrics and bounds, computed exactly on tabular MDPs. See docs/theory.md."""

from latentmdp.theory import deepmdp, rcb
from latentmdp.theory.latent import LatentModel
from latentmdp.theory.metrics import bisimulation_metric, conditional_bisimulation_metric
from latentmdp.theory.tabular import MDP, Bound

__all__ = [
    "MDP",
    "Bound",
    "LatentModel",
    "bisimulation_metric",
    "conditional_bisimulation_metric",
    "deepmdp",
    "rcb",
]
