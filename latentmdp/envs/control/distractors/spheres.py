"""Distractors: spheres that bounce between the walls of a box."""

import colorsys

import numpy as np

from latentmdp.envs.control.distractors.base import Shot


class Spheres:
    """One episode's spheres. It is an `Effect`, and their positions depend on the frame alone.

    Coordinates run from 0 to 1 across the box; the camera places the box in the scene.
    """

    def __init__(self, rng: np.random.Generator, count: int, speed: float) -> None:
        """`speed` is in box widths per simulator frame."""
        self._start = rng.uniform(size=(count, 3))
        direction = rng.normal(size=(count, 3))
        self._velocity = speed * direction / np.linalg.norm(direction, axis=1, keepdims=True)
        self.colors = np.array(
            [(*colorsys.hsv_to_rgb(hue, 0.8, 0.95), 1.0) for hue in rng.uniform(size=count)],
            np.float32,
        )

    def __call__(self, shot: Shot, frame: int) -> None:
        shot.spheres += zip(self.positions(frame), self.colors, strict=True)

    def positions(self, frame: int) -> np.ndarray:
        """[count, 3]. Folding straight flight into the box gives elastic bounces."""
        return 1 - np.abs((self._start + frame * self._velocity) % 2 - 1)
