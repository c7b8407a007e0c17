"""Environments, and the processes that step them. Nothing here imports TensorFlow."""

import gymnasium

for _name, _entry_point in {
    "latentmdp/Control-v0": "latentmdp.envs.control:ControlEnv",
    "latentmdp/Atari-v0": "latentmdp.envs.atari:AtariEnv",
    "latentmdp/DonutWorld-v0": "latentmdp.envs.donut:DonutWorld",
}.items():
    gymnasium.register(_name, _entry_point)
