"""Finds the layers and variables that an agent or an objective holds, and names their weights."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import keras
import tensorflow as tf

from latentmdp.errors import UserError

Part: TypeAlias = keras.layers.Layer | tf.Module | keras.Variable | tf.Variable
_VARIABLES = keras.Variable | tf.Variable


def held_by(holder: object) -> Iterator[tuple[str, Any]]:
    """Each attribute's value, with lists, tuples and dicts opened to any depth.

    The second item of `self.heads` is named 'heads1' in a list, and 'heads[key]' in a dict.
    """
    for attribute, value in vars(holder).items():
        yield from _items(attribute, value, nested=False)


def trainable(parts: Iterable[Part]) -> list[Any]:
    """The variables that learning may change, each once."""
    found: dict[int, Any] = {}
    for part in parts:
        own = [part] if isinstance(part, _VARIABLES) else part.trainable_variables
        found |= {id(variable): variable for variable in own if variable.trainable}
    return list(found.values())


def named_variables(parts: Mapping[str, Part]) -> dict[str, Any]:
    """Every variable of the parts, by its name in a checkpoint."""
    named: dict[str, Any] = {}
    for group, part in parts.items():
        for name, variable in _variables(group, part):
            if named.setdefault(name, variable) is not variable:
                raise UserError(f"Two weights are named {name!r}. Name their layers apart.")
    return named


def _variables(group: str, part: Part) -> list[tuple[str, Any]]:
    if isinstance(part, _VARIABLES):
        return [(group, part)]
    if isinstance(part, keras.layers.Layer):
        return [(f"{group}/{x.path.partition('/')[2]}", x) for x in part.variables]
    return [(f"{group}/{index}", x) for index, x in enumerate(part.variables)]


def _items(name: str, value: Any, nested: bool) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _items(f"{name}[{key}]", item, nested=True)
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from _items(f"{name}[{index}]" if nested else f"{name}{index}", item, nested=True)
    else:
        yield name, value
