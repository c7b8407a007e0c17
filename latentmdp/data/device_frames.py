"""The replay's frames, copied to the learner's device so that an update can gather its batch."""

import logging

import keras
import numpy as np
import tensorflow as tf

from latentmdp.agents.compiled import CompiledAgent
from latentmdp.data.sampling import Sampler
from latentmdp.networks import kernels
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
    agent.stored_frames, sampler.read_pixels = copy, copy.locate
    log.info("The replay's frames take %s on the device.", size)
    return True


def stay(cause: str) -> bool:
    log.warning("The replay stays on the host, which is slower, because %s.", cause)
    return False


class DeviceFrames:
    """It follows a ring, which stays on the host for sampling and for checkpoints.

    Only XLA touches the copy. TensorFlow's own gather of bytes would bring all of it to the host,
    and after one of its own writes to a part of a variable, each read would copy the whole.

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
        streams, self._views = pixels.shape[1:3]
        spare = tf.zeros([spare_bytes // 2**20, 2**20], tf.uint8)
        shape = (len(pixels) * streams * self._views, *pixels.shape[3:])
        self.frames = tf.Variable(tf.zeros(shape, tf.uint8), trainable=False)
        del spare
        self.write, self.gather = kernels.compiled(self._write), kernels.compiled(self._gather)

    def locate(self, rows: np.ndarray, views: int) -> np.ndarray:
        """As `Ring.take` of the pixels, but with each frame's int32 place in `frames` instead."""
        first = rows.astype(np.int32) * self._views
        return np.stack([first + view for view in range(views)], -1)

    def newest(self) -> tuple[np.ndarray, np.ndarray]:
        """The arguments of `write` for the ring's newest tick, which the caller must then make.

        Any ticks before it that the device lacks are written here.
        """
        if self._sent < self._ring.stop - 1:
            self.catch_up()
        self._sent = stop = self._ring.stop
        return self._piece(stop - 1, self._ring.column("pixels")[(stop - 1) % self._ring.size])

    def catch_up(self) -> None:
        """Writes the ticks that the device lacks."""
        for start, stop, rows in self._ring.spans(self._sent, _UPLOAD_BYTES):
            self.write(*self._piece(start, rows["pixels"]))
            self._sent = stop

    def _piece(self, tick: int, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # TensorFlow may go on reading an array that it was given, so this is a copy.
        new = pixels.reshape(-1, *self.frames.shape[1:]).copy()
        return np.array([self._ring.rows(tick, 0) * self._views, 0, 0, 0], np.int32), new

    def _write(self, corner: tf.Tensor, new: tf.Tensor) -> None:
        self.frames.assign(keras.ops.slice_update(self.frames, corner, new))

    def _gather(self, places: tf.Tensor) -> tf.Tensor:
        # Gathering from the variable itself would make each later read of it a copy.
        return tf.gather(tf.convert_to_tensor(self.frames), places)
