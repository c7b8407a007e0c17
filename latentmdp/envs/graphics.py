"""Keeps simulators that draw in one process out of each other's OpenGL context.

Gymnasium's MuJoCo environments draw into whichever context is current, and leave none current when
they close. Another such environment's frames then turn black.
"""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

import gymnasium


@contextlib.contextmanager
def keeping_context() -> Iterator[None]:
    """Afterwards, the EGL context that is current now is current again."""
    egl = sys.modules.get("OpenGL.EGL") if os.environ.get("MUJOCO_GL", "egl") == "egl" else None
    if not (egl and (context := egl.eglGetCurrentContext())):
        yield
        return
    display, surfaces = egl.eglGetCurrentDisplay(), (egl.EGL_DRAW, egl.EGL_READ)
    draw, read = map(egl.eglGetCurrentSurface, surfaces)
    try:
        yield
    finally:
        with contextlib.suppress(egl.EGLError):  # Its owner may have been freed meanwhile.
            egl.eglMakeCurrent(display, draw, read, context)


def has_renderer(env: gymnasium.Env) -> bool:
    return hasattr(env.unwrapped, "mujoco_renderer")


def enter_context(env: gymnasium.Env) -> Any:
    """Makes the environment's own context current. Returns its viewer, or None if it has none."""
    viewer = getattr(getattr(env.unwrapped, "mujoco_renderer", None), "viewer", None)
    if viewer:
        viewer.make_context_current()
    return viewer


def free_buffers(env: gymnasium.Env) -> None:
    """Left to the garbage collector, they would be deleted from another environment's context."""
    if viewer := enter_context(env):
        viewer.con.free()
