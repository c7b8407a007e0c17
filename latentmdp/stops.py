"""The ways in which a command is told to stop: signals, a closed terminal and a closed pipe."""

import contextlib
import errno
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from latentmdp.errors import StoppedError

# The signals on which a run saves and exits. Slurm's warning is USR1 or USR2 by convention.
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
# How long a stop waits for an environment. By default, Slurm sends SIGKILL after 30 seconds.
GRACE_SECONDS = 20.0

_waiting = threading.local()


@contextlib.contextmanager
def catching_signals() -> Iterator[list[int]]:
    """Collects stop signals in the list that it yields, for the caller to act on when it can.

    Python gives signals to the main thread only, so on any other the list stays empty.
    """
    caught: list[int] = []
    previous: dict[int, Any] = {}

    def catch(number: int, _: object) -> None:
        caught.append(number)
        if number == signal.SIGINT:  # A second Ctrl-C ends the run at once.
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        if signal.SIGALRM not in previous:
            previous.setdefault(signal.SIGALRM, signal.signal(signal.SIGALRM, give_up_if_hung))
            signal.setitimer(signal.ITIMER_REAL, GRACE_SECONDS, GRACE_SECONDS / 20)

    def give_up_if_hung(*_: object) -> None:
        since = getattr(_waiting, "since", None)
        if since and time.monotonic() - since >= GRACE_SECONDS:
            raise StoppedError(
                caught[0],
                f"Stopped without saving, because an environment did not answer for "
                f"{GRACE_SECONDS:g} seconds. The same command resumes from the last checkpoint.",
            )

    if threading.current_thread() is threading.main_thread():
        for number in STOP_SIGNALS:
            # nohup ignores the hang-up, and means the command to outlive its terminal.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                previous[number] = signal.signal(number, catch)
    try:
        yield caught
    finally:
        for stop in previous.keys() - {signal.SIGALRM}:
            signal.signal(stop, previous[stop])
        if signal.SIGALRM in previous:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, previous[signal.SIGALRM])


@contextlib.contextmanager
def waiting_for_environment() -> Iterator[None]:
    """Marks work that a stop abandons, with a `StoppedError`, once it outlasts the grace time."""
    _waiting.since = time.monotonic()
    try:
        yield
    finally:
        _waiting.since = None


@contextlib.contextmanager
def deferring_signals() -> Iterator[None]:
    """Holds stop signals back from this thread, and for good from processes that it starts.

    A terminal or a scheduler signals every process of a job. Those that help a run have to
    outlive that, or the run could not finish its tick and save.
    """
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


@contextlib.contextmanager
def outliving_readers() -> Iterator[None]:
    """Lets printing succeed after the terminal, or the other end of a pipe, has closed."""
    with (
        contextlib.redirect_stdout(_Output(sys.stdout)),
        contextlib.redirect_stderr(_Output(sys.stderr)),
    ):
        try:
            yield
        finally:
            sys.stdout.flush()


class _Output:
    """A stream that writes to the null device from the moment that nobody reads it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._tolerating_closure():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._tolerating_closure():
            self._stream.flush()

    @contextlib.contextmanager
    def _tolerating_closure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.ECONNRESET, errno.EIO):
                raise
            with Path(os.devnull).open("w") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())
