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
            shown = frame if frame.shape[-1] == 3 else frame[..., 0]
            writer.append_data(shown.repeat(scale, 0).repeat(scale, 1))
