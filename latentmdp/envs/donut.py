"""DonutWorld (DeepMDP, Appendix B.1): run clockwise around a ring whose middle is fastest.

Positions are [..., 2], as (x, y) from the centre of their own track, with y up. Every function
here works on whole batches.
"""

from typing import Any, Literal, NamedTuple

import gin
import gymnasium
import numpy as np
from gymnasium import spaces

from latentmdp.ranges import Size, Weight

INNER, OUTER = 3.0, 6.0
TRACK_PIXELS = 32
_UNIT = 2 * OUTER / TRACK_PIXELS  # A pixel's width.


class States(NamedTuple):
    position: np.ndarray
    track: np.ndarray  # From 0 to 3, in reading order.


def cells(states: States, size: int) -> np.ndarray:
    """The index of each state's pixel in a flattened image of `size` by `size`."""
    within = np.floor((states.position * (1, -1) + OUTER) / _UNIT).astype(int)
    column, row = np.moveaxis(within.clip(0, TRACK_PIXELS - 1), -1, 0)
    down, across = np.divmod(states.track, 2)
    return (row + TRACK_PIXELS * down) * size + column + TRACK_PIXELS * across


def reachable(size: int) -> np.ndarray:
    """[size, size]: whether any part of a pixel is in bounds."""
    offset = np.abs(_centers(size))
    nearest, farthest = (
        np.hypot(*np.meshgrid(x, x)) for x in (offset - _UNIT / 2, offset + _UNIT / 2)
    )
    return (nearest <= OUTER) & (farthest >= INNER)


def background(size: int) -> np.ndarray:
    """uint8 [size, size]: the track at 0.75, the grass at 0.25, and black out of bounds."""
    radius = np.hypot(*np.meshgrid(_centers(size), _centers(size)))
    off_middle = np.abs(radius - (INNER + OUTER) / 2)
    return np.select([off_middle <= 0.5, off_middle <= 1.5], [191, 64]).astype(np.uint8)


def _centers(size: int) -> np.ndarray:
    return (np.arange(size) % TRACK_PIXELS + 0.5) * _UNIT - OUTER


@gin.configurable(denylist=["render_mode"])
class DonutWorld(gymnasium.Env[np.ndarray, np.ndarray]):
    """One track, or four identical ones. The action is a direction; its length does not matter.

    Args:
        tracks: One gives a 32×32 image, and four a 64×64 one.
        noise: The standard deviation of a Gaussian step added to each move.
        subtract_background: Leaves only the agent's pixel in an observation.
        episode_frames: The time limit.
        render_mode: For `gymnasium.make`. `render` returns an RGB array whatever this is.
    """

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 30}  # noqa: RUF012

    def __init__(
        self,
        tracks: Literal[1, 4] = 1,
        noise: Weight = 0.0,
        subtract_background: bool = False,
        episode_frames: Size = 1000,
        render_mode: str | None = None,
    ) -> None:
        self.tracks, self.noise, self._episode_frames = int(tracks), noise, episode_frames
        self.render_mode, self.max_episode_steps = render_mode, episode_frames
        self.name = "DonutWorld" + ", four tracks" * (tracks == 4)
        self.size = TRACK_PIXELS * (2 if tracks == 4 else 1)
        scenery = background(self.size).ravel()
        self._removed = scenery * subtract_background
        self._empty = scenery - self._removed
        self.action_space = spaces.Box(-1.0, 1.0, (2,), np.float32)
        self.observation_space = spaces.Box(0, 255, (self.size, self.size, 1), np.uint8)

    def sample_states(self, rng: np.random.Generator, count: int) -> States:
        """Uniform over the area that is in bounds."""
        radius = np.sqrt(rng.uniform(INNER**2, OUTER**2, (count, 1)))
        angle = rng.uniform(-np.pi, np.pi, count)
        position = radius * np.stack([np.cos(angle), np.sin(angle)], -1)
        return States(position, rng.integers(self.tracks, size=count))

    def move(
        self, position: np.ndarray, action: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The next positions, and the rewards: radians moved clockwise."""
        start, heading = (x[..., 0] + 1j * x[..., 1] for x in (position, action.astype(float)))
        speed = np.minimum(abs(start) - INNER, OUTER - abs(start)).clip(0, 1)
        end = start + speed * np.sign(heading)
        if self.noise:
            end = end + self.noise * (rng.normal(size=end.shape) + 1j * rng.normal(size=end.shape))
            end = np.sign(end) * abs(end).clip(INNER, OUTER)
        return np.stack([end.real, end.imag], -1), np.angle(start / end)

    def observe(self, states: States) -> np.ndarray:
        """uint8 [..., size, size, 1]."""
        index = cells(states, self.size)
        images = np.tile(self._empty, (index.size, 1))
        images[np.arange(index.size), index.ravel()] = 255 - self._removed[index.ravel()]
        return images.reshape(*index.shape, self.size, self.size, 1)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._state, self._frame = self.sample_states(self.np_random, 1), 0
        return self.observe(self._state)[0], {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        position, reward = self.move(self._state.position, action[None], self.np_random)
        self._state, self._frame = self._state._replace(position=position), self._frame + 1
        over = self._frame >= self._episode_frames
        return self.observe(self._state)[0], float(reward[0]), False, over, {}

    def render(self) -> Any:
        """The agent on its background, as uint8 [size, size, 3]."""
        grey = self.observe(self._state)[0] + self._removed.reshape(self.size, self.size, 1)
        return grey.repeat(3, -1)
