"""Writes a table as LaTeX that needs only the package booktabs."""

from latentmdp.studies.reports import markup
from latentmdp.studies.reports.sections import Section


def table(section: Section) -> str:
    """The first column, which has the methods, is set to the left, and the others to the right."""
    rows = [[markup.latex(name) for name in section.header]]
    rows += [[markup.latex(x, not at) for at, x in enumerate(row)] for row in section.rows]
    for row, column in section.best:
        rows[row + 1][column] = rf"\textbf{{\boldmath {rows[row + 1][column]}}}"
    head, *body = (" & ".join(row) + r" \\" for row in rows)
    begin = rf"\begin{{tabular}}{{l{'r' * (len(section.header) - 1)}}}"
    lines = [begin, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines) + "\n"
