"""Locks that tell whether a process is at work in a folder, however the last one ended."""

import contextlib
import fcntl
import platform
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import psutil

from latentmdp.errors import UserError
from latentmdp.storage import files

# A note from another machine counts for this long after it was last renewed.
LEASE_SECONDS = 300.0
# With these options, Lustre and NFS grant locks that no other machine sees.
_LOCAL_ONLY = {"localflock", "nolock", "local_lock=all", "local_lock=flock"}


@contextlib.contextmanager
def holding(path: Path, refusal: str, patience: float = 0) -> Iterator[IO[str]]:
    """Locks the file at `path`, and yields it open for appending.

    Where `flock` does not reach every machine, a note beside the file names this process instead.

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
            if locked is False or _owner_lives(_note(path)):
                raise UserError(refusal + advice(path))
            if locked is None or _locks_are_local(path):
                stack.enter_context(_noting(_note(path), refusal))
        yield file


def is_held(path: Path) -> bool:
    """Whether a live process holds the lock. Asking takes the lock for a moment."""
    if not path.is_file():
        return False
    with path.open(encoding="utf-8") as file:
        return _flock(file, fcntl.LOCK_SH) is False or _owner_lives(_note(path))


def advice(path: Path) -> str:
    """What to add to a refusal, if the lock's holder is on another machine."""
    if _owner(_note(path))[1:2] in ([], [platform.node()]):
        return ""
    return (
        f" {_note(path)} names it and its machine. If it was killed, wait "
        f"{LEASE_SECONDS / 60:g} minutes or delete that file."
    )


def _flock(file: IO[str], kind: int) -> bool | None:
    """Whether the lock was taken, or None if the file system has no such locks."""
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:  # Lustre says ENOSYS, NFS says ENOLCK, and others say EOPNOTSUPP.
        return None
    return True


def _locks_are_local(path: Path) -> bool:
    return any(
        _LOCAL_ONLY & set(mount.opts.split(",")) and path.resolve().is_relative_to(mount.mountpoint)
        for mount in psutil.disk_partitions(all=True)
    )


@contextlib.contextmanager
def _noting(note: Path, refusal: str) -> Iterator[None]:
    """Of two processes that begin at once, only one can create the note."""
    if note.exists() and not _owner_lives(note):
        note.unlink(missing_ok=True)
    try:
        with note.open("x", encoding="utf-8") as file:
            file.write(" ".join(_identity(psutil.Process())) + "\n")
    except FileExistsError:
        raise UserError(refusal) from None
    done = threading.Event()

    def renew() -> None:
        while not done.wait(LEASE_SECONDS / 15):
            with contextlib.suppress(OSError):
                note.touch()

    (thread := threading.Thread(target=renew, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        note.unlink(missing_ok=True)


def _note(path: Path) -> Path:
    return path.with_name(f"{path.name}.owner")


def _identity(process: psutil.Process) -> list[str]:
    """Process ids are used again, so it includes how long after booting the process began."""
    return [str(process.pid), platform.node(), f"{process.create_time() - psutil.boot_time():.2f}"]


def _owner(note: Path) -> list[str]:
    return files.read(note).decode("utf-8", "replace").split()


def _owner_lives(note: Path) -> bool:
    """A note that is still empty is taken for another machine's."""
    with contextlib.suppress(OSError, ValueError, psutil.Error):
        if (owner := _owner(note))[1:2] != [platform.node()]:
            return time.time() - note.stat().st_mtime < LEASE_SECONDS
        process = psutil.Process(int(owner[0]))
        return owner == _identity(process) and process.status() != psutil.STATUS_ZOMBIE
    return False
