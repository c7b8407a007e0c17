"""The replay's frames, copied to the learner's device so that an update can gather its batch."""

import logging

import keras
import numpy as np
import tensorflow as tf

from latentmdp.agents.compiled import CompiledAgent
from latentmdp.data.sampling import Sampler
from latentmdp.storage.ring import Ring

_UPLOAD_BYTES = 256 * 2**20

log = logging.getLogger(__name__)


def move(ring: Ring, sampler: Sampler, agent: CompiledAgent, spare_bytes: int) -> bool:
    """Has the agent gather the sampler's frames on its device, if they fit. Says if they do."""
    size = f"{ring.column('pixels').nbytes / 1e9:.2g} GB"
    try:
        copy = DeviceFrames(ring, spare_bytes)
    except tf.errors.ResourceExhaustedError:
        return stay(f"the device has no room for {size} beside an update")
    agent.stored_frames, sampler.read_pixels = copy.frames, copy.locate
    log.info("The replay's frames take %s on the device.", size)
    return True


def stay(cause: str) -> bool:
    log.warning("The replay stays on the host, which is slower, because %s.", cause)
    return False


class DeviceFrames:
    """It follows a ring, which stays on the host for sampling and for checkpoints.

    Construction raises `tf.errors.ResourceExhaustedError` if the device lacks the room.

    Args:
        ring: It must have been allocated.
        spare_bytes: What must still be free afterwards.

    Attributes:
        frames: uint8 [ticks · streams · views, height, width, channels].
    """

    def __init__(self, ring: Ring, spare_bytes: int) -> None:
        pixels = ring.column("pixels")
        self._ring, self._sent = ring, 0
        self._streams, self._views = pixels.shape[1:3]
        spare = tf.zeros([spare_bytes // 2**20, 2**20], tf.uint8)
        shape = (len(pixels) * self._streams * self._views, *pixels.shape[3:])
        self.frames = tf.Variable(tf.zeros(shape, tf.uint8), trainable=False)
        del spare
        # After one of TensorFlow's own writes to a part of a variable, each read would copy it all.
        self._write = tf.function(self._traced_write, jit_compile=True, autograph=False)

    def locate(self, ticks: np.ndarray, streams: np.ndarray, views: int) -> np.ndarray:
        """As `Ring.read` of the pixels, but with each frame's int32 place in `frames` instead."""
        for start, stop, rows in self._ring.spans(self._sent, _UPLOAD_BYTES):
            new = rows["pixels"].reshape(-1, *self.frames.shape[1:])
            # TensorFlow may go on reading an array that it was given, so this is a copy.
            self._write(np.array([self._first_view(start, 0), 0, 0, 0], np.int32), new.copy())
            self._sent = stop
        return (self._first_view(ticks, streams)[..., None] + np.arange(views)).astype(np.int32)

    def _first_view(self, ticks: np.ndarray | int, streams: np.ndarray | int) -> np.ndarray:
        return np.asarray(ticks % self._ring.size * self._streams + streams) * self._views

    def _traced_write(self, corner: tf.Tensor, new: tf.Tensor) -> None:
        self.frames.assign(keras.ops.slice_update(self.frames, corner, new))
