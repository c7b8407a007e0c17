"""Modified-DMC: dm_control tasks seen by an orbiting camera, among bouncing spheres."""

import os
import sys

# dm_control picks its backend on import, and would pick GLFW even without a display.
if sys.platform == "linux":
    os.environ.setdefault("MUJOCO_GL", "egl")
# At these image sizes Mesa's rasteriser threads gain nothing and take a core from the learner.
os.environ.setdefault("LP_NUM_THREADS", "0")

from latentmdp.envs.control.env import ControlEnv

__all__ = ["ControlEnv"]
