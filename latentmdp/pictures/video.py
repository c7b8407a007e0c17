"""Writes what the agent saw as an MP4."""

import math
from collections.abc import Sequence
from pathlib import Path

import imageio.v2 as imageio
import numpy as np

_HEIGHT = 160


def write(path: Path, frames: Sequence[np.ndarray], fps: float) -> None:
    """Enlarges uint8 [height, width, channels] frames without smoothing them."""
    scale = 2 * math.ceil(_HEIGHT / len(frames[0]) / 2)  # H.264 needs even sides.
    with imageio.get_writer(
        path, fps=fps, macro_block_size=2, output_params=["-preset", "veryfast"]
    ) as writer:
        for frame in frames:
            writer.append_data(viewable(frame).repeat(scale, 0).repeat(scale, 1))


def viewable(frame: np.ndarray) -> np.ndarray:
    """A frame of any number of channels as grey or RGB. Several cameras go side by side."""
    channels = frame.shape[-1]
    if channels % 3 == 0:
        return np.concatenate(np.split(frame, channels // 3, -1), 1)
    return frame[..., :3] if channels == 4 else np.concatenate(np.moveaxis(frame, -1, 0), 1)
