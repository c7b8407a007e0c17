"""What a reader of one format offers, and what the readers share."""

import contextlib
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from latentmdp.envs.actions import Actions
from latentmdp.envs.interface import Interface
from latentmdp.envs.layout import Layout, Part
from latentmdp.errors import UserError
from latentmdp.storage.ring import Rows

# What the libraries raise on a file that is cut short, or is not what its name says.
_DAMAGE = (
    *(OSError, ValueError, LookupError, EOFError, TypeError, AssertionError, RuntimeError),
    *(zipfile.BadZipFile, zlib.error),
)


class Reader:
    """Construction reads little more than the files' headers.

    Attributes:
        interface: Its observations and actions.
        rows: How many observations it has, at most.
    """

    interface: Interface
    rows: int

    def blocks(self) -> Iterator[Rows]:
        """Runs of whole episodes that share their contexts, which is often a single episode.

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
    except _DAMAGE as error:
        raise UserError(
            f"{path} cannot be read as a dataset. It may be cut short or damaged: {error}"
        ) from None


def check_lengths(lengths: Mapping[str, int]) -> int:
    """The one length that all the arrays must have."""
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"`{name}` has {length:,}" for name, length in lengths.items())
        raise UserError(f"it is ragged. Its arrays must have as many rows each, but {listed}.")
    return next(iter(lengths.values()))


def observations(layout: Layout, values: dict[Part, np.ndarray]) -> Rows:
    """`Layout.read_steps`, on arrays that have not been checked."""
    for part, array in values.items():
        if array.shape[1:] != part.shape or array.dtype.kind != np.dtype(part.dtype).kind:
            raise UserError(
                f"`{part.name}` holds {array.dtype} of shape {array.shape[1:]}, but the dataset's "
                f"is {part.dtype} of shape {part.shape}."
            )
        check_finite(part.name, array)
    for image in layout.images:
        slack, array = (image.high - image.low) / 2, values[image]
        if array.min() < image.low - slack or array.max() > image.high + slack:
            raise UserError(
                f"`{image.name}` has values from {array.min():g} to {array.max():g}, but is read "
                f"as from {image.low:g} to {image.high:g}. Set Observations.ranges."
            )
    return layout.read_steps(values)


def agents_actions(actions: Actions, own: np.ndarray) -> np.ndarray:
    """`Actions.of_agent`, on arrays that have not been checked."""
    check_finite("action", own)
    if own[:1].size != min(len(own), 1) * len(actions.low):
        raise UserError(f"its actions have the shape {own.shape[1:]}, not {actions.shape}.")
    flat = own.reshape(len(own), len(actions.low))
    if actions.discrete and ((flat < actions.low) | (flat > actions.high)).any():
        raise UserError(f"it has actions that are not in {actions.space}.")
    return actions.of_agent(own)


def check_finite(name: str, array: np.ndarray) -> None:
    if array.dtype.kind == "f" and not (finite := np.isfinite(array)).all():
        row = np.argwhere(~finite)[0, 0]
        raise UserError(f"`{name}` is {array[~finite][0]} at step {row:,} of an episode.")
