"""Writes what the agent saw as an MP4."""

import math
from collections.abc import Sequence
from pathlib import Path

import cv2
import imageio.v2 as imageio
import numpy as np

_HEIGHT = 160
_CAPTION_HEIGHT = 24


def write(
    path: Path, frames: Sequence[np.ndarray], fps: float, captions: Sequence[Sequence[str]] = ()
) -> None:
    """Enlarges uint8 [height, width, channels] frames without smoothing them.

    `captions` has some texts for each frame, which share the width of a strip below it.
    """
    scale = 2 * math.ceil(_HEIGHT / len(frames[0]) / 2)  # H.264 needs even sides.
    with imageio.get_writer(
        path, fps=fps, macro_block_size=2, output_params=["-preset", "veryfast"]
    ) as writer:
        for index, frame in enumerate(frames):
            picture = viewable(frame).repeat(scale, 0).repeat(scale, 1)
            if captions:
                picture = np.concatenate([picture, _strip(captions[index], picture.shape)])
            writer.append_data(picture)


def viewable(frame: np.ndarray) -> np.ndarray:
    """A frame of any number of channels as grey or RGB. Several cameras go side by side."""
    channels = frame.shape[-1]
    if channels % 3 == 0:
        return np.concatenate(np.split(frame, channels // 3, -1), 1)
    return frame[..., :3] if channels == 4 else np.concatenate(np.moveaxis(frame, -1, 0), 1)


def _strip(texts: Sequence[str], shape: Sequence[int]) -> np.ndarray:
    strip = np.zeros((_CAPTION_HEIGHT, *shape[1:]), np.uint8)
    for index, text in enumerate(texts):
        corner = index * shape[1] // len(texts) + 6, _CAPTION_HEIGHT - 8
        cv2.putText(strip, text, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255,) * 3, 1, cv2.LINE_AA)
    return strip
