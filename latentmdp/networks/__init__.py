"""Keras layers: encoders, latent models, decoders and the agents' heads.

Layers use `gin.register`: `gin.configurable` replaces `__init__`, whose signature Keras reads.
"""

from latentmdp.networks.encoders import Embedding

__all__ = ["Embedding"]
