"""Imports every module whose classes a run's gin files can name without importing it."""
# ruff: noqa: F401

from latentmdp.agents import c51, model_learner, sac
from latentmdp.envs import atari, control, donut, registered
from latentmdp.networks import encoders, one_pixel
from latentmdp.objectives import (
    agent_location,
    bisimulation,
    inverse_dynamics,
    latent_prediction,
    mico,
    next_prediction,
    reconstruction,
    simsr,
    view_contrast,
)
from latentmdp.runs import settings
