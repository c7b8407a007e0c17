"""Rearranges uint8 frame stacks [batch, frames, height, width, channels].

Most of these steps only move bytes. XLA does that several times faster than TensorFlow's CPU
kernels, so they are compiled with it even where the convolutions are not.
"""

import tensorflow as tf

from latentmdp.networks import kernels


def scaled(pixels: tf.Tensor, black: float, white: float) -> tf.Tensor:
    """Bytes as floats from `black` to `white`."""
    stretched = tf.cast(pixels, tf.float32) * ((white - black) / 255)
    return stretched + black if black else stretched


@kernels.compiled
def shift(pixels: tf.Tensor, offsets: tf.Tensor) -> tf.Tensor:
    """Moves each stack by its `offsets` [2, batch] of rows and columns, repeating the edge."""
    for axis in (2, 3):
        size = pixels.shape[axis]
        source = tf.clip_by_value(tf.range(size) + offsets[axis - 2][:, None], 0, size - 1)
        pixels = tf.gather(pixels, source, axis=axis, batch_dims=1)
    return pixels


def warp(pixels: tf.Tensor, squeeze: tf.Tensor, shear: tf.Tensor, offsets: tf.Tensor) -> tf.Tensor:
    """As `shift`, but the column x from the centre reads `squeeze` · x, and `shear` · x rows lower.

    That is roughly what turning the camera does. Each pixel is a copy of the nearest one.
    """
    # Compiled as one, XLA on a CPU would work the places out again for each byte.
    return _copied(pixels, _warped_places(*pixels.shape[2:4], squeeze, shear, offsets))


@kernels.compiled
def _warped_places(height: int, width: int, *draws: tf.Tensor) -> tf.Tensor:
    centre = (width - 1) / 2
    x, y = tf.range(float(width)) - centre, tf.range(float(height))[:, None]
    squeeze, shear, offsets = (a[..., None, None] for a in draws)
    row = tf.clip_by_value(tf.math.rint(y + shear * x + offsets[0]), 0, height - 1)
    column = tf.clip_by_value(tf.math.rint(squeeze * x + offsets[1] + centre), 0, width - 1)
    return tf.cast(row * width + column, tf.int32)


@kernels.compiled
def _copied(pixels: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
    batch, frames, height, width, channels = pixels.shape
    starts = height * width * tf.reshape(tf.range(batch * frames), [batch, frames, 1, 1])
    return tf.gather(tf.reshape(pixels, [-1, channels]), starts + places[:, None])


@kernels.compiled
def brighten(pixels: tf.Tensor, factors: tf.Tensor) -> tf.Tensor:
    """Multiplies each stack by its factor, and rounds it back into bytes."""
    lit = tf.cast(pixels, tf.float32) * factors[:, None, None, None, None]
    return tf.cast(tf.clip_by_value(lit + 0.5, 0, 255), tf.uint8)


@kernels.compiled
def join_frames(pixels: tf.Tensor) -> tf.Tensor:
    """[batch, height, width, frames · channels], oldest frame first."""
    return tf.concat(tf.unstack(pixels, axis=1), -1)


@kernels.compiled
def patches(pixels: tf.Tensor, size: int) -> tf.Tensor:
    """[batch, rows, columns, frames · size · size · channels] of patches that do not overlap."""
    _, frames, height, width, channels = pixels.shape
    cut = tf.reshape(pixels, [-1, frames, height // size, size, width // size, size * channels])
    lines = [cut[:, frame, :, line] for frame in range(frames) for line in range(size)]
    return tf.concat(lines, -1)


@kernels.compiled
def nested_patches(frames: tf.Tensor, size: int, levels: int) -> tf.Tensor:
    """[batch, patches, size · size · channels], from frames [batch, height, width, channels].

    Each run of four patches forms a square, and so on for `levels` levels, so that a reshape can
    merge neighbours.
    """
    _, height, width, channels = frames.shape
    side, halves, run = size * 2**levels, [2] * levels, size * channels
    shape = [-1, height // side, *halves, size, width // side, *halves]
    order = [0, *(axis + gap for axis in range(1, levels + 2) for gap in (0, levels + 2))]
    order += [levels + 2, len(shape)]
    tiles = tf.transpose(tf.reshape(frames, [*shape, run]), order)
    return tf.reshape(tiles, [-1, height * width // size**2, size * run])


@kernels.compiled
def patches_by_place(frames: tf.Tensor, size: int) -> tf.Tensor:
    """[places, batch, size · size, channels], from frames [batch, height, width, channels].

    The places run along each row of patches in turn.
    """
    _, height, width, channels = frames.shape
    shape = [-1, height // size, size, width // size, size * channels]
    tiles = tf.transpose(tf.reshape(frames, shape), [1, 3, 0, 2, 4])
    return tf.reshape(tiles, [height * width // size**2, -1, size**2, channels])
