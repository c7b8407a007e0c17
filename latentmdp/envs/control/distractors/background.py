"""A distractor that shows a film in place of the sky."""

import dataclasses
from collections.abc import Callable
from typing import Literal

import cv2
import gin
import numpy as np

from latentmdp.envs.control.distractors import catalog, footage
from latentmdp.envs.control.distractors.base import Distractor, Effect, Shot, Stage
from latentmdp.ranges import Fraction, Size, Weight

# Those of the Distracting Control Suite. Every other domain's floor has an opacity of 0.3.
_FLOORS = {"walker": 1.0, "cheetah": 1.0, "reacher": 0.0}
_GENERATED_CLIPS, _GENERATED_FRAMES = 1000, 1000


@gin.configurable
@dataclasses.dataclass(kw_only=True)
class Background(Distractor):
    """Each episode plays one clip from a random frame, forwards and backwards between its ends.

    Attributes:
        path: A folder of videos, of images, or of folders of images, each of which is one clip;
            or DAVIS 2017, Kinetics or DMC-GB's videos. None generates clips of drifting colours.
        split: Which clips. A folder that has no split of its own keeps its last third by name for
            'test'. 'video_easy' and 'video_hard' are DMC-GB's sets, and elsewhere mean 'test'.
        clips: How many of them are used, from the first. None uses all.
        frames: The most frames that are kept of each clip.
        speed: Frames of the clip for each frame of the simulator.
        grey: Whether it is shown without colour.
        floor_opacity: None means 1 for the walker and the cheetah, 0 for the reacher, and
            otherwise 0.3.
    """

    path: str | None = None
    split: Literal["train", "test", "all", "video_easy", "video_hard"] = "train"
    clips: Size | None = None
    frames: Size = 1000
    speed: Weight = 1.0
    grey: bool = False
    floor_opacity: Fraction | None = None

    def __post_init__(self) -> None:
        self._catalog = catalog.current()

    def prepare(self, stage: Stage) -> None:
        if self.path is not None:
            found = self._catalog.take(self.path, self.split, self.clips)
            self._clips = [footage.Clip(path, stage.size, self.frames) for path in found]

    def episode(self, stage: Stage, rng: np.random.Generator) -> Effect:
        show: Callable[[int], np.ndarray]
        if self.path is None:
            splits = {"train": [0], "all": [0, 1]}.get(self.split, [1])
            seed = rng.choice(splits), rng.integers(self.clips or _GENERATED_CLIPS)
            show, length = _generate(np.random.default_rng(seed), stage.size), _GENERATED_FRAMES
        else:
            clip = self._clips[rng.integers(len(self._clips))].frames()
            show, length = clip.__getitem__, len(clip)
        period = max(2 * (length - 1), 1)
        start = int(rng.integers(period))
        opacity = self.floor_opacity

        def effect(shot: Shot, frame: int) -> None:
            place = (start + int(self.speed * frame)) % period
            picture = np.asarray(show(min(place, period - place)))
            if self.grey:
                picture = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)[..., None].repeat(3, -1)
            shot.backdrop = picture
            shot.floor_opacity = _FLOORS.get(stage.domain, 0.3) if opacity is None else opacity

        return effect


def _generate(rng: np.random.Generator, size: int) -> Callable[[int], np.ndarray]:
    """A clip of coarse and of fine blots of colour, which slide over each other."""
    layers = [rng.integers(256, size=(cells, cells, 3), dtype=np.uint8) for cells in (8, 32)]
    velocities = rng.uniform(-0.004, 0.004, (2, 2))  # In widths of a layer for each frame.

    def show(frame: int) -> np.ndarray:
        pictures = []
        for layer, velocity in zip(layers, velocities, strict=True):
            place = len(layer) * np.column_stack([np.eye(2) / (2 * size), velocity * frame])
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            pictures.append(
                cv2.warpAffine(layer, place, (size, size), None, flags, cv2.BORDER_WRAP)
            )
        return cv2.addWeighted(pictures[0], 0.9, pictures[1], 0.6, -64)

    return show
