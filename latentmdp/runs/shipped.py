"""Imports every module whose classes a run's gin files can name without importing it."""
# ruff: noqa: F401

from latentmdp.agents import c51, drqv2, model_learner, sac, world_model_agent
from latentmdp.data import online, prioritized
from latentmdp.data.datasets import source
from latentmdp.donut import agent_location, one_pixel, samples
from latentmdp.envs import atari, control, donut, observations, registered
from latentmdp.envs.control import distractors
from latentmdp.models import world_model
from latentmdp.networks import bounded, encoders, rainbow
from latentmdp.objectives import (
    bisimulation,
    frame_codes,
    inverse_dynamics,
    latent_prediction,
    mico,
    next_prediction,
    reconstruction,
    simsr,
    spr,
    view_contrast,
)
from latentmdp.runs import settings
