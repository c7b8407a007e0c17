"""The data source of offline learning: a fixed dataset, held in memory."""

import functools
import logging
import math
import os
import zlib
from pathlib import Path
from typing import Annotated, Any

import gin
import gymnasium
import numpy as np

from latentmdp.agents import Agent
from latentmdp.agents.compiled import CompiledAgent
from latentmdp.data import device_frames
from latentmdp.data.datasets import flat_files
from latentmdp.data.datasets.minari_files import MinariFiles
from latentmdp.data.datasets.reader import Reader
from latentmdp.data.datasets.run_replay import RunReplay
from latentmdp.data.sampling import Sampler
from latentmdp.data.source import DataSettings, Labelled, Saved, Source, draw_labelled
from latentmdp.envs.interface import Interface
from latentmdp.envs.observations import Reading
from latentmdp.envs.slots import EnvFactory
from latentmdp.errors import UserError
from latentmdp.ranges import Range, Size
from latentmdp.spec import Needs, Window
from latentmdp.storage.folder import RunFolder
from latentmdp.storage.ring import Ring, Rows

_MEASURED_ROWS = 512  # Held-out figures are a run's result, so they get more than a small batch.

log = logging.getLogger(__name__)


@gin.configurable
class Dataset(Source):
    """A tick is one update on rows of a fixed dataset. The run lasts for `train.num_updates`.

    Args:
        path: Another run's folder; a Minari dataset's folder, or its id; or a file, or a folder of
            files, in V-D4RL's HDF5 or Dreamer's .npz layout.
        held_out: The share of the episodes that is not trained on. If there is one, the probes
            and the other figures of each logged line come from it.
        max_steps: Only this many observations are read, from the dataset's start.
    """

    offline = True
    memory_use = ("its dataset", "Dataset.max_steps")

    def __init__(
        self,
        path: str,
        held_out: Annotated[float, Range(0, 0.5)] = 0.0,
        max_steps: Size | None = None,
    ) -> None:
        self._path, self._held_out = Path(path.strip()).expanduser(), held_out
        self._max_rows, self._ticks = max_steps or math.inf, 0
        if not path.strip():
            raise UserError("Dataset.path is empty.")

    def describe(self, reading: Reading, of_env: Interface | None) -> Interface:
        self._reader = _open(self._path, reading, of_env)
        return self._reader.interface

    def prepare(
        self,
        settings: DataSettings,
        env: gymnasium.Env | None,
        make_env: EnvFactory | None,
        agent: Agent,
    ) -> None:
        if not settings.num_updates:
            raise UserError(
                "A run on a Dataset has no frames. Give its length as train.num_updates."
            )
        if settings.draws > 1 or settings.fresh_contexts:
            raise UserError("On a Dataset, train.draws must be 1 and train.fresh_contexts False.")
        self._settings, self._spec = settings, agent.spec

    def memory_bytes(self) -> int:
        return self._ring.size * self._ring.tick_bytes

    def load(self) -> None:
        """Training's blocks fill the ring from its start, and held-out ones from its end."""
        ring, steps = self._ring, 0
        ring.allocate(ring.size)
        ring.stop, low, high, self._checksum = ring.size, 0, ring.size, 0
        for number, rows in enumerate(self._reader.blocks()):
            if (count := len(rows["last"])) > high - low:
                if ring.size < self._max_rows:
                    raise UserError(f"{self._path} has more steps than its headers say.")
                rows, count = {name: x[: high - low] for name, x in rows.items()}, high - low
                rows["last"][-1] = True
            steps += int(np.sum(~rows["last"]))
            if int((number + 1) * self._held_out) > int(number * self._held_out):
                high -= count
                self._place(rows, high)
            else:
                self._place(rows, low)
                low += count
            if ring.size - (high - low) >= self._max_rows:
                break
        self._sampler = self._measurer = self._sampler_of(0, low, "to train on")
        if self._held_out:
            self._measurer = self._sampler_of(high, ring.size, "for Dataset.held_out")
        self._clip_actions()
        last = np.delete(ring.column("last"), np.s_[low:high])
        returns = ring.column("reward").sum(dtype=float) / last.sum()
        text = "Read %s steps in %s episodes from %s. Their mean return is %.4g."
        log.info(text, f"{steps:,}", f"{last.sum():,}", self._path, returns)

    def open(self, agent: CompiledAgent, saved: Saved | None) -> None:
        if saved and saved.state["checksum"] != self._checksum:
            raise UserError(
                f"The dataset in {self._path} has changed since this run began on it. Restore it, "
                "or start again in a new folder."
            )
        self._ticks = int(saved.state["ticks"]) if saved else 0

    def move_to_device(self, agent: CompiledAgent, spare_bytes: int) -> bool:
        return device_frames.move(self._ring, self._sampler, agent, spare_bytes)

    @property
    def progress(self) -> int:
        return self._ticks

    @property
    def updates_due(self) -> int:
        return self._ticks + 1

    def finish_tick(self) -> list[float]:
        self._ticks += 1
        return []

    def sample(self, rng: np.random.Generator, size: int, needs: Needs) -> Window:
        return self._sampler.sample(rng, size, needs)

    def sample_to_measure(self, rng: np.random.Generator, size: int, needs: Needs) -> Window:
        rows = max(size, _MEASURED_ROWS) if self._held_out else size
        return self._measurer.sample(rng, rows, needs)

    def labelled(self, rng: np.random.Generator) -> Labelled:
        return draw_labelled(self._ring, self._measurer, rng)

    def state(self) -> dict[str, Any]:
        return {"ticks": self._ticks, "checksum": self._checksum}

    @functools.cached_property
    def _ring(self) -> Ring:
        spec, pose = self._spec, self._reader.interface.layout.pose
        row: Rows = {
            "pixels": np.zeros((spec.views, *spec.frame_shape), np.uint8),
            "context": np.zeros((spec.views, spec.context_size), np.float32),
            "action": np.array(0) if spec.discrete else np.zeros(spec.actions, np.float32),
            "reward": np.zeros((), np.float32),
        }
        row |= dict.fromkeys(("terminal", "last"), np.zeros((), bool))
        row |= dict.fromkeys(("episode", "step"), np.zeros((), np.int32))
        row |= {"pose": np.zeros(pose.shape)} if pose else {}
        size = min(self._reader.rows, self._max_rows)
        return Ring(max(int(size), 1), {name: x[None] for name, x in row.items()})

    def _place(self, rows: Rows, start: int) -> None:
        index = np.arange(len(rows["last"]))
        first = np.append(True, rows["last"][:-1])
        step = index - np.maximum.accumulate(index * first)
        # To a sampler, `episode` numbers the blocks, and only has to rise with the row.
        rows = rows | {
            "reward": rows["reward"] * ~first,
            "step": step,
            "episode": index * 0 + start,
        }
        for name, values in rows.items():
            placed = self._ring.column(name)[start : start + len(index), 0]
            placed[:] = values
            self._checksum = zlib.crc32(placed.data, self._checksum)

    def _sampler_of(self, low: int, high: int, purpose: str) -> Sampler:
        if self._ring.column("last")[low:high].all():
            raise UserError(f"{self._path} has too few episodes: none is left {purpose}.")
        return Sampler(self._ring, self._spec, streams=1, within=(low, high))

    def _clip_actions(self) -> None:
        """Some agents store the action that they drew, and leave clipping to the environment."""
        action = self._ring.column("action")
        if not self._spec.discrete:
            if (beyond := np.mean(np.abs(action) > 1.001)) > 0.01:
                log.warning(
                    "Warning: %.0f%% of the actions in %s lie beyond their bounds, and are clipped."
                    " Where a format declares no bounds, they are -1 and 1.",
                    *(100 * beyond, self._path),
                )
            action.clip(-1, 1, out=action)


def _open(path: Path, reading: Reading, of_env: Interface | None) -> Reader:
    """The reader for whatever lies at `path`."""
    actions, size = (of_env.actions, of_env.layout.resize) if of_env else (None, None)
    store = Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser()
    if not path.exists():
        if not (store / path / "data").is_dir():
            raise UserError(f"Dataset.path is {path}, but there is no such file or folder.")
        path = store / path
    inside = path.parent if path.name in ("metadata.json", "main_data.hdf5") else path
    for folder in (inside, inside / "data"):
        if (folder / "main_data.hdf5").exists() or (folder / "0" / "metadata.json").exists():
            return MinariFiles(folder, reading, size)
    if path.is_dir() and (settings := RunFolder(path).settings()):
        return RunReplay(RunFolder(path), settings, actions)
    found = sorted(path.iterdir()) if path.is_dir() else [path]
    found = [x for x in found if x.suffix.lower() in flat_files.SUFFIXES and x.name[0] != "."]
    if not found:
        raise UserError(
            f"{path} is not a run's folder or a Minari dataset, and holds no .hdf5 or .npz file."
        )
    return flat_files.FlatFiles(found, path.resolve().stem, reading, actions)
