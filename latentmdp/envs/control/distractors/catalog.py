"""A run's record of its clips. A folder is split once, and later changes to it move no clip."""

import contextlib
import contextvars
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

from latentmdp.envs.control.distractors import layouts
from latentmdp.errors import UserError

_SHOWN = 8


class Listing(TypedDict):
    """A folder as the run first saw it."""

    splits: dict[str, dict[str, int]]  # Each clip's bytes or frames, by its path in the folder.
    used: dict[str, int]  # How many clips of each `Background.split` the run has taken.


@dataclasses.dataclass
class Catalog:
    """A `Background` takes its clips from the catalog that was `in_use` when it was made.

    Attributes:
        listings: By `Background.path`. They are plain JSON.
    """

    listings: dict[str, Listing] = dataclasses.field(default_factory=dict)

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def take(self, path: str, split: str, count: int | None) -> list[Path]:
        """The first `count` clips of a split, or all."""
        if not (path := path.strip()):
            raise UserError("Background.path is empty. Name a folder, or set it to None.")
        if not (folder := _folder(path)).is_dir():
            raise UserError(f"Background.path is {folder}, but there is no such folder.")
        listing = self.listings.get(path) or self._recognized(folder) or _list(folder)
        clips, start = _of_split(listing, split), f"Background.path is {folder}, which holds"
        which = f" for Background.split = {split!r}" if _of_split(listing, "all") else ""
        if not clips:
            raise UserError(f"{start} no video or image{which}.")
        if len(clips) < (count := count or len(clips)):
            raise UserError(
                f"{start} only {len(clips)} of the {count} clips that Background.clips asks{which}."
            )
        names = list(clips)[:count]
        trained = list(_of_split(listing, "train"))[: listing["used"].get("train", 0)]
        if split in layouts.DMC_GB and (seen := set(names) & set(trained)):
            raise UserError(f"{folder / min(seen)} is trained on, so it cannot test {split!r}.")
        for name in (name for name in names if _size(folder / name) != clips[name]):
            raise UserError(
                f"The background {folder / name} is gone or has changed since the run listed it. "
                "Put it back, or take it out of the run's clips.json."
            )
        listing["used"][split] = max(count, listing["used"].get(split, 0))
        self.listings[path] = listing
        return [folder / name for name in names]

    def describe(self) -> Iterator[str]:
        """A sentence for each split that is used."""
        for path, listing in self.listings.items():
            for split, count in listing["used"].items():
                names = list(_of_split(listing, split))
                shown = ", ".join(names[: min(count, _SHOWN)]) + ", …" * (count > _SHOWN)
                yield f"It uses {count} of the {len(names)} {split!r} clips in {path}: {shown}"

    def _recognized(self, folder: Path) -> Listing | None:
        """The listing of the same footage, if that is now spelled otherwise or has moved."""
        for path, listing in self.listings.items():
            clips = _of_split(listing, "all").items()
            if _folder(path) == folder or all(_size(folder / x) == size for x, size in clips):
                return listing
        return None


_current = contextvars.ContextVar[Catalog | None]("catalog", default=None)


def current() -> Catalog:
    """The catalog in use, or outside any run a new one."""
    return _current.get() or Catalog()


def _folder(path: str) -> Path:
    return Path(path).expanduser().resolve()


def _list(folder: Path) -> Listing:
    splits = {
        split: {clip.relative_to(folder).as_posix(): _size(clip) or 0 for clip in clips}
        for split, clips in layouts.scan(folder).items()
    }
    return Listing(splits=splits, used={})


def _of_split(listing: Listing, split: str) -> dict[str, int]:
    splits = listing["splits"]
    if split == "all":
        return splits.get("train", {}) | splits.get("test", {})
    return splits.get(split, splits.get("test", {}) if split in layouts.DMC_GB else {})


def _size(clip: Path) -> int | None:
    if clip.is_dir():
        return len(layouts.images(clip))
    return clip.stat().st_size if clip.exists() else None
