"""What the commands share: flags, messages, exit codes, and TensorFlow's start-up settings."""

import argparse
import contextlib
import gc
import importlib
import logging
import os
import signal
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tqdm.contrib.logging import logging_redirect_tqdm

from latentmdp import caches, stops
from latentmdp.errors import RunError, StoppedError, UserError


def parser(command: str, description: str | None) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        f"python -m latentmdp.{command}", description=description, allow_abbrev=False
    )


def path(text: str) -> Path:
    """A shell leaves the ~ in --flag=~/folder as it is."""
    if not text:
        raise argparse.ArgumentTypeError("it is empty")
    return Path(text).expanduser()


# The second spelling of each of these three flags is Dopamine's.
def add_root_dir(parser: argparse.ArgumentParser, text: str, **options: Any) -> None:
    options = {"type": path} | options
    parser.add_argument("--root_dir", "--base_dir", metavar="DIR", help=text, **options)


def add_gin_file(parser: argparse.ArgumentParser, text: str, required: bool) -> None:
    parser.add_argument(
        "--gin_file", "--gin_files", action="append", required=required, metavar="FILE", help=text
    )


def add_gin_param(parser: argparse.ArgumentParser, text: str) -> None:
    parser.add_argument(
        "--gin_param", "--gin_bindings", action="append", default=[], metavar="BINDING", help=text
    )


def add_trust_code(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--trust_code", action="store_true", help="let a run that is opened run its folder's code"
    )


def add_accept_edits(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--accept_edits",
        action="store_true",
        help="say that the edits to your modules since a run began change no result",
    )


@stops.outliving_readers()
def run(command: Callable[[], object]) -> int:
    """Calls `command` and returns the exit code. It goes on if nobody reads its output."""
    logger = logging.getLogger("latentmdp")
    logger.setLevel(logging.INFO)
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    try:
        with logging_redirect_tqdm([logger]):
            command()
    except (UserError, RunError) as error:
        print(f"error: {message(error)}", file=sys.stderr)
        return 2 if isinstance(error, UserError) else 1
    except StoppedError as stop:
        print(stop, file=sys.stderr)
        return 128 + stop.signal_number
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


def load_tensorflow() -> None:
    """Imports TensorFlow with oneDNN and a cache, quietly unless TF_CPP_MIN_LOG_LEVEL is set."""
    if "tensorflow" in sys.modules:
        return
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ["TF_XLA_FLAGS"] = caches.xla_flags(os.environ.get("TF_XLA_FLAGS", ""))
    stderr = os.dup(2)
    if "TF_CPP_MIN_LOG_LEVEL" not in os.environ:
        os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
        # Its start-up notices come before it reads that variable.
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
    try:
        with _without_collecting():
            importlib.import_module("tensorflow")
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


@contextlib.contextmanager
def _without_collecting() -> Iterator[None]:
    """What an import creates is never garbage, and searching it again and again takes seconds."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if enabled:
            gc.enable()


def message(error: BaseException) -> str:
    """The message without the call chain that gin appends to it."""
    return str(error).partition("\n  In call to configurable")[0]
