"""The Gymnasium environment for Modified-DMC."""

import functools
import math
from collections.abc import Sequence
from typing import Annotated, Any

import gin
import gymnasium
import numpy as np
from gymnasium import spaces

from latentmdp import seeds
from latentmdp.envs.control import tasks
from latentmdp.envs.control.distractors import Distractor, Effect, Shot
from latentmdp.envs.control.distractors.spheres import Spheres
from latentmdp.envs.control.distractors.views import azimuth
from latentmdp.errors import UserError
from latentmdp.ranges import Count, Positive, Range, Size, Weight

Degrees = Annotated[float, Range(-180, 180)]
Observation = dict[str, np.ndarray]
_FULL_REWARD = 1 - 1e-6
_STEP_SECONDS = 0.08 - 1e-9  # Less a little, since timesteps are rounded.


@gin.configurable(denylist=["render_mode"])
class ControlEnv(gymnasium.Env):
    """A dm_control task from pixels, with a camera angle drawn per episode and per view.

    An observation holds `pixels` [views, size, size, 3], `context` [views, 2], which is
    (sin θ, cos θ) by default, and `pose`, the joint positions that `rerender` takes. Actions lie
    in [-1, 1] whatever the task's own bounds. An episode depends on its seed and actions alone.
    In manipulation, `info['success']` says whether a frame of the step earned the full reward.

    Args:
        task: One of the suite's, such as 'walker_walk', or of manipulation, such as 'reach_duplo'.
        image_size: Height and width in pixels.
        action_repeat: Simulator frames per step. Their rewards are summed. None takes as many as
            last 0.08 simulated seconds, which is 4 for the walker and 8 for the cartpole.
        views: How many contexts each state is rendered in.
        angle_range: The lowest and highest azimuth of training, in degrees.
        eval_angles: The azimuths of evaluation, in degrees.
        num_spheres: Distractors in each view.
        sphere_radius: As a share of half the image's height, at the agent's distance.
        sphere_speed: In widths of their box per simulator frame.
        shared_spheres: Whether all views show the same spheres, or each has its own.
        zoom: Magnification over the task's own camera.
        camera: The model's camera to orbit. None picks one that follows the agent.
        episode_frames: The time limit. The suite's own is 1000 frames, and manipulation's 250.
        angle_error: Degrees added to the angle in `context`, but not to the camera's.
        give_angle: Whether `context` holds the angle. The camera moves either way.
        past_actions: How many of the agent's own last actions end `context`, oldest first.
        proprioception: Adds a vector of that name: the position and the velocity of each joint
            that a motor drives. It says nothing of where the body is, or which way up.
        distractors: What else changes each view, after the azimuth and the spheres, such as
            `[@Camera(), @Colors(), @Lighting(), @Background()]`.
        static_distractors: Whether those stay as they are at an episode's start.
        true_state: Observes the suite's own numbers, as `state`, and draws nothing.
        render_mode: For `gymnasium.make`. `render` returns an RGB array whatever this is.
    """

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(
        self,
        task: str = "walker_walk",
        image_size: Annotated[int, Range(8, 2048)] = 84,
        action_repeat: Size | None = 2,
        views: Size = 2,
        angle_range: tuple[Degrees, Degrees] = (-45.0, 45.0),
        eval_angles: Sequence[Degrees] = (-45.0, -22.5, 0.0, 22.5, 45.0),
        num_spheres: Annotated[int, Range(0, 1000)] = 6,
        sphere_radius: Positive = 0.07,
        sphere_speed: Weight = 0.015,
        shared_spheres: bool = True,
        zoom: Positive = 1.0,
        camera: Count | None = None,
        episode_frames: Annotated[int, Range(1, 1000)] = 1000,
        angle_error: Degrees = 0.0,
        give_angle: bool = True,
        past_actions: Count = 0,
        proprioception: bool = False,
        distractors: Sequence[Distractor] = (),
        static_distractors: bool = False,
        true_state: bool = False,
        render_mode: str | None = None,
    ) -> None:
        if angle_range[0] > angle_range[1]:
            raise UserError(f"ControlEnv.angle_range must be (low, high), not {angle_range}.")
        if not eval_angles:
            raise UserError(
                "ControlEnv.eval_angles is empty. To skip, set train.eval_episodes = 0."
            )
        domain, name = tasks.find(task)
        self._env = tasks.load(domain, name)
        self.physics = self._env.physics
        camera = tasks.default_camera(domain) if camera is None else camera
        if camera >= self.physics.model.ncam:
            last = self.physics.model.ncam - 1
            raise UserError(f"ControlEnv.camera is {camera}, but {task} has cameras 0 to {last}.")
        # MuJoCo, like the suite, opens a GL library on import.
        from latentmdp.envs.control.camera import Studio

        self._make_studio = lambda x: Studio(x, domain, camera, image_size, zoom, sphere_radius)
        self._studio = self._make_studio(self.physics)
        self._task, self._manipulates = (domain, name), domain == tasks.MANIPULATION
        self._distractors, self._static = distractors, static_distractors
        self._unprepared = list(distractors)
        self.name = name if self._manipulates else f"{domain}_{name}"
        action_repeat = action_repeat or math.ceil(_STEP_SECONDS / self._env.control_timestep())
        self.action_repeat = action_repeat
        self.max_episode_steps = math.ceil(episode_frames / action_repeat)
        fps = 1 / (self._env.control_timestep() * action_repeat)
        self.metadata, self.render_mode = self.metadata | {"render_fps": fps}, render_mode
        self._views, self._episode_frames = views, episode_frames
        self._angle_range = math.radians(angle_range[0]), math.radians(angle_range[1])
        self._eval_angles, self._angle_error = eval_angles, math.radians(angle_error)
        self._sphere_settings, self._shared_spheres = (num_spheres, sphere_speed), shared_spheres

        bounds = self._env.action_spec()
        # LQR's actuators are unlimited, which dm_control reports as ±1e10.
        limited = self.physics.model.actuator_ctrllimited.astype(bool)
        self._low = np.where(limited, bounds.minimum, -1.0)
        self._high = np.where(limited, bounds.maximum, 1.0)
        self.action_space = spaces.Box(-1.0, 1.0, bounds.shape, np.float32)
        self._give_angle = give_angle
        self._past = np.zeros((past_actions, *bounds.shape), np.float32)
        self.observation_space = spaces.Dict(
            pixels=spaces.Box(0, 255, (views, image_size, image_size, 3), np.uint8),
            context=spaces.Box(-1.0, 1.0, (views, 2 * give_angle + self._past.size), np.float32),
            pose=spaces.Box(-np.inf, np.inf, (self.physics.model.nq,), np.float64),
        )
        self._joints = tasks.driven_joints(self.physics) if proprioception else None
        if self._joints:
            size = 2 * len(self._joints[0])
            self.observation_space["proprioception"] = spaces.Box(-np.inf, np.inf, (size,))
        self._true_state = true_state
        if true_state:
            size = sum(math.prod(part.shape) for part in self._env.observation_spec().values())
            self.observation_space = spaces.Dict(state=spaces.Box(-np.inf, np.inf, (size,)))

    def evaluation_settings(self) -> dict[str, dict[str, Any]]:
        """For each evaluation context, the arguments in which its environment differs."""
        if self._true_state:
            return {"": {}}
        return {
            f"angle_{angle:+g}": {"views": 1, "angle_range": (angle, angle)}
            for angle in self._eval_angles
        }

    def known_context(self, first: bool) -> np.ndarray | None:
        """What the agent reads beside an episode's `first` or a later frame, if that is certain."""
        low, high = self._angle_range
        if self._joints or (self._give_angle and low != high) or (self._past.size and not first):
            return None
        return np.append(self._context(low), np.zeros_like(self._past))

    def preload(self) -> None:
        """Reads the distractors' files. A run that is only loaded never needs them."""
        while self._unprepared:
            self._unprepared[0].prepare(self._studio.stage)
            del self._unprepared[0]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Starts an episode. Those with the same `options['context_seed']` share contexts."""
        super().reset(seed=seed)
        self.preload()
        self._begin(int(self.np_random.integers(2**32)))
        self._frame, self._past = 0, np.zeros_like(self._past)
        context_seed = (options or {}).get("context_seed", self.np_random.integers(2**32))
        self._angles = np.random.default_rng(context_seed).uniform(*self._angle_range, self._views)
        spheres = [Spheres(self.np_random, *self._sphere_settings) for _ in self._angles]
        self._effects = [
            self._view(angle, spheres[0 if self._shared_spheres else view], context_seed, view)
            for view, angle in enumerate(self._angles)
        ]
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        action = np.clip(action, -1, 1)
        self._past = np.vstack([self._past, action], dtype=np.float32)[1:]
        control = self._low + (action + 1.0) / 2 * (self._high - self._low)
        reward = best = 0.0
        for _ in range(self.action_repeat):
            self._step = step = self._env.step(control)
            reward, best = reward + float(step.reward), max(best, float(step.reward))
            self._frame += 1
            over = step.last() or self._frame >= self._episode_frames
            if over:
                break
        terminated = bool(step.last() and step.discount == 0)
        info = {"success": best >= _FULL_REWARD} if self._manipulates else {}
        return self._observe(), reward, terminated, over and not terminated, info

    def rerender(
        self, seed: int, poses: np.ndarray, frames: np.ndarray, context_seed: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Stored steps in a fresh context: their pixels [steps, size, size, 3] and the context.

        That context stops before any past actions. This ends the episode in progress.

        Args:
            seed: Their episode's seed. Some tasks move a target at reset, and this restores it.
            poses: [steps, joints], from the observations.
            frames: [steps], the simulator frame of each, which places the spheres.
            context_seed: Draws the new angle and distractors.
        """
        self.reset(seed=seed)
        rng = np.random.default_rng(context_seed)
        angle, spheres = rng.uniform(*self._angle_range), Spheres(rng, *self._sphere_settings)
        effects, images = self._view(angle, spheres, context_seed, 0), []
        for pose, frame in zip(poses, frames, strict=True):
            self.physics.data.qpos[:] = pose
            self.physics.forward()
            images.append(self._studio.render(effects, int(frame)))
        return np.stack(images), self._context(angle)

    def render(self) -> Any:
        """The first view, as uint8 [size, size, 3]."""
        return self._studio.render(self._effects[0], self._frame).copy()

    def close(self) -> None:
        self._studio.close()
        self.physics.free()

    def _begin(self, seed: int) -> None:
        if tasks.changes_model(self._task[1]):
            self.close()
            self._env = tasks.load(*self._task, seed)
            self.physics = self._env.physics
            self._studio = self._make_studio(self.physics)
        (self._env.random_state if self._manipulates else self._env.task.random).seed(seed)
        self._step = self._env.reset()

    def _view(self, angle: float, spheres: Spheres, context_seed: int, view: int) -> list[Effect]:
        """What changes one view of an episode. Each distractor has random numbers of its own."""
        effects: list[Effect] = [azimuth(angle), spheres]
        for index, distractor in enumerate(self._distractors):
            rng = seeds.generator(int(context_seed), "distractor", view, index)
            effect = distractor.episode(self._studio.stage, rng)
            effects.append(functools.partial(_at_start, effect) if self._static else effect)
        return effects

    def _observe(self) -> Observation:
        if self._true_state:
            parts = self._step.observation.values()
            return {"state": np.concatenate([np.ravel(x) for x in parts], dtype=np.float32)}
        observation = {
            "pixels": np.stack([self._studio.render(view, self._frame) for view in self._effects]),
            "context": np.stack([np.append(self._context(x), self._past) for x in self._angles]),
            "pose": self.physics.data.qpos.copy(),
        }
        if self._joints:
            data, (positions, velocities) = self.physics.data, self._joints
            both = np.concatenate([data.qpos[positions], data.qvel[velocities]], dtype=np.float32)
            observation["proprioception"] = both
        return observation

    def _context(self, angle: float) -> np.ndarray:
        told = angle + self._angle_error
        return np.array([math.sin(told), math.cos(told)] if self._give_angle else [], np.float32)


def _at_start(effect: Effect, shot: Shot, frame: int) -> None:
    effect(shot, 0)
