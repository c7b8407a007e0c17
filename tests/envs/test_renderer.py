import contextlib
import logging
import os
from types import SimpleNamespace

import pytest

from latentmdp.envs.control import ControlEnv, renderer
from latentmdp.envs.donut import DonutWorld


@pytest.mark.parametrize(
    ("visible", "cuda_ids", "index"),
    [
        ("1", [2, 0, 1, None], "2"),  # EGL lists the cards in its own order, and then Mesa.
        ("2,0", [2, 0, 1, None], "0"),
        ("2", [None, 0, None], "1"),  # A driver that numbers only the visible cards.
        ("GPU-8f6d", [None, 0, None], "1"),
        ("1", [None], "0"),  # Only Mesa.
    ],
)
def test_a_run_draws_on_the_gpu_that_it_trains_on(monkeypatch, visible, cuda_ids, index):
    from mujoco.egl import EGL

    for name, fake in {
        "eglQueryDevicesEXT": lambda: list(range(len(cuda_ids))),
        "eglQueryDeviceAttribEXT": lambda device, _: cuda_ids[device],
        "eglGetPlatformDisplayEXT": lambda _, device, __: SimpleNamespace(address=100 + device),
        "eglInitialize": lambda *_: EGL.EGL_TRUE,
        "eglGetError": lambda: EGL.EGL_SUCCESS,
    }.items():
        monkeypatch.setattr(EGL, name, fake)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    with renderer.on_own_gpu():
        assert os.environ["MUJOCO_EGL_DEVICE_ID"] == index
    assert "MUJOCO_EGL_DEVICE_ID" not in os.environ

    monkeypatch.setenv("MUJOCO_EGL_DEVICE_ID", "7")
    with renderer.on_own_gpu():
        assert os.environ["MUJOCO_EGL_DEVICE_ID"] == "7"


def test_a_run_names_its_renderer_if_it_has_one(monkeypatch, caplog):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    caplog.set_level(logging.INFO, "latentmdp")
    with contextlib.closing(ControlEnv(image_size=8)) as env:
        renderer.announce(env)
    renderer.announce(DonutWorld())
    (message,) = (x.getMessage() for x in caplog.records if x.name == renderer.__name__)
    assert message.startswith(("Rendering with llvmpipe", "Rendering with NVIDIA"))
