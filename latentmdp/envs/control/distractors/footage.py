"""Decodes each clip once, into a file that all workers share."""

import contextlib
import hashlib
import os
import subprocess
import tempfile
from pathlib import Path

import cv2
import imageio_ffmpeg
import numpy as np

from latentmdp import caches
from latentmdp.envs.control.distractors import layouts
from latentmdp.errors import UserError

FORMAT = 2  # Of a decoded clip. It is part of the file's name.


class Clip:
    """Up to `most` frames of a video, of a folder of images or of one image."""

    def __init__(self, path: Path, size: int, most: int) -> None:
        self._sources = layouts.images(path)[:most] if path.is_dir() else [path]
        self._path, self._size, self._most = path, size, most
        marks = [(str(x.resolve()), x.stat().st_size, x.stat().st_mtime_ns) for x in self._sources]
        name = hashlib.sha256(repr((FORMAT, marks, size, most)).encode()).hexdigest()[:24]
        self._cached = caches.folder("backgrounds") / f"{name}.npy"
        self.frames()

    def frames(self) -> np.ndarray:
        """uint8 [frames, size, size, 3], mapped from the cache. It holds a file open meanwhile."""
        with contextlib.suppress(OSError, ValueError, EOFError):  # Then it is missing or cut short.
            return np.load(self._cached, mmap_mode="r")
        decoded = [frame for x in self._sources for frame in _decode(x, self._size, self._most)]
        if not decoded:
            raise UserError(f"The background {self._path} has no frames.")
        try:
            self._cached.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=self._cached.parent, delete=False) as partial:
                np.save(partial, decoded)
                os.fsync(partial)
            Path(partial.name).replace(self._cached)
        except OSError as error:
            raise UserError(
                f"Cannot keep decoded backgrounds in {self._cached.parent}: {error.strerror}. Set "
                "the environment variable XDG_CACHE_HOME to another folder."
            ) from None
        return np.array(decoded)


def _decode(path: Path, size: int, most: int) -> np.ndarray:
    with contextlib.suppress(OSError, subprocess.CalledProcessError, cv2.error):
        if path.suffix.lower() in layouts.IMAGES:
            picture = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
            if picture is not None:
                small = cv2.resize(picture, (size, size), interpolation=cv2.INTER_AREA)
                return small[None, ..., ::-1]
        # A decoder takes a cut for the end. Copying the packets finds it, and takes no time.
        elif not _ffmpeg(path, "-xerror", "-c", "copy", "-f", "null").stderr:
            scaled = "-vf", f"scale={size}:{size}:flags=area", "-pix_fmt", "rgb24"
            raw = _ffmpeg(path, *scaled, "-frames:v", str(most), "-f", "rawvideo").stdout
            return np.frombuffer(raw, np.uint8).reshape(-1, size, size, 3)
    raise UserError(
        f"The background {path} cannot be decoded: it is damaged or cut short. Mend or remove it."
    )


def _ffmpeg(video: Path, *options: str) -> subprocess.CompletedProcess[bytes]:
    quiet = imageio_ffmpeg.get_ffmpeg_exe(), "-nostdin", "-v", "error"
    command = [*quiet, "-i", str(video.resolve()), "-an", *options, "-"]
    return subprocess.run(command, capture_output=True, check=True)
