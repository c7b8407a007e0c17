"""Renders a physics state from any azimuth, with spheres that exist only in the picture."""

from collections.abc import Callable
from typing import Any

import mujoco
import numpy as np

from latentmdp.envs.control.spheres import Spheres

# Half the width of the spheres' box, over half the height of the view at the focus.
_BOX = 0.8
_IDENTITY = np.eye(3).ravel()


class OrbitCamera:
    """One of the model's cameras, swung about the vertical line through its focus.

    The focus is the point on the optical axis nearest the agent in its default pose. It moves
    with a camera that tracks the agent, and the spheres' box moves with it.
    """

    def __init__(self, physics: Any, camera: int, size: int, zoom: float, radius: float) -> None:
        """`radius` is a sphere's, over half the height of the view at the focus."""
        self._physics, self._id, self._size = physics, camera, size
        model, data = physics.model.ptr, physics.data.ptr
        _fit_quality(model, size)

        half_angle = np.tan(np.radians(model.cam_fovy[camera]) / 2) / zoom
        model.cam_fovy[camera] = 2 * np.degrees(np.arctan(half_angle))
        mujoco.mj_forward(model, data)
        agent = model.body_rootid[model.jnt_bodyid[0]]
        forward = -data.cam_xmat[camera].reshape(3, 3)[:, 2]
        self._depth = float((data.subtree_com[agent] - data.cam_xpos[camera]) @ forward)
        self._half_box = _BOX * self._depth * half_angle
        self._radius = np.full(3, radius * self._depth * half_angle)
        floors = (model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE) & (data.geom_xmat[:, 8] > 0.99)
        self._floor = max(data.geom_xpos[floors, 2], default=-np.inf)

        self._scene = mujoco.MjvScene(model, maxgeom=model.ngeom + 2000)
        self._options = mujoco.MjvOption()
        self._options.flags[mujoco.mjtVisFlag.mjVIS_RANGEFINDER] = False
        self._camera = mujoco.MjvCamera()
        self._camera.type, self._camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, camera
        self._viewport = mujoco.MjrRect(0, 0, size, size)
        self._has_drawn = False

    def render(self, angle: float, spheres: Spheres, frame: int) -> np.ndarray:
        """The current state as uint8 [size, size, 3], from `angle` radians of azimuth."""
        focus = self._update_scene(angle)
        self._add_spheres(focus, spheres, frame)
        image = np.empty((self._size, self._size, 3), np.uint8)
        self._in_context(self._draw, image)
        return image[::-1]

    def close(self) -> None:
        """Makes its context current, so that freeing the physics frees the buffers of that one."""
        if self._has_drawn:
            self._in_context(lambda: None)
        self._has_drawn = False

    def _in_context(self, function: Callable[..., None], *arguments: Any) -> None:
        context, self._has_drawn = self._physics.contexts.gl, True
        with context.make_current() as gl:
            # dm_control skips this if it was the last to do it, though another library may have.
            gl.call(context._platform_make_current)
            gl.call(function, *arguments)

    def _update_scene(self, angle: float) -> np.ndarray:
        model, data = self._physics.model.ptr, self._physics.data.ptr
        position, axes = data.cam_xpos[self._id].copy(), data.cam_xmat[self._id].copy()
        focus = position - self._depth * axes.reshape(3, 3)[:, 2]
        cos, sin = np.cos(angle), np.sin(angle)
        turn = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
        data.cam_xpos[self._id] = focus + turn @ (position - focus)
        data.cam_xmat[self._id] = (turn @ axes.reshape(3, 3)).ravel()
        mujoco.mjv_updateScene(
            model, data, self._options, None, self._camera, mujoco.mjtCatBit.mjCAT_ALL, self._scene
        )
        data.cam_xpos[self._id], data.cam_xmat[self._id] = position, axes
        return focus

    def _add_spheres(self, focus: np.ndarray, spheres: Spheres, frame: int) -> None:
        low, high = focus - self._half_box, focus + self._half_box
        low[2] = max(low[2], self._floor + self._radius[0])
        high[2] = max(high[2], low[2])
        scene, shape = self._scene, mujoco.mjtGeom.mjGEOM_SPHERE
        centers = low + spheres.positions(frame) * (high - low)
        for center, color in zip(centers, spheres.colors, strict=True):
            geom = scene.geoms[scene.ngeom]
            mujoco.mjv_initGeom(geom, shape, self._radius, center, _IDENTITY, color)
            scene.ngeom += 1

    def _draw(self, image: np.ndarray) -> None:
        context = self._physics.contexts.mujoco.ptr
        mujoco.mjr_render(self._viewport, self._scene, context)
        mujoco.mjr_readPixels(image, None, self._viewport, context)


def _fit_quality(model: Any, size: int) -> None:
    """Drops detail that a small image cannot show. Shadows, reflections and antialiasing stay."""
    model.vis.global_.offwidth = model.vis.global_.offheight = size
    quality = model.vis.quality
    quality.shadowsize = 3 * size
    quality.numslices, quality.numstacks, quality.numquads = (
        max(size // 7, 8),
        max(size // 14, 4),
        1,
    )
