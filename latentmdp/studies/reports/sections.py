"""A part of a report, and those parts that list runs and settings."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from latentmdp.studies.reports import methods
from latentmdp.studies.reports.results import Result

RUN_COLUMNS = ("method", "task", "seed", "state", "frames", "score", "folder", "note")


class Section(NamedTuple):
    name: str  # Of its files.
    title: str
    text: str
    figure: Figure | None
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    for_paper: bool = False  # Whether its table, which is all text, is written as LaTeX too.
    on_page: bool = True  # Whether its table is shown as well as written.
    best: Collection[tuple[int, int]] = ()  # The row and the column of each cell that is bold.


def runs(results: Sequence[Result]) -> Section:
    rows = [[getattr(result, name) for name in RUN_COLUMNS] for result in results]
    text = (
        "Only finished runs enter a mean. The score of any other is its latest, and a run with a "
        "damaged file has none."
    )
    return Section("runs", "Runs", text, None, RUN_COLUMNS, rows)


def differences(results: Sequence[Result]) -> Iterator[Section]:
    by_method = {result.method: result.identity for result in results}
    if keys := methods.differing(identities := list(by_method.values())):
        rows = [(key, *(_show(one.get(key, "")) for one in identities)) for key in keys]
        text = "Runs are averaged only if they agree on all of these. Blank means not built."
        title = "How the methods differ"
        yield Section("settings", title, text, None, ("binding", *by_method), rows)


def _show(value: Any) -> str:
    return str(list(value) if isinstance(value, tuple) else value)
