"""Writes a report: one page that needs no other file, with its figures and tables beside it."""

import base64
import collections
import csv
import io
import logging
import re
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

from latentmdp.errors import UserError
from latentmdp.storage import files
from latentmdp.studies.reports import contents, latex, results, sections
from latentmdp.studies.reports.sections import Section

_GENERATOR = '<meta name="generator" content="latentmdp">'
# The files that reports have written in report/ are listed there, in a file of this name.
_LIST = ".written"
# `markup` relies on the first two, whatever a user's matplotlibrc says. Fonts are TrueType.
_STYLE: Any = {"text.parse_math": True, "text.usetex": False, "pdf.fonttype": 42}

log = logging.getLogger(__name__)


def write(root: Path, output: Path, metric: str | None = None) -> None:
    """Without a `metric`, it shows each run's usual score, with its success and its probes."""
    found = results.collect(root, metric)
    page, folder = output / "report.html", output / "report"
    if page.exists() and _GENERATOR.encode() not in files.read(page):
        raise _foreign(page)
    with matplotlib.rc_context(_STYLE), files.explaining(output):
        parts = contents.of(found, further_metrics=metric is None)
        counts = collections.Counter(result.state for result in found)
        html = _template().render(title=root.resolve().name, counts=counts, sections=parts)
        names = {f"{part.name}.csv" for part in parts}
        names |= {f"{part.name}.pdf" for part in parts if part.figure}
        names |= {f"{part.name}.tex" for part in parts if part.for_paper}
        earlier = _claim(folder, page, names)
        for section in parts:
            _write_files(section, folder)
        files.write_text(page, html)
        for name in earlier - names:
            (folder / name).unlink(missing_ok=True)
        _list(folder, names)
    log.info("Wrote %s, with its figures and tables in %s", page, folder)


def _claim(folder: Path, page: Path, names: set[str]) -> set[str]:
    """Lists `names` as ours, unless one is someone else's. Returns those that already were."""
    listed, linked = (files.read(x).decode("utf-8", "replace") for x in (folder / _LIST, page))
    earlier = set(re.findall(r"^\w+\.(?:pdf|csv|tex)$", listed, re.MULTILINE))
    earlier |= set(re.findall(r'href="report/(\w+\.(?:pdf|csv|tex))"', linked))
    # Version 0.2 kept no list. Without its page, its folder is known by the table of runs.
    header = ",".join(sections.RUN_COLUMNS).encode("utf-8-sig")
    if not earlier and files.read(folder / "runs.csv").startswith(header):
        earlier = names
    if folder.is_file() or (not earlier and any(folder.glob("*"))):
        raise _foreign(folder)
    for name in sorted(names - earlier):
        if (folder / name).exists():
            raise _foreign(folder / name)
    folder.mkdir(parents=True, exist_ok=True)
    _list(folder, names | earlier)
    return earlier


def _list(folder: Path, names: set[str]) -> None:
    files.write_text(folder / _LIST, "".join(f"{name}\n" for name in sorted(names)))


def _foreign(path: Path) -> UserError:
    return UserError(
        f"{path} is not from an earlier report. Move it, or choose another --output_dir."
    )


def _template() -> jinja2.Template:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    environment.filters |= {"image": _image, "cell": _cell}
    return environment.get_template("page.html")


def _image(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg")
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return "" if value is None else f"{value:,}" if isinstance(value, int) else value


def _write_files(section: Section, folder: Path) -> None:
    if section.figure:
        with files.replacing(folder / f"{section.name}.pdf") as path:
            section.figure.savefig(path)
    if section.for_paper:
        files.write_text(folder / f"{section.name}.tex", latex.table(section))
    # The byte-order mark tells a spreadsheet that this is UTF-8.
    with (
        files.replacing(folder / f"{section.name}.csv") as path,
        path.open("w", encoding="utf-8-sig", newline="") as file,
    ):
        csv.writer(file).writerows(map(_inert, row) for row in [section.header, *section.rows])


def _inert(value: Any) -> Any:
    """Keeps a spreadsheet from running text as a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
