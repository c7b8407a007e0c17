"""Failures that a command reports in one message, without a traceback."""

import difflib
from collections.abc import Iterable
from pathlib import Path


class UserError(ValueError):
    """The user's input is wrong. Commands exit 2."""


class EnvError(UserError):
    """An environment returned something other than what it declares."""


class DamagedError(UserError):
    """A file that a run or a study stored has changed since, and cannot be trusted."""

    def __init__(self, path: Path, fault: str, remedy: str) -> None:
        super().__init__(path, fault, remedy)

    def __str__(self) -> str:
        return "{} is damaged: {}. {}".format(*self.args)


class RunError(RuntimeError):
    """The run cannot go on: a loss diverged, a worker died, the disk is full. Commands exit 1."""


class StoppedError(Exception):
    """A signal stopped the run. Commands exit 128 plus the signal's number."""

    def __init__(self, signal_number: int, message: str) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence naming the valid names nearest to `name`."""
    by_lowercase = {candidate.lower(): candidate for candidate in valid}
    nearest = difflib.get_close_matches(name.lower(), by_lowercase, n=3, cutoff=0.6)
    nearest = nearest or difflib.get_close_matches(name.lower(), by_lowercase, n=3, cutoff=0)
    return f"Nearest: {', '.join(by_lowercase[match] for match in nearest)}." if nearest else ""
