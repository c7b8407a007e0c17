"""Every random draw in a run derives from (seed, stream, counters), so none has state to save."""

import contextlib
import functools
import random
import zlib
from collections.abc import Iterator

import numpy as np


def generator(seed: int, stream: str, *counters: int) -> np.random.Generator:
    """The generator for one use of a named stream."""
    key = (zlib.crc32(stream.encode()), *counters)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


@functools.lru_cache(64)
def derive(seed: int, stream: str, *counters: int) -> int:
    """A 31-bit seed, for libraries that take an integer."""
    return int(generator(seed, stream, *counters).integers(2**31))


@contextlib.contextmanager
def for_initializers(seed: int, stream: str) -> Iterator[None]:
    """Seeds Python's and NumPy's own generators, and afterwards puts them back as they were.

    Keras's initialisers take their seeds from the first, and a user's layers may use either.
    """
    ours, python, numpy = derive(seed, stream), random.getstate(), np.random.get_state()  # noqa: NPY002
    random.seed(ours)
    np.random.seed(ours)  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002
