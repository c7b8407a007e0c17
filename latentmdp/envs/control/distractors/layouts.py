"""Finds the clips in a folder, and how they are split. docs/distractors.md has the rules."""

import re
from pathlib import Path

from latentmdp.errors import UserError

Splits = dict[str, list[Path]]
VIDEOS = (".mp4", ".m4v", ".avi", ".mov", ".mkv", ".webm", ".gif", ".mpg", ".mpeg")
IMAGES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")
DMC_GB = ("video_easy", "video_hard")
_FOLDERS = {"train": ("train", "training"), "test": ("test", "testing", "val", "validation")}
_UNSPLIT = ""


def scan(folder: Path) -> Splits:
    """The clips of 'train' and of 'test' in order, and those of any of DMC-GB's sets.

    A clip is a video, a folder of images, or a lone image.
    """
    try:
        splits = _within(folder, is_top=True)
    except OSError as error:
        raise UserError(f"Cannot read {error.filename}: {error.strerror}.") from None
    if every := splits.pop(_UNSPLIT, None):
        kept = len(every) - max(len(every) // 3, len(every) > 1)
        splits |= {"train": every[:kept], "test": every[kept:]}
    return splits


def images(folder: Path) -> list[Path]:
    return [x for x in _listed(folder) if x.suffix.lower() in IMAGES and x.is_file()]


def _within(folder: Path, is_top: bool, in_split: bool = False) -> Splits:
    """Where a folder `is_top`, each of its images is a clip. Otherwise they are one clip."""
    if (davis := _davis(folder)) is not None:
        return davis
    entries = _listed(folder)
    inner = {x.name.lower(): x for x in entries if x.is_dir()}
    if not in_split and (named := _split_folders(inner)):
        return {split: _every(_within(x, is_top=True, in_split=True)) for split, x in named.items()}
    found: Splits = {}
    for path in entries:
        video = {_UNSPLIT: [path]} if path.suffix.lower() in VIDEOS else {}
        for split, clips in (_within(path, False, in_split) if path.is_dir() else video).items():
            found.setdefault(split, []).extend(clips)
    if found.get(_UNSPLIT) and (split_off := found.get("train") or found.get("test")):
        raise UserError(
            f"{split_off[0]} is set apart for training or for testing, but {found[_UNSPLIT][0]} is "
            "not. Move that, or give a Background.path that holds only one of them."
        )
    pictures, others = [x for x in entries if x.suffix.lower() in IMAGES], _every(found)
    if pictures and not others:
        found = {_UNSPLIT: pictures if is_top else [folder]}
    elif len(pictures) > len(others) + 1:  # That is more than a cover and a thumbnail of each.
        raise UserError(
            f"{folder} holds {len(pictures)} images beside other footage, such as {others[0]}. "
            "Give the images a folder of their own."
        )
    return found | ({folder.name: _every(found)} if folder.name in DMC_GB else {})


def _split_folders(inner: dict[str, Path]) -> dict[str, Path]:
    """The folder of each split. One of DAVIS's clips shows a train, and is no such folder."""
    named = {k: inner[x] for k, names in _FOLDERS.items() for x in names[::-1] if x in inner}
    if len(named) == 1 and images(*named.values()):
        return named if sum(bool(images(x)) for x in inner.values()) == 1 else {}
    return named


def _davis(folder: Path) -> Splits | None:
    """The photographs, if this is DAVIS's root or lies on the way from there to its clips."""
    if (folder / "JPEGImages").is_dir():
        return _within(folder / "JPEGImages", is_top=False)
    if folder.name == "JPEGImages" and (folder / "480p").is_dir():
        return _within(folder / "480p", is_top=False)
    if folder.parent.name != "JPEGImages":
        return None
    sets = folder.parents[1] / "ImageSets/2017"
    lists = {"train": sets / "train.txt", "test": sets / "val.txt"}
    if not all(path.is_file() for path in lists.values()):
        return None
    return {
        k: [folder / x for x in path.read_text("utf-8-sig").split()] for k, path in lists.items()
    }


def _every(splits: Splits) -> list[Path]:
    return [clip for split in (_UNSPLIT, "train", "test") for clip in splits.get(split, ())]


def _listed(folder: Path) -> list[Path]:
    """What is not hidden, with frame2 before frame10."""

    def order(path: Path) -> list[int | str]:
        return [int(x) if x.isdecimal() else x for x in re.split(r"(\d+)", path.name)]

    found = [x for x in folder.iterdir() if not x.name.startswith(".") and x.name != "__MACOSX"]
    for link in (x for x in found if not x.exists()):
        raise UserError(f"The background {link} is a link to nothing. Mend or remove it.")
    return sorted(found, key=order)
