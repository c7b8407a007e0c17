"""What changes a picture and not the task. Each is a function of a seed and the frame."""

from latentmdp.envs.control.distractors import background, colors, views  # noqa: F401
from latentmdp.envs.control.distractors.base import Distractor, Effect, Shot, Stage, Walk

__all__ = ["Distractor", "Effect", "Shot", "Stage", "Walk"]
