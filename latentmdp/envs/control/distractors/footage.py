"""Finds the clips in a folder, and decodes each once into a file that all workers share."""

import hashlib
import itertools
import logging
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import imageio_ffmpeg
import numpy as np

from latentmdp.errors import UserError

FORMAT = 1  # Of a decoded clip. It is part of the file's name.
_VIDEOS = (".mp4", ".m4v", ".avi", ".mov", ".mkv", ".webm", ".gif", ".mpg", ".mpeg")
_IMAGES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")
_SPLITS = {"train": ("train", "training"), "test": ("test", "testing", "val", "validation")}


def find(folder: Path, split: str) -> list[Path]:
    """The clips of a split in order: videos, lone images, and folders of images."""
    if not folder.is_dir():
        raise UserError(f"Background.path is {folder}, but there is no such folder.")
    inner = {x.name.lower(): x for x in _listed(folder) if x.is_dir()}
    parts = {k: [inner[x] for x in names if x in inner][:1] for k, names in _SPLITS.items()}
    if any(parts.values()):
        clips = {name: [x for part in own for x in _clips(part)] for name, own in parts.items()}
    else:
        every = _clips(folder)
        kept = len(every) - max(len(every) // 3, len(every) > 1)
        clips = {"train": every[:kept], "test": every[kept:]}
    clips["all"] = clips["train"] + clips["test"]
    if not clips[split]:
        which = f" for Background.split = {split!r}" if clips["all"] else ""
        raise UserError(f"Background.path is {folder}, which holds no video or image{which}.")
    return clips[split]


def load(clip: Path, size: int, most: int) -> np.ndarray:
    """uint8 [frames, size, size, 3], mapped from the cache, so processes share its memory."""
    sources = _images(clip)[:most] if clip.is_dir() else [clip]
    marks = [(str(x.resolve()), x.stat().st_size, x.stat().st_mtime_ns) for x in sources]
    name = hashlib.sha256(repr((FORMAT, marks, size, most)).encode()).hexdigest()[:24]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "latentmdp/backgrounds")
    path = cache.expanduser() / f"{name}.npy"
    if not path.is_file():
        frames = itertools.chain.from_iterable(_decode(x, size) for x in sources)
        if not len(decoded := np.array(list(itertools.islice(frames, most)))):
            raise UserError(f"The background {clip} has no frames.")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as partial:
                np.save(partial, decoded)
                os.fsync(partial)
            Path(partial.name).replace(path)
        except OSError as error:
            raise UserError(
                f"Cannot keep decoded backgrounds in {path.parent}: {error.strerror}. Set the "
                "environment variable XDG_CACHE_HOME to another folder."
            ) from None
    return np.load(path, mmap_mode="r")


def _listed(folder: Path) -> list[Path]:
    """What is not hidden, with frame2 before frame10."""

    def order(path: Path) -> list[int | str]:
        return [int(x) if x.isdecimal() else x for x in re.split(r"(\d+)", path.name)]

    return sorted((x for x in folder.iterdir() if not x.name.startswith((".", "__"))), key=order)


def _images(folder: Path) -> list[Path]:
    return [x for x in _listed(folder) if x.suffix.lower() in _IMAGES and x.is_file()]


def _clips(folder: Path) -> list[Path]:
    found = []
    for path in _listed(folder):
        if path.is_dir():
            found += [path] if _images(path) else _clips(path)
        elif path.suffix.lower() in _VIDEOS + _IMAGES:
            found.append(path)
    return found


def _decode(path: Path, size: int) -> Iterator[np.ndarray]:
    try:
        if path.suffix.lower() in _IMAGES:
            picture: Any = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
            yield cv2.resize(picture, (size, size), interpolation=cv2.INTER_AREA)[..., ::-1]
            return
        logging.getLogger("imageio_ffmpeg").setLevel(logging.ERROR)  # It warns of any scaling.
        scaled = ["-vf", f"scale={size}:{size}:flags=area"]
        frames = imageio_ffmpeg.read_frames(str(path.resolve()), output_params=scaled)
        next(frames)  # Its metadata comes first.
        for frame in frames:
            yield np.frombuffer(frame, np.uint8).reshape(size, size, 3)
    except (OSError, RuntimeError, cv2.error):
        raise UserError(f"The background {path} cannot be decoded. Mend or remove it.") from None
