"""Writes docs/bindings.md from the signatures and docstrings: python -m tools.bindings_page"""

import inspect
import itertools
import re
from pathlib import Path

from gin.config import Configurable

from latentmdp import cli
from latentmdp.config import checks
from latentmdp.config.names import Names, is_shipped

PAGE = Path(__file__).parents[1] / "docs/bindings.md"
_INTRODUCTION = """\
# Every binding

This page lists what a gin file can set. [Settings](settings.md) explains how to set it. A default
here is the code's own, and a shipped config may bind another value. `TFAgentsEnv`, which needs an
extra, is described under [TF-Agents](trained.md#tf-agents).

The page is made from the code by `python -m tools.bindings_page`. To change it, edit a docstring
and run that command.
"""
# The sections in order, by package. Whatever is in none of these packages comes first.
_SECTIONS = {
    "envs": "Environments",
    "data": "Data sources",
    "agents": "Agents",
    "objectives": "Objectives and their distances",
    "models": "World models",
    "networks": "Networks",
    "donut": "DonutWorld's parts",
    "studies": "Studies",
}


def render() -> str:
    cli.load_tensorflow()
    import latentmdp.studies.plan  # noqa: F401  # It imports all that runs and studies can name.

    names = Names([])
    entries = [x for x in names.all().values() if is_shipped(x) and _package(x) != "tfagents"]
    order = {package: place for place, package in enumerate(_SECTIONS)}
    entries.sort(key=lambda x: (order.get(_package(x), -1), x.name != "train", x.name.lower()))
    parts = [_INTRODUCTION]
    for title, group in itertools.groupby(entries, lambda x: _SECTIONS.get(_package(x), "The run")):
        parts += [f"## {title}\n", *(_section(entry, names) for entry in group)]
    return "\n".join(parts)


def _package(entry: Configurable) -> str:
    return entry.wrapped.__module__.split(".")[1]


def _section(entry: Configurable, names: Names) -> str:
    summary, *_ = _split(entry.wrapped)
    # A subclass need not describe again the arguments that it shares with its base.
    meanings = {}
    for base in reversed(getattr(entry.wrapped, "__mro__", [entry.wrapped])):
        meanings |= _split(base)[1] if base.__module__.startswith("latentmdp.") else {}
    lines = [f"### {entry.name}", "", _escape(summary), ""]
    parameters = names.parameters(entry.selector).values()
    rows = [
        f"| `{entry.name}.{x.name}` | {_escape(checks.describe(x.annotation))} | "
        f"{'required' if x.default is x.empty else f'`{x.default!r}`'} | "
        f"{_escape(meanings.get(x.name, ''))} |"
        for x in parameters
        if x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)
    ]
    header = ["| Binding | Takes | Default | Meaning |", "|---|---|---|---|"]
    return "\n".join(lines + (header + rows if rows else ["It has no bindings."])) + "\n"


def _split(target: object) -> tuple[str, dict[str, str]]:
    """A docstring's opening text, and the text for each of its arguments or attributes."""
    summary, *rest = re.split(r"\n+(?:Args|Attributes):\n", inspect.cleandoc(target.__doc__ or ""))
    items = re.findall(r"^    (\w+): (.*(?:\n {8}.*)*)", "\n".join(rest), re.MULTILINE)
    return summary, {name: " ".join(text.split()) for name, text in items}


def _escape(text: str) -> str:
    """Keeps Markdown from reading the symbols of formulas, outside the spans of code."""
    spans = text.split("`")
    spans[::2] = [re.sub(r"([|*]|<(?=\w))", r"\\\1", span) for span in spans[::2]]
    return "`".join(spans)


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
