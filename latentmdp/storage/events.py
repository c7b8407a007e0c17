"""The TensorBoard events that mirror a run's metrics."""

import itertools
import re
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.util.tensor_util import make_ndarray

from latentmdp.storage.folder import Line

_OUR_NAME = re.compile(r"events\.out\.tfevents\.\d+\.latentmdp")
# Up to version 0.2, TensorFlow named the file, as it does anyone else's.
_TENSORFLOWS_NAME = re.compile(r"events\.out\.tfevents\.\d+\..+\.\d+\.\d+\.v2")


class Events:
    """One file, with one event for each line of metrics. It replaces the run's earlier file.

    `tf.summary` takes a hundred times as long for a line, which a long run would pay for each
    line again whenever it resumes.
    """

    def __init__(self, folder: Path, lines: Sequence[Line]) -> None:
        for path in folder.glob("events.out.tfevents.*"):
            if path.is_file() and (_OUR_NAME.fullmatch(path.name) or _mirrors(path, lines)):
                path.unlink()
        path = folder / f"events.out.tfevents.{int(time.time())}.latentmdp"
        self._writer = tf.io.TFRecordWriter(str(path))
        header = Event(wall_time=time.time(), file_version="brain.Event:2")
        self._writer.write(header.SerializeToString())
        self.add(lines)

    def add(self, lines: Sequence[Line]) -> None:
        for line in lines:
            event = Event(wall_time=time.time(), step=int(line["frames"]))
            add_value = event.summary.value.add
            for name, value in line.items():
                if name != "frames":
                    add_value(tag=name, simple_value=value)
            self._writer.write(event.SerializeToString())
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()


def _mirrors(path: Path, lines: Sequence[Line]) -> bool:
    """Whether an earlier version wrote this file: its first scalar is one of the first line's."""
    if not (lines and _TENSORFLOWS_NAME.fullmatch(path.name)):
        return False
    return any(
        event.step == lines[0]["frames"]
        and value.tag in lines[0]
        and value.HasField("tensor")
        and np.array_equal(make_ndarray(value.tensor), np.float32(lines[0][value.tag]))
        for event in itertools.islice(LegacyEventFileLoader(str(path)).Load(), 2)
        for value in event.summary.value
    )
