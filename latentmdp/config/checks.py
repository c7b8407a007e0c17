"""Checks a bound value against its parameter's annotation, and says in words what would fit."""

import collections.abc
import contextlib
import inspect
import sys
import types
import typing
from typing import Annotated, Any, Literal

from latentmdp.config import syntax
from latentmdp.config.names import Names
from latentmdp.config.statements import Binding, Reference, Word, leaves, map_leaves
from latentmdp.errors import UserError, suggest
from latentmdp.ranges import Range

_KINDS = {
    bool: "True or False",
    int: "an integer",
    float: "a number",
    str: "a string",
    types.NoneType: "None",
    Any: "any value",
    inspect.Parameter.empty: "any value",
}
_SPELLINGS = {"true": True, "false": False, "none": None, "null": None}
_UNIONS = (typing.Union, types.UnionType)
_LISTS = (tuple, list, collections.abc.Sequence)


class _MismatchError(Exception):
    """A value does not have its parameter's type or range."""


def check(binding: Binding, names: Names) -> Any:
    """The value in its parameter's type, so that 1e5 is 100000; or a `UserError`."""
    known = names.parameters(binding.name)
    annotation: Any = Any
    if binding.parameter in known:
        annotation = known[binding.parameter].annotation
    elif not any(p.kind is p.VAR_KEYWORD for p in known.values()):
        nearest = suggest(binding.key, (f"{binding.name}.{other}" for other in known))
        raise UserError(f"{binding.name} has no parameter {binding.parameter!r}. {nearest}")
    try:
        value = _conform(binding.value, annotation, names)
    except _MismatchError:
        raise UserError(
            f"{binding.key} must be {describe(annotation)}, not {binding.value!r}."
            + _advice(binding, annotation, names)
        ) from None
    if leaves(value, Word):
        raise UserError(
            f"{binding.key} has no type that says what {value!r} means."
            + _advice(binding, annotation, names)
        )
    return value


def describe(annotation: Any) -> str:
    """What fits the annotation, in words."""
    origin, args = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in _UNIONS:
        return " or ".join(map(describe, args))
    if origin is Annotated:
        return " ".join([describe(args[0]), *(str(x) for x in args[1:] if isinstance(x, Range))])
    if origin is Literal:
        return "one of " + ", ".join(map(repr, args))
    if origin is tuple and args and ... not in args:
        return f"({', '.join(map(describe, args))})"
    if origin in _LISTS and args:
        return f"a list, each item {describe(args[0])}"
    if origin is dict and args:
        return f"a dict from {describe(args[0])} to {describe(args[1])}"
    if origin is collections.abc.Callable and args:
        kind = getattr(args[1], "__name__", args[1])
        return f"a reference without brackets, @Name, to a kind of {kind}"
    if _is_ours(annotation):
        return f"a reference with brackets, @Name(), to a kind of {annotation.__name__}"
    return _KINDS.get(annotation) or getattr(annotation, "__name__", str(annotation))


def _conform(value: Any, annotation: Any, names: Names) -> Any:
    origin, args = typing.get_origin(annotation), typing.get_args(annotation)
    fits = True
    if origin in _UNIONS:
        # The word none is None before it is a string, and true is True.
        for option in sorted(args, key=lambda option: option not in (types.NoneType, bool)):
            with contextlib.suppress(_MismatchError):
                return _conform(value, option, names)
        fits = False
    elif origin is Annotated:
        value = _conform(value, args[0], names)
        fits = all(value in limit for limit in args[1:] if isinstance(limit, Range))
    elif origin is Literal or annotation is str:
        value = value.text if isinstance(value, Word) else value
        fits = value in args if args else isinstance(value, str)
    elif origin in _LISTS and args:
        fits = isinstance(value, list | tuple)
        if fits:
            kinds = args if origin is tuple and ... not in args else args[:1] * len(value)
            fits = len(kinds) == len(value)
            value = type(value)(_conform(x, k, names) for x, k in zip(value, kinds, strict=False))
    elif origin is dict and args:
        fits = isinstance(value, dict)
        if fits:
            keys = [_conform(key, args[0], names) for key in value]
            items = [_conform(item, args[1], names) for item in value.values()]
            value = dict(zip(keys, items, strict=True))
    elif annotation in (int, float):
        if isinstance(value, Word) and value.text.isdecimal():  # Such as 007, from `seq -w`.
            value = int(value.text)
        fits = type(value) in (int, float) and abs(value) <= sys.float_info.max
        fits = fits and annotation(value) == value
        value = annotation(value) if fits else value
    elif annotation in (bool, types.NoneType):
        value = _SPELLINGS.get(value.text.lower(), value) if isinstance(value, Word) else value
        fits = isinstance(value, annotation)
    elif origin is collections.abc.Callable and args:
        fits = _makes(value, args[1], names) and not value.called
    elif _is_ours(annotation):
        fits = _makes(value, annotation, names) and value.called
    if not fits:
        raise _MismatchError
    return value


def _advice(binding: Binding, annotation: Any, names: Names) -> str:
    """The line to type, if a likely slip explains a value that does not fit."""

    def spelled(leaf: Any) -> Any:
        return _SPELLINGS.get(leaf.text.lower(), leaf.text) if isinstance(leaf, Word) else leaf

    def referred(called: bool) -> Any:
        def leaf(item: Any) -> Any:
            if isinstance(item, Word):
                return Reference(item.text, called)
            return Reference(item.name, called) if isinstance(item, Reference) else item

        return map_leaves(leaf, binding.value)

    guesses = [map_leaves(spelled, binding.value), referred(True), referred(False)]
    for guess in [*guesses, *([guess] for guess in guesses)]:
        with contextlib.suppress(_MismatchError, UserError):
            line = f"{binding.key} = {_conform(guess, annotation, names)!r}"
            return f" Write {line}" if binding.file else f" Type {syntax.as_flag(line)}"
    return ""


def _makes(value: Any, kind: Any, names: Names) -> bool:
    """Whether `value` refers to a subclass of `kind`, or to a function that might return one."""
    if not isinstance(value, Reference):
        return False
    target = names.lookup(value.name).wrapped
    both_classes = inspect.isclass(target) and inspect.isclass(kind) and kind is not Any
    return not both_classes or issubclass(target, kind)


def _is_ours(annotation: Any) -> bool:
    return inspect.isclass(annotation) and annotation.__module__.startswith("latentmdp.")
