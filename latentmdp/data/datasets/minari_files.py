"""Reads and writes Minari datasets, through the `minari` package."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from latentmdp.data.datasets import reader
from latentmdp.envs.actions import Actions
from latentmdp.envs.interface import Interface
from latentmdp.envs.observations import NUMERIC, Reading, leaves
from latentmdp.errors import UserError
from latentmdp.storage import files
from latentmdp.storage.ring import Rows
from latentmdp.version import VERSION

FORMAT = 1  # Of what we add to a recording's metadata, under "latentmdp".


class Episode(NamedTuple):
    """One to be written. It has one more observation than it has of the rest."""

    seed: int
    observations: list[Any]
    actions: list[Any]
    rewards: list[float]
    terminated: bool


class MinariFiles(reader.Reader):
    """`folder` is the one that holds metadata.json. `size` is that of the environment's frames."""

    def __init__(self, folder: Path, reading: Reading, size: int | None) -> None:
        library, self._metadata = import_minari(), folder / "metadata.json"
        self._data = next(folder.glob("main_data.hdf5"), folder)
        with reader.naming(self._metadata):
            self._dataset = dataset = library.MinariDataset(folder)
            ours = dataset.storage.metadata.get("latentmdp", {})
            if ours.get("format", FORMAT) > FORMAT:
                raise UserError(f"it has format {ours['format']}. Upgrade latentmdp to open it.")
            stack = ours.get("stack", 0)
            for wrapper in dataset.env_spec.additional_wrappers if dataset.env_spec else ():
                if wrapper.name == "FrameStackObservation":
                    stack = wrapper.kwargs["stack_size"]
            layout = reading.of_space(dataset.observation_space, stack, ours.get("size") or size)
            title = ours.get("environment", dataset.id)
            self.interface = Interface(title, layout, Actions.of(dataset.action_space))
            self.rows = int(dataset.total_steps + dataset.total_episodes)

    def blocks(self) -> Iterator[Rows]:
        layout, steps = self.interface.layout, 0
        with reader.naming(self._data):
            for episode in self._dataset.iterate_episodes():
                values = {part: part.find(episode.observations) for part in layout.parts}
                arrays = {"actions": episode.actions, "rewards": episode.rewards}
                arrays |= {"terminations": episode.terminations}
                lengths = {f"episode_{episode.id}/{name}": len(x) for name, x in arrays.items()}
                lengths |= {f"{x.name}, less its first,": len(values[x]) - 1 for x in values}
                steps += (length := reader.check_lengths(lengths))
                reader.check_finite("rewards", episode.rewards)
                action = reader.agents_actions(self.interface.actions, episode.actions)
                yield reader.observations(layout, values) | {
                    "action": np.insert(action, 0, 0, axis=0),
                    "reward": np.insert(episode.rewards.reshape(length), 0, 0),
                    "terminal": np.insert(episode.terminations.reshape(length), 0, False),
                    "last": np.arange(length + 1) == length,
                }
            if steps != self._dataset.total_steps:
                stated = f"{self._metadata.name} says {self._dataset.total_steps:,}"
                raise UserError(f"it has {steps:,} steps, but {stated}.")


def import_minari() -> ModuleType:
    try:
        import minari
    except ImportError:
        raise UserError(
            "Minari datasets need the `minari` package. Install latentmdp's extra [datasets]."
        ) from None
    return minari


def write(
    folder: Path,
    episodes: Iterable[Episode],
    observation_space: spaces.Space,
    action_space: spaces.Space,
    notes: dict[str, Any],
) -> None:
    """Writes a dataset whose id is the folder's name, with its frames as they are."""
    library = import_minari()
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    space = _arrays_only(observation_space)
    name = re.sub(r"[^-\w]", "_", folder.resolve().name)
    with files.explaining(folder), files.new_folder(folder) as partial:
        storage = MinariStorage.new(partial / "data", space, action_space, jpeg_encoding=False)
        storage.update_metadata({
            "dataset_id": name if re.search(r"-v\d+$", name) else f"{name}-v0",
            "minari_version": library.__version__,
            "algorithm_name": f"latentmdp {VERSION}",
            "latentmdp": {"format": FORMAT} | notes,
        })  # fmt: skip
        for episode in episodes:
            last = [False] * (len(episode.rewards) - 1)
            buffer = EpisodeBuffer(
                seed=episode.seed,
                observations=_stacked(space, episode.observations),
                actions=_stacked(action_space, episode.actions),
                rewards=episode.rewards,
                terminations=[*last, episode.terminated],
                truncations=[*last, not episode.terminated],
                infos={},
            )
            storage.update_episodes([buffer])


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
