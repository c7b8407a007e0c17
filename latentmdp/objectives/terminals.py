"""How the distances over all pairs of a batch treat a next state that is terminal."""

from collections.abc import Callable

import tensorflow as tf

from latentmdp.objectives.batch import Batch


def next_distances(
    batch: Batch, following: tf.Tensor, distance: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
) -> tf.Tensor:
    """The distance [batch, batch] between every two of the next latents `following` [batch, dim].

    Nothing follows a terminal state, so all of them are one: the zero latent, at no distance from
    itself.
    """
    ended = batch.terminal()
    following *= 1 - ended[:, None]
    return (1 - ended[:, None] * ended) * distance(following, following)
