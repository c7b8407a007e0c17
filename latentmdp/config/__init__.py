"""The only reader of gin's state: files and bindings go in, and a checked `Config` comes out.

A `Maker` then makes the objects that a `Config` describes. The program's own gin bindings are
neither read nor changed, so any number of configs can be in use at once.
"""

from latentmdp.config.comparison import differences, digest
from latentmdp.config.maker import Factory, Maker, made, refuse_unused
from latentmdp.config.reading import amend, read, resolve
from latentmdp.config.value import Config

__all__ = [
    "Config",
    "Factory",
    "Maker",
    "amend",
    "differences",
    "digest",
    "made",
    "read",
    "refuse_unused",
    "resolve",
]
