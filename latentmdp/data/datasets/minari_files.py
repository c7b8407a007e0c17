"""Reads and writes Minari datasets, through the `minari` package."""

import dataclasses
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from gymnasium import spaces

from latentmdp.data.datasets import reader
from latentmdp.envs import skipping
from latentmdp.envs.actions import Actions
from latentmdp.envs.interface import Interface
from latentmdp.envs.observations import NUMERIC, Reading, leaves
from latentmdp.errors import UserError
from latentmdp.storage import files
from latentmdp.storage.ring import Rows
from latentmdp.version import VERSION

FORMAT = 2  # Of what we add to a recording's metadata, under "latentmdp".
_SPARE_BYTES = 2**24  # What a disk must have free beside an episode, for its index and metadata.


@dataclasses.dataclass
class Episode:
    """One to be written. It has one more observation and `terminals` flag than it has steps."""

    seed: int
    observations: list[Any] = dataclasses.field(default_factory=list)
    terminals: list[bool] = dataclasses.field(default_factory=list)
    actions: list[Any] = dataclasses.field(default_factory=list)
    rewards: list[float] = dataclasses.field(default_factory=list)
    terminated: bool = False


class MinariFiles(reader.Reader):
    """`folder` is the one that holds metadata.json. `env` is the run's environment."""

    def __init__(self, folder: Path, reading: Reading, env: Interface | None) -> None:
        self.files, self._reading = [next(folder.glob("main_data.hdf5"), folder)], reading
        library = import_minari()
        with reader.naming(folder / "metadata.json"):
            self._dataset = dataset = library.MinariDataset(_storage(folder))
            self._ours = ours = dataset.storage.metadata.get("latentmdp", {})
            if ours.get("format", FORMAT) > FORMAT:
                raise UserError(f"it has format {ours['format']}. Upgrade latentmdp to open it.")
            task, repeat = ours.get("task", ours.get("environment")), ours.get("action_repeat")
            if ours.get("format") == 1:  # It did not note the repeat.
                repeat = env and env.action_repeat
            stack = ours.get("stack", 0)
            if spec := dataset.env_spec:
                task, repeat = spec.id, skipping.of_spec(spec)
                for wrapper in spec.additional_wrappers:
                    if wrapper.name == "FrameStackObservation":
                        stack = wrapper.kwargs["stack_size"]
            size = ours.get("size") or (env.layout.resize if env else None)
            layout = reading.of_space(dataset.observation_space, stack, size)
            title, actions = ours.get("environment", dataset.id), Actions.of(dataset.action_space)
            self.interface = Interface(title, layout, actions, task, repeat)
            self.rows = int(dataset.total_steps + dataset.total_episodes)

    def blocks(self) -> Iterator[tuple[Path, Rows]]:
        steps = 0
        with reader.naming(self.files[0]):
            for episode in self._dataset.iterate_episodes():
                yield self.files[0], self._rows(episode)
                steps += len(episode.rewards)
            if steps != self._dataset.total_steps:
                stated = self._dataset.total_steps
                raise UserError(f"it has {steps:,} steps, but metadata.json says {stated:,}.")

    def _rows(self, episode: Any) -> Rows:
        layout, terminal = self.interface.layout, episode.terminations
        if self._ours.get("format", 1) > 1:  # A lost life is terminal, but ends no episode.
            terminal = episode.infos["terminal"][1:]
        values = {part: part.find(episode.observations) for part in layout.parts}
        arrays = {"actions": episode.actions, "rewards": episode.rewards, "terminations": terminal}
        lengths = {f"episode_{episode.id}/{name}": len(x) for name, x in arrays.items()}
        lengths |= {f"{x.name}, less its first,": len(values[x]) - 1 for x in values}
        length = reader.check_lengths(lengths)
        reader.check_finite("rewards", episode.rewards)
        return reader.observations(layout, self._reading, values) | {
            "action": reader.agents_actions(self.interface.actions, episode.actions),
            "reward": np.insert(episode.rewards.reshape(length), 0, 0),
            "terminal": np.insert(terminal.reshape(length), 0, False),
            "last": np.arange(length + 1) == length,
        }


class Writer:
    """Writes a dataset whose id is the folder's name, with its frames as they are.

    The folder appears with its first episode, and is a whole dataset after each one.
    """

    def __init__(
        self,
        folder: Path,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        notes: dict[str, Any],
    ) -> None:
        self._folder, self._notes, self.count = folder.resolve(), notes, 0
        self._spaces = _arrays_only(observation_space), action_space

    def add(self, episode: Episode) -> None:
        from minari.data_collector import EpisodeBuffer

        last = [False] * (len(episode.rewards) - 1)
        buffer = EpisodeBuffer(
            seed=episode.seed,
            observations=_stacked(self._spaces[0], episode.observations),
            actions=_stacked(self._spaces[1], episode.actions),
            rewards=episode.rewards,
            terminations=[*last, episode.terminated],
            truncations=[*last, not episode.terminated],
            infos={"terminal": np.array(episode.terminals)},
        )
        with files.explaining(self._folder):
            if self.count:
                self._check_room(episode)
                _storage(self._folder / "data").update_episodes([buffer])
            else:
                with files.new_folder(self._folder) as partial:
                    self._begin(partial).update_episodes([buffer])
        self.count += 1

    def _begin(self, folder: Path) -> Any:
        from minari.dataset.minari_storage import MinariStorage

        name = re.sub(r"[^-\w]", "_", self._folder.name)
        storage = MinariStorage.new(folder / "data", *self._spaces, jpeg_encoding=False)
        storage.update_metadata({
            "dataset_id": name if re.search(r"-v\d+$", name) else f"{name}-v0",
            "minari_version": import_minari().__version__,
            "algorithm_name": f"latentmdp {VERSION}",
            "latentmdp": {"format": FORMAT} | self._notes,
        })  # fmt: skip
        return storage

    def _check_room(self, episode: Episode) -> None:
        """A disk that filled within a write could spoil the episodes before it."""
        parts = [x for _, x in leaves(self._spaces[0]) if isinstance(x, spaces.Box)]
        needed = len(episode.observations) * sum(x.low.nbytes for x in parts)
        if shutil.disk_usage(self._folder).free < 2 * needed + _SPARE_BYTES:
            raise UserError(f"The disk of {self._folder} has no room for another episode.")


def import_minari() -> ModuleType:
    try:
        import minari
    except ImportError:
        raise UserError(
            "Minari datasets need the `minari` package. Install latentmdp's extra [datasets]."
        ) from None
    return minari


def _storage(folder: Path) -> Any:
    from minari.dataset.minari_storage import MinariStorage

    metadata = MinariStorage.read_raw_metadata(folder)
    for name in ("observation_space", "action_space"):
        if name not in metadata:
            raise UserError(
                f"it has no `{name}`. Minari would find that by running the code that `env_spec` "
                "names. Add it, as minari.serialization.serialize_space gives it."
            )
    try:
        storage = MinariStorage.read(folder)
    except ImportError:
        kind = metadata["data_format"]
        raise UserError(f"its format, {kind}, needs pyarrow. Install 'minari[arrow]'.") from None
    # Minari takes a file without this key for JPEG, which it began to write only in 0.5.3.
    version = tuple(map(int, re.findall(r"\d+", metadata["minari_version"])))
    if "jpeg_encoding" not in metadata and version < (0, 5, 3):
        declared = storage.observation_space, storage.action_space
        return type(storage)(folder, *declared, jpeg_encoding=False)
    return storage


def _arrays_only(space: spaces.Space) -> spaces.Space:
    """A dict's parts that no agent here reads, such as MiniGrid's mission, are not written."""
    if isinstance(space, spaces.Dict):
        kept = [k for k, x in space.items() if any(isinstance(y, NUMERIC) for _, y in leaves(x))]
        return spaces.Dict({name: _arrays_only(space[name]) for name in kept})
    return space


def _stacked(space: spaces.Space, items: list[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {name: _stacked(part, [x[name] for x in items]) for name, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_stacked(part, [x[i] for x in items]) for i, part in enumerate(space))
    if isinstance(space, NUMERIC):
        return np.array(items, space.dtype).reshape(len(items), *(space.shape or ()))
    return items
