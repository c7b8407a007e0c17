import pytest

from latentmdp.studies.reports import markup, plots


@pytest.mark.parametrize(
    ("name", "latex", "drawn"),
    [
        (r"RCB_2 $\beta_1=0.5$", r"RCB\_2 $\beta_1=0.5$", r"RCB_2 $\beta_1=0.5$"),
        ("$λx$ σ", r"$\lambda x$ $\sigma$", "$λx$ σ"),
        ("$5 or $6", r"\$5 or \$6", r"\$5 or \$6"),
        ("$x$ for $", r"$x$ for \$", r"$x$ for \$"),
        ("$9%$", r"\$9\%\$", r"\$9%\$"),
        ("$x^$", r"\$x\textasciicircum{}\$", r"\$x^\$"),
        (r"$\input{a}$", r"\$\textbackslash{}input\{a\}\$", r"\$\input{a}\$"),
    ],
)
def test_only_a_formula_in_a_methods_name_is_mathematics(name, latex, drawn):
    assert (markup.latex(name, formulas=True), markup.drawn(name, formulas=True)) == (latex, drawn)


@pytest.mark.parametrize(("seeds", "lines", "bands"), [(1, 1, 0), (4, 5, 0), (5, 1, 1)])
def test_few_seeds_are_drawn_in_place_of_a_band(seeds, lines, bands):
    traces = [plots.Trace("$x$", [1, 2], [seed, 2 * seed]) for seed in range(seeds)]
    figure = plots.bands({"$t$": traces}, plots.colors(["$x$", "absent"]), "frames", "return")
    [axes], [legend] = figure.axes, figure.legends
    assert (len(axes.lines), len(axes.collections)) == (lines, bands)
    assert list(axes.lines[0].get_ydata()) == [(seeds - 1) / 2, seeds - 1]
    assert [axes.get_title(), *(x.get_text() for x in legend.get_texts())] == [r"\$t\$", "$x$"]


def test_seeds_that_logged_at_other_frames_are_interpolated():
    x, y = plots.band([plots.Trace("a", [0, 2, 4], [0, 2, 4]), plots.Trace("a", [1, 3], [10, 30])])
    assert (x.tolist(), y.tolist()) == ([1, 2, 3], [[1, 2, 3], [10, 20, 30]])
