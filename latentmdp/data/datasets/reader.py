"""What a reader of one format offers, and what the readers share."""

import contextlib
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from latentmdp.envs.actions import Actions
from latentmdp.envs.interface import Interface
from latentmdp.envs.layout import Layout, Part
from latentmdp.envs.observations import Reading
from latentmdp.errors import UserError
from latentmdp.storage.ring import Rows

# What the libraries raise on a file that is cut short, and on one that holds something else.
_DAMAGE = (OSError, EOFError, zipfile.BadZipFile, zlib.error, json.JSONDecodeError)
_ODDITY = (ValueError, LookupError, TypeError, AssertionError, RuntimeError)


class Reader:
    """Construction reads little more than the files' headers.

    Attributes:
        interface: Its observations and actions.
        rows: How many observations it has, at most.
        files: Those that its episodes come from.
    """

    interface: Interface
    rows: int
    files: list[Path]

    def blocks(self) -> Iterator[tuple[Path, Rows]]:
        """Runs of episodes that share their contexts, often just one, each with its last file.

        Row t has the `pixels` and `context` of observation t, and perhaps its `pose`. It has the
        agent's `action` and the `reward` that led there, and whether it is `terminal` or `last`.
        """
        raise NotImplementedError


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """Whatever goes wrong within it is reported as a fault of this file."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    except (PermissionError, FileNotFoundError) as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from None
    except _DAMAGE as error:
        raise UserError(f"{path} cannot be read. It may be cut short or damaged: {error}") from None
    except _ODDITY as error:
        raise UserError(f"{path} cannot be read as a dataset: {error!r}") from None


def check_lengths(lengths: Mapping[str, int]) -> int:
    """The one length that all the arrays must have."""
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"`{name}` has {length:,}" for name, length in lengths.items())
        raise UserError(f"it is ragged. Its arrays must have as many rows each, but {listed}.")
    return next(iter(lengths.values()))


def observations(layout: Layout, reading: Reading, values: Mapping[Part, np.ndarray]) -> Rows:
    """`Layout.read_steps`, on arrays that get the checks that an environment's would."""
    shaped = {}
    for part, array in values.items():
        if squeezed(array.shape[1:]) != squeezed(part.shape) or not part.can_hold(array.dtype):
            raise UserError(
                f"`{part.name}` holds {array.dtype} of shape {array.shape[1:]}, but the dataset's "
                f"is {part.dtype} of shape {part.shape}."
            )
        check_finite(part.name, array)
        shaped[part] = array.reshape(len(array), *part.shape)
    for image in layout.images:
        array = shaped[image]
        if not reading.has_range(image) and (image.is_exceeded(array) or image.is_flattened(array)):
            raise UserError(
                f"`{image.name}` has values from {array.min():g} to {array.max():g}, but is read "
                f"as from {image.low:g} to {image.high:g}. Set Observations.ranges."
            )
    for vector in layout.vectors:
        if not vector.allows(shaped[vector]):
            raise UserError(f"`{vector.name}` has values that are not among its discrete choices.")
    return layout.read_steps(shaped)


def agents_actions(actions: Actions, own: np.ndarray) -> np.ndarray:
    """The `action` of each row of an episode. None leads to the first, so `own` has one fewer."""
    check_finite("action", own)
    if own[:1].size != min(len(own), 1) * len(actions.low):
        raise UserError(f"its actions have the shape {own.shape[1:]}, not {actions.shape}.")
    flat = own.reshape(len(own), len(actions.low))
    if actions.discrete and ((flat < actions.low) | (flat > actions.high) | (flat % 1 != 0)).any():
        raise UserError(f"it has actions that are not in {actions.space}.")
    return np.insert(actions.of_agent(own), 0, 0, axis=0)


def played_as(actions: Actions, env: Interface | None) -> Actions:
    """An agent's own actions in the data stand for those of an environment that has as many."""
    fits = env and (env.actions.discrete, env.actions.count) == (actions.discrete, actions.count)
    return env.actions if env and fits else actions


def squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)


def check_finite(name: str, array: np.ndarray) -> None:
    if array.dtype.kind == "f" and not (finite := np.isfinite(array)).all():
        row = np.argwhere(~finite)[0, 0]
        raise UserError(f"`{name}` is {array[~finite][0]} at step {row:,} of an episode.")
