"""The data source of offline learning: a fixed dataset, held in memory."""

import functools
import logging
import math
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import gin
import gymnasium
import numpy as np

from latentmdp.agents import Agent
from latentmdp.agents.compiled import CompiledAgent
from latentmdp.data import device_frames
from latentmdp.data.datasets import finding, matching
from latentmdp.data.datasets.flat_actions import Conventions
from latentmdp.data.datasets.split import Split
from latentmdp.data.sampling import Sampler
from latentmdp.data.source import DataSettings, Labelled, Saved, UpdateSource, draw_labelled
from latentmdp.envs.interface import Interface
from latentmdp.envs.observations import Reading
from latentmdp.envs.slots import EnvFactory
from latentmdp.errors import UserError
from latentmdp.ranges import Range, Size
from latentmdp.spec import Needs, Window
from latentmdp.storage.ring import Ring, Rows

_HELD_OUT = 0.1
_MEASURED_ROWS = 512  # Held-out figures are a run's result, so they get more than a small batch.

log = logging.getLogger(__name__)


@gin.configurable
class Dataset(UpdateSource):
    """A tick is one update on rows of a fixed dataset. The run lasts for `train.num_updates`.

    Args:
        path: Another run's folder; a Minari dataset's folder, or its id; or .hdf5 or .npz files,
            as one file, a folder, or a pattern such as 'data/**/*.npz'.
        held_out: The share of the episodes that is not trained on, and that the figures of each
            logged line come from. None is a tenth, unless there is only one episode.
        max_steps: Only this many observations are read, from the dataset's start.
        split: With 'content', whether an episode is held out depends on that episode alone. With
            'order', the held-out ones are evenly spaced, so their share is exact.
        check_env: Refuses to evaluate in an environment that the data did not come from.
        action_repeat: The frames in one of the data's steps, where its files do not say.
        action_row: Whether a row of an .hdf5 or .npz file has the action taken 'before' its
            observation or the one taken 'after' it, where the file does not show that.
        action_bounds: The lowest and highest continuous action in .hdf5 or .npz files, each one
            number or a list. Actions beyond them are clipped.
    """

    offline = True
    memory_use = ("its dataset", "Dataset.max_steps")

    def __init__(
        self,
        path: str,
        held_out: Annotated[float, Range(0, 0.5)] | None = None,
        max_steps: Size | None = None,
        split: Literal["content", "order"] = "content",
        check_env: bool = True,
        action_repeat: Size | None = None,
        action_row: Literal["before", "after"] | None = None,
        action_bounds: tuple[float | Sequence[float], float | Sequence[float]] | None = None,
    ) -> None:
        if not path.strip():
            raise UserError("Dataset.path is empty.")
        self._path, self._held_out = Path(path.strip()).expanduser(), held_out
        self._max_rows = max_steps or math.inf
        self._in_order, self._check_env, self._repeat = split == "order", check_env, action_repeat
        self._conventions = Conventions(action_row, action_bounds)
        self._of_env: Interface | None = None

    def describe(self, reading: Reading, of_env: Interface | None) -> Interface:
        self._reader = finding.reader_of(self._path, reading, of_env, self._conventions)
        self._of_env = of_env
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
        if self._check_env and self._of_env and env and agent.acts:
            matching.check(self._reader.interface, self._repeat, env, self._of_env)
        self._spec = agent.spec

    def memory_bytes(self) -> int:
        return self._ring.size * self._ring.tick_bytes

    def load(self) -> None:
        ring = self._ring
        low, high = self._fill(asked := _HELD_OUT if self._held_out is None else self._held_out)
        if (share := self._split.share_for_both_sides()) != asked:  # Those few are read again.
            low, high = self._fill(share)
        self._sampler = self._measurer = self._sampler_of(0, low, "to train on")
        if self._held_out or not ring.column("last")[high:].all():
            self._measurer = self._sampler_of(high, ring.size, "for Dataset.held_out")
        if not self._spec.discrete:  # Some agents leave clipping to the environment.
            ring.column("action").clip(-1, 1, out=ring.column("action"))
        log.info("%s", self._split.describe())

    def open(self, agent: CompiledAgent, saved: Saved | None) -> None:
        if saved and saved.state["checksum"] != self._checksum:
            stored = saved.state.get("files")
            how = (
                ", or the earlier version that began it misread the files"
                if stored is None
                else self._split.changes(stored.item())
            )
            raise UserError(
                f"The dataset in {self._path} has changed since this run began on it{how}. "
                "Restore it, or start again in a new folder."
            )
        super().open(agent, saved)

    def move_to_device(self, agent: CompiledAgent, spare_bytes: int) -> bool:
        return device_frames.move(self._ring, self._sampler, agent, spare_bytes)

    def sample(self, rng: np.random.Generator, size: int, needs: Needs) -> Window:
        return self._sampler.sample(rng, size, needs)

    def sample_to_measure(self, rng: np.random.Generator, size: int, needs: Needs) -> Window:
        rows = size if self._measurer is self._sampler else max(size, _MEASURED_ROWS)
        return self._measurer.sample(rng, rows, needs)

    def labelled(self, rng: np.random.Generator) -> Labelled:
        return draw_labelled(self._ring, self._measurer, rng)

    def state(self) -> dict[str, Any]:
        return super().state() | {"checksum": self._checksum, "files": self._split.to_json()}

    @functools.cached_property
    def _ring(self) -> Ring:
        spec, pose = self._spec, self._reader.interface.layout.pose
        row: Rows = {
            "pixels": np.zeros((spec.views, *spec.frame_shape), np.uint8),
            "context": np.zeros((spec.views, spec.newest_size), np.float32),
            "action": np.array(0) if spec.discrete else np.zeros(spec.actions, np.float32),
            "reward": np.zeros((), np.float32),
        }
        row |= dict.fromkeys(("terminal", "last"), np.zeros((), bool))
        row |= dict.fromkeys(("episode", "step"), np.zeros((), np.int32))
        row |= {"pose": np.zeros(pose.shape)} if pose else {}
        size = min(self._reader.rows, self._max_rows)
        return Ring(max(int(size), 1), {name: x[None] for name, x in row.items()})

    def _fill(self, share: float) -> tuple[int, int]:
        """Training's blocks fill the ring from its start, and held-out ones from its end.

        Returns where the first end, and where the others begin.
        """
        ring, self._split = self._ring, Split(self._reader.files, share, self._in_order)
        ring.allocate(ring.size)
        ring.stop, low, high, self._checksum = ring.size, 0, ring.size, 0
        for file, whole in self._reader.blocks():
            rows, count = whole, len(whole["last"])
            if count > high - low:
                if ring.size < self._max_rows:
                    raise UserError(f"{self._path} has more steps than its headers say.")
                rows, count = {name: x[: high - low].copy() for name, x in rows.items()}, high - low
                rows["last"][-1] = True
            if self._split.assign(file, whole, rows):
                high -= count
                self._place(rows, high)
            else:
                self._place(rows, low)
                low += count
            if ring.size - (high - low) >= self._max_rows:
                break
        return low, high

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
            raise UserError(f"{self._path} has too few different episodes: none is left {purpose}.")
        return Sampler(self._ring, self._spec, streams=1, within=(low, high))
