"""Agents: how a run acts, and how it turns losses into changes of weights.

To add one, subclass `Agent` and bind it as `train.agent`. docs/extending.md shows how.
"""

from latentmdp.agents.base import Agent, Step
from latentmdp.agents.optimization import Group, every, follow

__all__ = ["Agent", "Group", "Step", "every", "follow"]
