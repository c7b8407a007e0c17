"""The world model, which objectives train, agents act on and users load."""

from latentmdp.models.world_model import Trajectory, WorldModel

__all__ = ["Trajectory", "WorldModel"]
