"""Distractors that change the colours of things, and of the light on them."""

import dataclasses
import math
from typing import Annotated

import gin
import numpy as np

from latentmdp.envs.control.distractors.base import Distractor, Effect, Shot, Stage, Walk
from latentmdp.ranges import Fraction, Range, Weight

_SKY = np.array([0.4, 0.6, 0.8])  # The suite's, at the zenith.


@gin.configurable
@dataclasses.dataclass(kw_only=True)
class Colors(Distractor):
    """Each material's red, green and blue start anywhere within their limits, and wander there.

    Attributes:
        change: The most by which each differs from its own value, on a scale of 0 to 1.
        step: The standard deviation of each frame's change.
        sky: Whether the sky is replaced by one colour, as far from its own.
    """

    change: Fraction = 0.1
    step: Weight = 0.0
    sky: bool = False

    def episode(self, stage: Stage, rng: np.random.Generator) -> Effect:
        own = np.vstack([stage.colors, _SKY])
        low, high = (own - self.change).clip(0, 1), (own + self.change).clip(0, 1)
        colors = _wander(low, high, self.step, rng)

        def effect(shot: Shot, frame: int) -> None:
            shot.colors = colors[frame][:-1]
            if self.sky:
                shot.backdrop = np.full((stage.size, stage.size, 3), 255 * colors[frame][-1], "B")

        return effect


@gin.configurable
@dataclasses.dataclass(kw_only=True)
class Lighting(Distractor):
    """The lights' strength, tint and direction start anywhere within limits, and wander there.

    Attributes:
        strength: The largest share by which all light is brighter or dimmer.
        tint: The largest further share for each of red, green and blue.
        swing: The most degrees by which the lights are swung about the agent.
        step: The standard deviation of each frame's change, as a share of each limit.
    """

    strength: Fraction = 0.4
    tint: Fraction = 0.2
    swing: Annotated[float, Range(0, 180)] = 90.0
    step: Weight = 0.02

    def episode(self, stage: Stage, rng: np.random.Generator) -> Effect:
        shares = _wander(-np.ones(5), np.ones(5), self.step, rng)

        def effect(shot: Shot, frame: int) -> None:
            strength, swing, *tint = shares[frame]
            shot.brightness = (1 + self.strength * strength) * (1 + self.tint * np.array(tint))
            shot.light_turn = math.radians(self.swing * swing)

        return effect


def _wander(
    low: np.ndarray, high: np.ndarray, step: float, rng: np.random.Generator
) -> Walk[np.ndarray]:
    return Walk(rng.uniform(low, high), lambda x: rng.normal(x, step).clip(low, high))
