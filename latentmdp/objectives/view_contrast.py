"""A contrastive loss between the two views of a state."""

import gin
import tensorflow as tf

from latentmdp.core.norms import flatten
from latentmdp.core.similarity import cosine_distance
from latentmdp.networks.mlp import Dense
from latentmdp.objectives.base import Loss, Objective
from latentmdp.objectives.batch import Batch
from latentmdp.ranges import Positive, Size, Weight
from latentmdp.spec import Needs


@gin.configurable
class ViewContrast(Objective):
    """InfoNCE: each state's first view must pick out its second among the batch's, and back.

    Args:
        size: Of a linear projection of the agent's features, in which views are compared.
        temperature: Divides the cosine similarity.
        weight: Of the loss.
    """

    needs = Needs(views=2)

    def __init__(self, size: Size = 32, temperature: Positive = 0.1, weight: Weight = 1.0) -> None:
        self.projection, self.temperature, self.weight = (
            Dense(size, "projection"),
            temperature,
            weight,
        )

    def losses(self, batch: Batch) -> dict[str, Loss]:
        first, second = (self.projection(_seen(batch, view)) for view in (0, 1))
        logits = -cosine_distance(first, second) / self.temperature
        both = (tf.reduce_logsumexp(logits, 0) + tf.reduce_logsumexp(logits, 1)) / 2
        return {"view_contrast": Loss(both - tf.linalg.diag_part(logits), self.weight)}


def _seen(batch: Batch, view: int) -> tf.Tensor:
    """The features, without any context that was joined to their end.

    The context can hold the past actions, which are the same in both views. They would match the
    views whatever the pixels showed.
    """
    features = flatten(batch.embedding(view=view).features)
    if getattr(batch.model.encoder, "context_to_agent", False):
        return features[:, : features.shape[1] - batch.spec.context_size]
    return features
