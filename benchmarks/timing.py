"""Times rivals in turn, so that a drift of the machine's speed falls on all alike."""

import contextlib
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np


def interleave(
    rivals: Mapping[str, Callable[[], object]], rounds: int, calls: int = 1
) -> dict[str, np.ndarray]:
    """Seconds for one call of each, in each round. A first round warms them up, and is dropped."""
    seconds: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds + 1):
        for name, call in rivals.items():
            start = time.perf_counter()
            for _ in range(calls):
                call()
            seconds[name].append((time.perf_counter() - start) / calls)
    return {name: np.array(times[1:]) for name, times in seconds.items()}


@contextlib.contextmanager
def in_process(command: Sequence[Any], amount: int, **options: Any) -> Iterator[Callable[[], int]]:
    """A rival in a process of its own. It reads `amount`, does that much, and prints 'done'.

    A call of it returns that process's id.
    """
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options
    ) as process:

        def work() -> int:
            assert process.stdin and process.stdout
            print(amount, file=process.stdin, flush=True)
            if "done\n" not in process.stdout:
                sys.exit(f"{' '.join(map(str, command))} has died.")
            return process.pid

        yield work


def compare(seconds: Mapping[str, np.ndarray], over: str, under: str) -> None:
    """Prints each rival's time, and the ratio of two."""
    for name, times in seconds.items():
        show(name, times * 1e3, "ms")
    show(f"{over} over {under}", seconds[over] / seconds[under], "×")


def show(name: str, values: np.ndarray, unit: str = "") -> None:
    """Prints the median and the range."""
    low, median, high = np.quantile(values, [0, 0.5, 1])
    print(f"  {name:58} {median:8.4g} {unit:9} ({low:.4g} to {high:.4g})", flush=True)
