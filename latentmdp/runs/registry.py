"""What a gin file can name, and the values that each parameter takes."""

import collections.abc
import importlib
import inspect
import math
import types
import typing
from collections.abc import Callable
from typing import Annotated, Any, Literal

import gin

from latentmdp.errors import UserError, suggest
from latentmdp.ranges import Range
from latentmdp.runs.gin_files import Reference

_MODULES = (
    "agents.c51",
    "agents.model_learner",
    "agents.sac",
    "envs.atari",
    "envs.control",
    "envs.donut",
    "envs.registered",
    "networks.encoders",
    "networks.one_pixel",
    "objectives.agent_location",
    "objectives.bisimulation",
    "objectives.inverse_dynamics",
    "objectives.latent_prediction",
    "objectives.mico",
    "objectives.next_prediction",
    "objectives.reconstruction",
    "objectives.simsr",
    "objectives.view_contrast",
    "runs.settings",
    "studies.settings",
)
_KINDS = {
    bool: "True or False",
    int: "an integer",
    float: "a number",
    str: "a string",
    Any: "any value",
}


class _MismatchError(Exception):
    """A value does not have its parameter's type or range."""


def register_all() -> None:
    """Imports every module that defines a configurable."""
    for module in _MODULES:
        importlib.import_module(f"latentmdp.{module}")


def matches(selector: str) -> list[str]:
    """The full names of the configurables that `selector` could mean."""
    return gin.config._REGISTRY.matching_selectors(selector)


def lookup(name: str) -> tuple[str, Callable[..., Any]]:
    """A configurable's shortest name, with the scope that it was given, and its definition."""
    registry = gin.config._REGISTRY  # gin has no public way to list what is registered.
    scope, slash, selector = name.rpartition("/")
    found = matches(selector)
    if len(found) > 1:
        raise UserError(f"{selector!r} could be any of {', '.join(found)}.")
    if not found:
        known = [entry.name for _, entry in registry.items() if entry.module != "gin"]
        raise UserError(f"Nothing is named {selector!r}. {suggest(selector, known)}")
    return scope + slash + registry.minimal_selector(found[0]), registry[found[0]].wrapped


def parameters(name: str) -> dict[str, inspect.Parameter]:
    """A configurable's parameters, but for the `spec` that the loop supplies."""
    signature = inspect.signature(lookup(name)[1], eval_str=True)
    return {key: value for key, value in signature.parameters.items() if key != "spec"}


def check(name: str, parameter: str, value: Any) -> Any:
    """The value in its parameter's type, so that 1e5 is 100000; or a `UserError`."""
    known = parameters(name)
    if parameter not in known:
        if any(p.kind is p.VAR_KEYWORD for p in known.values()):
            return value
        keys = [f"{name}.{other}" for other in known]
        nearest = suggest(f"{name}.{parameter}", keys)
        raise UserError(f"{name} has no parameter {parameter!r}. {nearest}")
    annotation = known[parameter].annotation
    try:
        return _conform(value, annotation)
    except _MismatchError:
        wanted = _describe(annotation)
        raise UserError(f"{name}.{parameter} must be {wanted}, not {value!r}.") from None


def _conform(value: Any, annotation: Any) -> Any:
    origin, args = typing.get_origin(annotation), typing.get_args(annotation)
    fits = True
    if origin in (typing.Union, types.UnionType):
        for option in args:
            try:
                return _conform(value, option)
            except _MismatchError:
                continue
        fits = False
    elif origin is Annotated:
        value = _conform(value, args[0])
        fits = all(value in limit for limit in args[1:] if isinstance(limit, Range))
    elif origin is Literal:
        fits = value in args
    elif origin in (tuple, list, collections.abc.Sequence):
        fits = isinstance(value, list | tuple)
        if fits:
            kinds = args if origin is tuple and ... not in args else args[:1] * len(value)
            fits = len(kinds) == len(value)
            value = type(value)(map(_conform, value, kinds))
    elif origin is dict:
        fits = isinstance(value, dict)
        if fits:
            value = {_conform(key, args[0]): _conform(x, args[1]) for key, x in value.items()}
    elif annotation in (int, float):
        fits = type(value) in (int, float) and math.isfinite(value) and annotation(value) == value
        value = annotation(value) if fits else value
    elif annotation in (bool, str, types.NoneType):
        fits = isinstance(value, annotation)
    elif origin is collections.abc.Callable and args:
        fits = _makes(value, args[1]) and not value.called
    elif _is_ours(annotation):
        fits = _makes(value, annotation) and value.called
    if not fits:
        raise _MismatchError
    return value


def _makes(value: Any, kind: Any) -> bool:
    """Whether `value` refers to a subclass of `kind`, or to a function that might return one."""
    if not isinstance(value, Reference):
        return False
    target = lookup(value.name)[1]
    return not (inspect.isclass(target) and inspect.isclass(kind)) or issubclass(target, kind)


def _is_ours(annotation: Any) -> bool:
    return inspect.isclass(annotation) and annotation.__module__.startswith("latentmdp.")


def _describe(annotation: Any) -> str:
    origin, args = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return " or ".join(map(_describe, args))
    if origin is Annotated:
        return " ".join([_describe(args[0]), *map(str, args[1:])])
    if origin is Literal:
        return "one of " + ", ".join(map(repr, args))
    if origin is tuple and ... not in args:
        return f"({', '.join(map(_describe, args))})"
    if origin in (tuple, list, collections.abc.Sequence):
        return f"a list, each item {_describe(args[0])}"
    if origin is dict:
        return f"a dict from {_describe(args[0])} to {_describe(args[1])}"
    if origin is collections.abc.Callable:
        return f"a reference without brackets, @Name, to a kind of {args[1].__name__}"
    if _is_ours(annotation):
        return f"a reference with brackets, @Name(), to a kind of {annotation.__name__}"
    return "None" if annotation is types.NoneType else _KINDS.get(annotation, str(annotation))
