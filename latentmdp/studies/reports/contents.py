"""Which sections a report has, and in what order."""

import collections
import dataclasses
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from latentmdp.studies.reports import aggregates, curves, metrics, plots, sections, tables
from latentmdp.studies.reports.comparison import Comparison
from latentmdp.studies.reports.plots import Colors
from latentmdp.studies.reports.results import Result
from latentmdp.studies.reports.sections import Section


def of(results: Sequence[Result], further_metrics: bool) -> list[Section]:
    """Runs meet in a section only if they share an environment class, a metric and a unit."""

    def of_env(own: Sequence[Result]) -> Iterator[Section]:
        color = plots.colors(list(dict.fromkeys(result.method for result in own)))
        yield from _apart(
            [result for result in own if result.last and result.state != "repeat"],
            lambda result: f"{result.metric} by {result.unit}",
            lambda alike: _sections(Comparison(alike), color, further_metrics),
        )
        yield from sections.differences(own)

    whole = [result for result in results if result.state != "damaged"]
    return [*_apart(whole, lambda result: result.env, of_env), sections.runs(results)]


def _apart(
    results: Sequence[Result],
    kind: Callable[[Result], str],
    make: Callable[[Sequence[Result]], Iterable[Section]],
) -> Iterator[Section]:
    """The sections for each kind of run. If there are several kinds, their names say which."""
    groups = collections.defaultdict(list)
    for result in results:
        groups[kind(result)].append(result)
    for name, group in groups.items():
        for section in make(group):
            if len(groups) > 1:
                title = f"{name}: {section.title}"
                section = section._replace(name=f"{_plain(name)}_{section.name}", title=title)
            yield section


def _sections(comparison: Comparison, color: Colors, further_metrics: bool) -> Iterator[Section]:
    if comparison.finished:
        yield tables.by_task(comparison)
    yield from tables.human_normalised(comparison)
    yield from tables.by_condition(comparison)
    yield from curves.scores(comparison, color)
    yield from tables.beside_published(comparison)
    if further_metrics:
        yield from _further(comparison, color)
        yield from curves.representations(comparison)
    yield from aggregates.over_tasks(comparison, color)
    yield from curves.angles(comparison, color)
    yield from aggregates.games(comparison, color)


def _further(comparison: Comparison, color: Colors) -> Iterator[Section]:
    """A figure and a table for each metric that is shown beside the score."""
    for metric in (x for x in metrics.BESIDE_THE_SCORE if x != comparison.metric):
        rescored = (dataclasses.replace(result, metric=metric) for result in comparison.results)
        if logged := [result for result in rescored if result.last]:
            other = Comparison(logged)
            unfinished = Section(
                "", "", "No run has finished.", None, ["method"], [], on_page=False
            )
            yield (tables.by_task(other) if other.finished else unfinished)._replace(
                name=_plain(metric),
                title=other.label[0].upper() + other.label[1:],
                figure=curves.figure(other, color),
            )


def _plain(name: str) -> str:
    return re.sub(r"\W", "_", name)
