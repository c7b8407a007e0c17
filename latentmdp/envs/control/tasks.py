"""Finds and loads dm_control's tasks by name: its suite's, and those of manipulation."""

import re
from typing import Any

import numpy as np

from latentmdp.envs.control import renderer
from latentmdp.errors import RunError, UserError, suggest

_EGL_PACKAGES = "libegl1 libgl1 libopengl0 libegl-mesa0 libgl1-mesa-dri"
MANIPULATION = "manipulation"  # The domain of all those tasks.


def _suite() -> Any:
    """Imports the suite on first use: it opens a GL display, which other runs do not need."""
    try:
        with renderer.on_own_gpu():
            from dm_control import suite
    except (ImportError, AttributeError, RuntimeError, ValueError) as error:
        # PyOpenGL raises an AttributeError without libEGL.
        renderer.check_variables(error)
        raise RunError(
            f"MuJoCo cannot render here ({error}). On Debian or Ubuntu, run: "
            f"sudo apt-get install {_EGL_PACKAGES}"
        ) from error
    return suite


def all_tasks() -> dict[str, tuple[str, str]]:
    """The suite's (domain, task) by joined name. Either half may hold underscores."""
    return {f"{domain}_{task}": (domain, task) for domain, task in _suite().ALL_TASKS}


def _manipulation() -> Any:
    _suite()
    from latentmdp.envs.control import manipulation

    return manipulation


def manipulation_tasks() -> list[str]:
    return _manipulation().NAMES


def find(name: str) -> tuple[str, str]:
    """(domain, task) for 'walker_walk', 'Walker Walk', 'walker/walk' or 'reach_duplo'."""
    tasks = all_tasks()
    key = re.sub(r"[\s_/-]+", "_", name.strip().lower())
    for known, pair in tasks.items():
        if known.lower() == key:
            return pair
    if (task := re.sub("_(vision|features)$", "", key)) in manipulation_tasks():
        return MANIPULATION, task
    known_names = [*tasks, *manipulation_tasks()]
    raise UserError(f"Unknown ControlEnv.task {name!r}. {suggest(key, known_names)}")


def load(domain: str, task: str, seed: int = 0) -> Any:
    """The dm_control environment. Its resets keep its model, which `seed` draws if it is random."""
    if domain == MANIPULATION:
        return _manipulation().Environment(task, seed)
    return _suite().load(domain, task, task_kwargs={"random": seed})


def changes_model(task: str) -> bool:
    """Whether each episode needs a model of its own, in which another brick is fixed down."""
    return task.endswith("_random_order")


def driven_joints(physics: Any) -> tuple[list[int], list[int]]:
    """The places in `qpos` and in `qvel` of the joints that motors drive, or their tendons do."""
    from mujoco import mjtTrn, mjtWrap  # Like the suite, it opens a GL library on import.

    model, joints = physics.model, set()
    for kind, (target, _) in zip(model.actuator_trntype, model.actuator_trnid, strict=True):
        if kind == mjtTrn.mjTRN_JOINT:
            joints.add(target)
        elif kind == mjtTrn.mjTRN_TENDON:
            wraps = model.tendon_adr[target] + np.arange(model.tendon_num[target])
            joints |= set(model.wrap_objid[wraps][model.wrap_type[wraps] == mjtWrap.mjWRAP_JOINT])
    return list(model.jnt_qposadr[sorted(joints)]), list(model.jnt_dofadr[sorted(joints)])


def default_camera(domain: str) -> int:
    """Camera 0, except where that one does not follow the agent."""
    return 2 if domain == "quadruped" else 0
