"""Chooses the device that draws the frames, and says which it is."""

import contextlib
import logging
import os
from collections.abc import Iterator

import gymnasium

from latentmdp.errors import UserError

_DEVICE = "MUJOCO_EGL_DEVICE_ID"

log = logging.getLogger(__name__)


@contextlib.contextmanager
def on_own_gpu() -> Iterator[None]:
    """If dm_control is first imported within this, it draws on the first GPU that CUDA may use.

    Left alone, dm_control takes the machine's first GPU, whatever CUDA_VISIBLE_DEVICES says. The
    choice is not left in the environment, where a process with another GPU would inherit it.
    """
    ours_to_choose = os.environ.get("MUJOCO_GL") == "egl" and _DEVICE not in os.environ
    if not (ours_to_choose and os.environ.get("CUDA_VISIBLE_DEVICES")):
        yield
        return
    os.environ[_DEVICE] = str(_egl_index())
    try:
        yield
    finally:
        del os.environ[_DEVICE]


def check_variables(error: Exception) -> None:
    """If an environment variable explains why MuJoCo cannot start, this raises a `UserError`."""
    chosen = {
        x: os.environ[x] for x in (_DEVICE, "MUJOCO_GL", "PYOPENGL_PLATFORM") if x in os.environ
    }
    for name, value in chosen.items():
        if name in str(error) or (name == _DEVICE and isinstance(error, ValueError)):
            raise UserError(
                f"MuJoCo cannot render with the environment variable {name}={value}. Change it, "
                f"or unset it. MuJoCo says: {error}"
            ) from None


def announce(env: gymnasium.Env) -> None:
    """Logs what draws a dm_control environment: a GPU, or the CPU through Mesa's llvmpipe."""
    contexts = getattr(getattr(env.unwrapped, "physics", None), "contexts", None)
    if contexts is None:
        return
    from OpenGL import GL  # On import it settles on a platform, which dm_control must choose.

    with contexts.gl.make_current() as gl:
        log.info("Rendering with %s", gl.call(GL.glGetString, GL.GL_RENDERER).decode())


def _egl_index() -> int:
    """EGL's number for the device. EGL and CUDA count differently, and MuJoCo matches them up."""
    from mujoco.egl import EGL, create_initialized_egl_device_display

    chosen = create_initialized_egl_device_display()
    for index, device in enumerate(EGL.eglQueryDevicesEXT()):
        display = EGL.eglGetPlatformDisplayEXT(EGL.EGL_PLATFORM_DEVICE_EXT, device, None)
        if chosen and display and display.address == chosen.address:
            return index
    raise ImportError("No EGL device can be opened.")
