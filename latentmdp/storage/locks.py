"""Locks that tell whether a process is at work in a folder, however the last one ended."""

import contextlib
import fcntl
import logging
import platform
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import psutil

from latentmdp.errors import UserError
from latentmdp.storage import files

log = logging.getLogger(__name__)


@contextlib.contextmanager
def holding(path: Path, refusal: str, patience: float = 0) -> Iterator[IO[str]]:
    """Locks the file at `path`, and yields it open for appending.

    Where the file system has no `flock`, a note beside the file names this process instead.

    Args:
        path: The file, which is created if need be.
        refusal: The message of the `UserError` if another process holds the lock.
        patience: For how many seconds to try again before refusing.
    """
    with contextlib.ExitStack() as stack:
        with files.explaining(path.parent):
            path.parent.mkdir(parents=True, exist_ok=True)
            file = stack.enter_context(path.open("a", encoding="utf-8"))
            deadline = time.monotonic() + patience
            while (locked := _flock(file, fcntl.LOCK_EX)) is False and time.monotonic() < deadline:
                time.sleep(0.1)
            if locked is False or (locked is None and _owner_lives(path)):
                raise UserError(refusal)
            if locked is None:
                log.warning(
                    "Warning: the file system of %s has no flock, so a second process at work "
                    "there is noticed only if it is on this machine.",
                    path.parent,
                )
                files.write_text(_note(path), _identity(psutil.Process()))
                stack.callback(_note(path).unlink, missing_ok=True)
        yield file


def is_held(path: Path) -> bool:
    """Whether a live process holds the lock. Asking takes the lock for a moment."""
    if not path.is_file():
        return False
    with path.open(encoding="utf-8") as file:
        locked = _flock(file, fcntl.LOCK_SH)
    return _owner_lives(path) if locked is None else not locked


def _flock(file: IO[str], kind: int) -> bool | None:
    """Whether the lock was taken, or None if the file system has no such locks."""
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:  # Lustre says ENOSYS, NFS says ENOLCK, and others say EOPNOTSUPP.
        return None
    return True


def _note(path: Path) -> Path:
    return path.with_name(f"{path.name}.owner")


def _identity(process: psutil.Process) -> str:
    """Process ids are used again, so it includes how long after booting the process began."""
    return f"{process.pid} {platform.node()} {process.create_time() - psutil.boot_time():.2f}\n"


def _owner_lives(path: Path) -> bool:
    with contextlib.suppress(OSError, ValueError, psutil.Error):
        noted = _note(path).read_text("utf-8")
        process = psutil.Process(int(noted.partition(" ")[0]))
        return noted == _identity(process) and process.status() != psutil.STATUS_ZOMBIE
    return False
