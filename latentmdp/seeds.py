"""Every random draw in a run derives from (seed, stream, counters), so none has state to save."""

import functools
import zlib

import numpy as np


def generator(seed: int, stream: str, *counters: int) -> np.random.Generator:
    """The generator for one use of a named stream."""
    key = (zlib.crc32(stream.encode()), *counters)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


@functools.lru_cache(64)
def derive(seed: int, stream: str, *counters: int) -> int:
    """A 31-bit seed, for libraries that take an integer."""
    return int(generator(seed, stream, *counters).integers(2**31))
