"""Chooses the reader for whatever lies at `Dataset.path`."""

import glob
import os
from pathlib import Path

from latentmdp.data.datasets.flat_actions import Conventions
from latentmdp.data.datasets.flat_files import FlatFiles
from latentmdp.data.datasets.minari_files import MinariFiles
from latentmdp.data.datasets.reader import Reader
from latentmdp.data.datasets.run_replay import RunReplay
from latentmdp.envs.interface import Interface
from latentmdp.envs.observations import Reading
from latentmdp.errors import UserError
from latentmdp.storage.folder import RunFolder

_SUFFIXES = (".npz", ".hdf5", ".h5")


def reader_of(path: Path, reading: Reading, env: Interface | None, told: Conventions) -> Reader:
    store = Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser()
    if not path.exists() and (store / path / "data").is_dir():
        path = store / path
    if not path.exists():
        if not (found := _matching(str(path))):
            raise UserError(f"Dataset.path is {path}, but there is no such file or folder.")
        title = Path(os.path.commonpath([x.absolute() for x in found])).stem
        return FlatFiles(found, title, reading, env, told)
    inside = path.parent if path.name in ("metadata.json", "main_data.hdf5") else path
    for folder in (inside, inside / "data"):
        if (folder / "main_data.hdf5").exists() or (folder / "0" / "metadata.json").exists():
            return MinariFiles(folder, reading, env)
    if path.is_dir() and (settings := RunFolder(path).settings()):
        return RunReplay(RunFolder(path), settings, env)
    return FlatFiles(_flat_files(path), path.resolve().stem, reading, env, told)


def _flat_files(path: Path) -> list[Path]:
    """Folders within may hold more of the data, or its test set, or another task's."""
    plain = glob.escape(str(path))
    if not (found := _matching(f"{plain}/**/*" if path.is_dir() else plain)):
        raise UserError(
            f"{path} is not a run's folder or a Minari dataset, and holds no .hdf5 or .npz file."
        )
    if below := sorted({x.parent for x in found if path not in (x, x.parent)}):
        more = f" and {len(below) - 3:,} more" * (len(below) > 3)
        raise UserError(
            f"{path} has data in the folders within it: {', '.join(map(str, below[:3]))}{more}. "
            f"Give Dataset.path as one dataset's folder, or as a pattern: {plain + '/*'!r} reads "
            f"only the files at the top, and {plain + '/**/*'!r} reads all."
        )
    return found


def _matching(pattern: str) -> list[Path]:
    """It leaves out hidden files, and follows links."""
    found = map(Path, glob.glob(pattern, recursive=True))  # noqa: PTH207
    return sorted(x for x in found if x.suffix.lower() in _SUFFIXES and not x.is_dir())
