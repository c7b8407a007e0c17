"""Draws a physics state as distractors have changed it, without changing the physics."""

from collections.abc import Callable, Iterable
from typing import Any

import mujoco
import numpy as np
from OpenGL import GL

from latentmdp.envs.control.distractors.base import Effect, Shot, Stage, turn
from latentmdp.envs.control.tasks import MANIPULATION

# Half the width of the spheres' box, over half the height of the view at the focus.
_BOX = 0.8
_IDENTITY = np.eye(3).ravel()
_WORKSPACE = np.array([0, 0, 0.1])
_SKY = [int(mujoco.mjtRndFlag.mjRND_SKYBOX), int(mujoco.mjtRndFlag.mjRND_HAZE)]


class Studio:
    """One of the model's cameras, and the scene that it draws.

    The focus is the point on the optical axis nearest the agent in its default pose. It moves
    with a camera that tracks the agent, and the spheres' box moves with it. A robot's arm stands
    beside its work, so there the focus is the point nearest the work.

    Attributes:
        stage: What distractors are told of it.
    """

    def __init__(
        self, physics: Any, domain: str, camera: int, size: int, zoom: float, radius: float
    ) -> None:
        """`radius` is a sphere's, over half the height of the view at the focus."""
        self._physics, self._id, self._size = physics, camera, size
        model, data = physics.model.ptr, physics.data.ptr
        _fit_quality(model, size)

        half_angle = np.tan(np.radians(model.cam_fovy[camera]) / 2) / zoom
        model.cam_fovy[camera] = 2 * np.degrees(np.arctan(half_angle))
        mujoco.mj_forward(model, data)
        self._agent = model.body_rootid[model.jnt_bodyid[0]]
        forward = -data.cam_xmat[camera].reshape(3, 3)[:, 2]
        subject = _WORKSPACE if domain == MANIPULATION else data.subtree_com[self._agent]
        self._depth = float((subject - data.cam_xpos[camera]) @ forward)
        self._half_box = _BOX * self._depth * half_angle
        self._radius = np.full(3, radius * self._depth * half_angle)
        floors = (model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE) & (data.geom_xmat[:, 8] > 0.99)
        self._floor = max(data.geom_xpos[floors, 2], default=-np.inf)
        floor = "groundplane" if domain == MANIPULATION else "grid"
        self._grid = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_MATERIAL, floor)
        self._follows = model.cam_bodyid[camera] != 0
        arm = data.cam_xpos[camera] - self._follows * data.subtree_com[self._agent]
        self.stage = Stage(domain, size, arm, model.mat_rgba[:, :3].copy())

        self._scene = mujoco.MjvScene(model, maxgeom=model.ngeom + 2000)
        self._sky_flags = self._scene.flags[_SKY].copy()
        self._options = mujoco.MjvOption()
        self._options.flags[mujoco.mjtVisFlag.mjVIS_RANGEFINDER] = False
        self._camera = mujoco.MjvCamera()
        self._camera.type, self._camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, camera
        self._viewport = mujoco.MjrRect(0, 0, size, size)
        self._has_drawn = False

    def render(self, effects: Iterable[Effect], frame: int) -> np.ndarray:
        """The current state as uint8 [size, size, 3], after each of the effects in turn."""
        shot = self._plain_shot()
        for effect in effects:
            effect(shot, frame)
        self._update_scene(shot)
        self._light(shot)
        self._add_spheres(shot)
        image = np.empty((self._size, self._size, 3), np.uint8)
        if shot.backdrop is None:
            self._in_context(self._draw, image)
            return image[::-1]
        alpha = np.empty((self._size, self._size, 4), np.uint8)
        self._in_context(self._draw, image, alpha)
        return _over(image[::-1], alpha[::-1, :, 3], shot.backdrop, shot.floor_opacity)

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

    def _plain_shot(self) -> Shot:
        model, data = self._physics.model.ptr, self._physics.data.ptr
        position, axes = data.cam_xpos[self._id].copy(), data.cam_xmat[self._id].reshape(3, 3)
        focus = position - self._depth * axes[:, 2]
        pivot = self._follows * data.subtree_com[self._agent]
        return Shot(position, axes.copy(), focus, pivot, model.mat_rgba[:, :3].copy())

    def _update_scene(self, shot: Shot) -> None:
        model, data = self._physics.model.ptr, self._physics.data.ptr
        changed = data.cam_xpos[self._id], data.cam_xmat[self._id], model.mat_rgba
        before = [array.copy() for array in changed]
        data.cam_xpos[self._id], data.cam_xmat[self._id] = shot.position, shot.axes.ravel()
        model.mat_rgba[:, :3] = shot.colors
        if self._grid >= 0:
            model.mat_rgba[self._grid, 3] *= shot.floor_opacity
        mujoco.mjv_updateScene(
            model, data, self._options, None, self._camera, mujoco.mjtCatBit.mjCAT_ALL, self._scene
        )
        for array, own in zip(changed, before, strict=True):
            array[:] = own
        self._scene.flags[_SKY] = self._sky_flags * (shot.backdrop is None)

    def _light(self, shot: Shot) -> None:
        if shot.light_turn or np.any(shot.brightness != 1):
            swing = turn(2, shot.light_turn)
            for light in self._scene.lights[: self._scene.nlight]:
                light.diffuse *= shot.brightness
                light.ambient *= shot.brightness
                if not light.headlight:
                    light.pos = shot.focus + swing @ (light.pos - shot.focus)
                    light.dir = swing @ light.dir

    def _add_spheres(self, shot: Shot) -> None:
        low, high = shot.focus - self._half_box, shot.focus + self._half_box
        low[2] = max(low[2], self._floor + self._radius[0])
        high[2] = max(high[2], low[2])
        scene, shape = self._scene, mujoco.mjtGeom.mjGEOM_SPHERE
        for place, color in shot.spheres:
            geom, center = scene.geoms[scene.ngeom], low + place * (high - low)
            mujoco.mjv_initGeom(geom, shape, self._radius, center, _IDENTITY, color)
            # That leaves these as the memory held them, and the first decides on a shadow.
            geom.category, geom.objtype, geom.objid = mujoco.mjtCatBit.mjCAT_DYNAMIC, 0, -1
            scene.ngeom += 1

    def _draw(self, image: np.ndarray, with_alpha: np.ndarray | None = None) -> None:
        context = self._physics.contexts.mujoco.ptr
        mujoco.mjr_render(self._viewport, self._scene, context)
        mujoco.mjr_readPixels(image, None, self._viewport, context)
        if with_alpha is not None:  # MuJoCo reads no alpha, but has resolved it into this buffer.
            GL.glBindFramebuffer(GL.GL_READ_FRAMEBUFFER, context.offFBO_r or context.offFBO)
            GL.glReadPixels(
                0, 0, self._size, self._size, GL.GL_RGBA, GL.GL_UNSIGNED_BYTE, with_alpha.data
            )
            mujoco.mjr_restoreBuffer(context)


def _over(image: np.ndarray, alpha: np.ndarray, backdrop: np.ndarray, floor: float) -> np.ndarray:
    """Lays an image that was drawn on black over a backdrop, with its edges as smooth as before."""
    cover = np.arange(256, dtype=np.float32) / 255
    if 0 < floor < 1:
        # Blending leaves `floor` times a floor's true cover. With a shadow it is drawn twice.
        for true in (floor, floor * (2 - floor)):
            cover[np.abs(np.arange(256) - 255 * floor * true) < 1.5] = true
    return np.minimum(image + (1 - cover)[alpha][..., None] * backdrop + 0.5, 255).astype(np.uint8)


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
