"""Steps several environments, here or in worker processes, with the same results either way."""

import contextlib
import functools
import math
import multiprocessing.connection
import os
import pickle
import select
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from latentmdp import stops
from latentmdp.envs import slots
from latentmdp.envs.recipe import Recipe
from latentmdp.errors import RunError, UserError

Commands = Mapping[int, slots.Command]
Fields = tuple[tuple[str, str, tuple[int, ...]], ...]  # The name, type and shape of a row's arrays.


class Pool:
    """Numbered environments. Workers run between `send` and `receive`, beside the learner.

    Args:
        factories: One for each environment. A `Recipe` also says how to read its observations.
        workers: How many processes share them. With 0 they run in this one.
        timeout: The seconds after which a worker that has not answered counts as hung.
    """

    def __init__(
        self, factories: Sequence[slots.EnvFactory], workers: int, timeout: float = math.inf
    ) -> None:
        self.size, numbered = len(factories), list(enumerate(factories))
        shares = [dict(numbered[index::workers]) for index in range(min(workers, len(numbered)))]
        self._hosts: list[_Local | _Worker] = [_Worker(share, timeout) for share in shares]
        self._hosts = self._hosts or [_Local(dict(numbered))]

    def send(self, commands: Commands) -> None:
        for offset, host in enumerate(self._hosts):
            host.send({i: c for i, c in commands.items() if i % len(self._hosts) == offset})

    def receive(self) -> dict[int, slots.Row]:
        with stops.waiting_for_environment():
            rows = {index: row for host in self._hosts for index, row in host.receive().items()}
        return dict(sorted(rows.items()))

    def slot(self, index: int) -> slots.Slot:
        """One of the environments of a pool that has no workers."""
        (host,) = self._hosts
        assert isinstance(host, _Local)
        return host.slots[index]

    def run(self, commands: Commands) -> dict[int, slots.Row]:
        self.send(commands)
        return self.receive()

    def close(self) -> None:
        for host in self._hosts:
            host.close()


class _Local:
    def __init__(self, factories: Mapping[int, slots.EnvFactory]) -> None:
        self.slots = {}
        for index, factory in factories.items():
            with stops.waiting_for_environment():
                self.slots[index] = slots.Slot(factory(), getattr(factory, "reading", None))

    def send(self, commands: Commands) -> None:
        self._commands = commands

    def receive(self) -> dict[int, slots.Row]:
        return {i: self.slots[i].run(command) for i, command in self._commands.items()}

    def close(self) -> None:
        for slot in self.slots.values():
            slot.env.close()


class _Worker:
    """A fresh interpreter: it inherits no TensorFlow state, GL context or lock, and unlike
    `multiprocessing`'s it does not run the user's script again."""

    def __init__(self, factories: Mapping[int, slots.EnvFactory], timeout: float) -> None:
        first = next(iter(factories.values()))
        name = first.factory.name if isinstance(first, Recipe) else "its environment"
        self._timeout, self._title = timeout, f"{name} (number {', '.join(map(str, factories))})"
        self._connection, theirs = multiprocessing.connection.Pipe()
        path = os.pathsep.join([*sys.path, str(Path(__file__).parents[2])])
        with theirs, stops.deferring_signals():
            self._process = subprocess.Popen(
                [sys.executable, "-m", __name__, str(theirs.fileno())],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PYTHONPATH": path},
                start_new_session=True,
            )
        self._replies = select.poll()  # `Connection.poll` would make a selector at each step.
        self._replies.register(self._connection, select.POLLIN)
        self.send(factories)

    def send(self, message: Any) -> None:
        with contextlib.suppress(ConnectionError):  # `receive` reports it, with the cause.
            self._connection.send_bytes(pickle.dumps(message))

    def receive(self) -> dict[int, slots.Row]:
        try:
            self._await_reply()
            reply = self._connection.recv()
        except (EOFError, OSError):
            code = self._process.wait()
            cause = f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"status {code}"
            raise RunError(f"An environment worker died with {cause}.") from None
        if isinstance(reply, UserError):
            raise reply
        if isinstance(reply, str):
            raise RunError(f"An environment worker failed:\n{reply}")
        return {index: _unpacked(*row) for index, row in reply.items()}

    def _await_reply(self) -> None:
        """Time is counted in short waits, so that a job which was suspended is not called hung."""
        waited, pause = 0.0, min(self._timeout, 1)
        while not self._replies.poll(1000 * pause):
            if (waited := waited + pause) >= self._timeout:
                raise RunError(
                    f"The worker of {self._title}, process {self._process.pid}, hangs: it has not "
                    f"answered for {self._timeout:g} seconds. The same command resumes from the "
                    "last checkpoint. If it is only slow, raise train.worker_timeout."
                )

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
        self._connection.close()


def _packed(row: slots.Row) -> tuple[Fields, bytes]:
    """The learner reads one record several times as fast as it would unpickle each array."""
    fields = tuple((name, x.dtype.str, x.shape) for name, x in row.items())
    return fields, np.array(tuple(row.values()), _record(fields)).tobytes()


def _unpacked(fields: Fields, data: bytes) -> slots.Row:
    record = np.ndarray((), _record(fields), data)
    return {name: record[name] for name, _, _ in fields}


@functools.cache
def _record(fields: Fields) -> np.dtype:
    return np.dtype(list(fields), align=True)


def _serve(connection: multiprocessing.connection.Connection) -> None:
    # They have been held back since this process began, and ignoring them drops any that came.
    for number in stops.STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, stops.STOP_SIGNALS)

    def die_with_parent() -> None:
        os.read(0, 1)
        os._exit(0)

    threading.Thread(target=die_with_parent, daemon=True).start()
    try:
        host = _Local(connection.recv())
        while True:
            host.send(connection.recv())
            connection.send({index: _packed(row) for index, row in host.receive().items()})
    except Exception as error:
        mistake = isinstance(error, UserError)
        with contextlib.suppress(OSError):  # The parent may be gone.
            connection.send(UserError(str(error)) if mistake else traceback.format_exc())


if __name__ == "__main__":
    with stops.outliving_readers():
        _serve(multiprocessing.connection.Connection(int(sys.argv[1])))
