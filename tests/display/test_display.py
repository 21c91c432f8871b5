"""Plots and tables, against SciPy's distributions."""

import io
import math

import numpy as np
import pytest
from matplotlib import pyplot
from scipy import stats

import priorjit as pj
from priorjit.display.summary import summary

MIXED = r"""
    wide  = Cauchy(1, 2)                {label="$\broken{$", unit="<b>$"}
    scale = LogUniform(0.01, 100)       {label="$s$ <script>", unit="km"}
    level = N(2, 0.3)
    down  = -exp(level)
    fold  = (level - 2)**2
    total = level + N(0, 0.4)
    count = Poisson(4.5)
    spike = Mixture([0, U(1, 2), U(3, 4)], weights=[2, 1, 1])
    time  = U(1126259462.3, 1126259462.5)
"""
LEVELS = [0.05, 0.5, 0.95]


@pytest.fixture(scope="module")
def mixed():
    return pj.compile(MIXED)


@pytest.fixture(scope="module")
def constrained():
    return pj.compile("a = U(0, 1)\nb = U(0, 1)\nc = U(0, 1)\nrequire a < b and b < 0.5")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def curve(axes):
    return axes.lines[0].get_xydata()[1:-1].T


def test_exact_densities(mixed):
    truths = {
        "wide": stats.cauchy(1, 2).pdf,
        "scale": lambda x: np.full(len(x), 1 / 4),  # per decade
        "down": lambda x: stats.lognorm(0.3, scale=math.exp(2)).pdf(-x),
    }
    for axes, truth in zip(mixed.plot(truths, kind="marginals").axes, truths.values(), strict=True):
        x, density = curve(axes)
        np.testing.assert_allclose(density, truth(x), rtol=1e-7)


def test_axes_suit_the_column(mixed):
    wide, scale = mixed.plot(["wide", "scale"], kind="marginals").axes
    assert (wide.get_xscale(), scale.get_xscale()) == ("linear", "log")
    low, high = wide.get_xlim()
    assert (
        0.95 < np.diff(stats.cauchy(1, 2).cdf([low, high])) < 0.98
        and "off the axis" in wide.texts[0].get_text()
    )
    assert mixed.plot("scale", log=[]).axes[0].get_xscale() == "linear"


def test_density_with_cdf(mixed):
    x, levels = curve(mixed.plot("level").axes[1])
    np.testing.assert_allclose(levels, stats.norm(2, 0.3).cdf(x), rtol=1e-9)


@pytest.mark.parametrize(
    ("name", "truth"), [("total", stats.norm(2, 0.5)), ("fold", stats.chi2(1, scale=0.09))]
)
def test_histograms_where_no_curve_is_exact(mixed, name, truth):
    heights, edges, _ = mixed.plot(name, log=[]).axes[0].patches[0].get_data()
    np.testing.assert_allclose(heights * np.diff(edges), np.diff(truth.cdf(edges)), atol=2e-3)


def test_point_masses_and_gaps(mixed):
    counts, masses = mixed.plot("count").axes[0].lines[0].get_data()
    np.testing.assert_allclose(masses, stats.poisson(4.5).pmf(counts), atol=6e-4)
    axes = mixed.plot("spike").axes[0]
    assert np.interp([1.5, 2.1, 2.9, 3.5], *curve(axes)) == pytest.approx([0.25, 0, 0, 0.25])
    assert [text.get_text() for text in axes.texts] == ["50.0%"]


def test_layouts_draw_with_any_label(mixed):
    corner, page = mixed.plot(["wide", "scale", "count", "time"]), mixed.plot()
    assert (len(corner.axes), len(page.axes)) == (10, 9)
    assert [axes.get_title() for axes in page.axes[:2]] == [r"\$\broken{\$ [<b>\$]", "$s$ <script> [km]"]
    assert "+1.126259462e9" in corner.axes[-1].get_xlabel()
    for figure in (corner, page):
        figure.savefig(io.BytesIO())


def test_an_axis_offset_keeps_every_digit():
    figure = pj.compile("t = U(1126259462.413, 1126259462.417)").plot(kind="marginals", n=1000)
    figure.canvas.draw()
    axis = figure.axes[0].xaxis
    unit, offset = axis.get_offset_text().get_text().replace("\u2212", "-").split("+")
    shown = [float(offset) + float(unit or 1) * float(tick.get_text()) for tick in axis.get_ticklabels()]
    assert shown == pytest.approx(axis.get_ticklocs(), abs=1e-5, rel=0)


def test_constraints_shape_the_plot(constrained):
    axes = constrained.plot().axes
    heights, edges, _ = axes[2].patches[0].get_data()
    np.testing.assert_allclose(heights, 4 * (edges[1:] + edges[:-1]), atol=0.08)
    assert curve(axes[5])[1] == pytest.approx(1)
    counts, corners = axes[1].collections[0].get_array(), axes[1].collections[0].get_coordinates()
    forbidden = corners[:-1, :-1, 0] >= corners[1:, 1:, 1]
    assert forbidden.sum() > 1000 and counts[forbidden].sum() == 0 < counts.sum()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"names": "levle"}, "did you mean `level`"),
        ({"kind": "pie"}, "`kind`"),
        ({"kind": "density"}, "limited to 1"),
        ({"log": ["wide"]}, "not always positive"),
        ({"n": 0}, "`n`"),
    ],
)
def test_bad_options(mixed, options, message):
    with pytest.raises(ValueError, match=message):
        mixed.plot(**options)


def test_table(mixed):
    table = mixed.summary()
    rows = {row.name: row for row in table.rows}
    assert rows["wide"].quantiles == pytest.approx(stats.cauchy(1, 2).ppf(LEVELS), rel=1e-11)
    assert rows["down"].quantiles == pytest.approx(
        -stats.lognorm(0.3, scale=math.exp(2)).isf(LEVELS), rel=1e-11
    )
    for name, truth in [("total", stats.norm(2, 0.5)), ("fold", stats.chi2(1, scale=0.09))]:
        assert (abs(rows[name].quantiles - truth.ppf(LEVELS)) < 4 * np.array(rows[name].errors)).all()
    lines = {line.split()[0]: " ".join(line.split()[1:]) for line in str(table).splitlines() if line}
    assert lines["scale"] == "free [0.01, 100] 0.01585 1 63.1 km"
    assert lines["count"] == "discrete [0, inf) 1 4 8"
    assert lines["time"].endswith("1126259462.31 1126259462.4 1126259462.49")


def test_table_under_constraints(constrained):
    table = constrained.summary()
    _, b, c = table.rows
    assert b.support == (0, 0.5) and b.quantiles == pytest.approx(np.sqrt(LEVELS) / 2, abs=0.003)
    assert c.errors is None and "mass of 0.125" in str(table)


def test_html_is_escaped_and_has_formulas(mixed):
    page = mixed._repr_html_()
    assert "&lt;script&gt;" in page and "<script>" not in page and "<b>" not in page
    assert r"\begin{aligned}" in page


def test_long_plates_are_cut_short():
    prior = pj.compile("mu = N(0, 1)\nx[i] = N(mu, 1) for i in range(500)")
    assert [row.name for row in prior.summary().rows] == ["mu", "x[0]", "x[1]", "x[499]"]
    assert len(summary(prior, "x").rows) == 500
    assert prior.plot(n=1000).get_suptitle() == "4 of 501 columns"


@pytest.mark.parametrize(
    "rest",
    [
        "h = U(-1, 1)\nk = U(-1, 1)\ne = h^2 + k^2\nf = sqrt(1 - e^2)\nrequire e < 1",
        "a = N(0, 1)\nb = N(0, a)\nc = log(a) + K\nrequire a > 0",
        "a = N(6, 1)\nb = N(6, 1)\nf = log(a + b)",  # undefined only in tails that no sample reaches
    ],
)
def test_values_that_are_undefined_at_forbidden_points(rest):
    prior = pj.compile(f"K = U(0, 100)\nroot = -sqrt(K)\n{rest}")
    rows = summary(prior).rows
    assert rows[0].quantiles == pytest.approx([5, 50, 95]) and rows[0].errors is None
    assert rows[1].quantiles == pytest.approx(-np.sqrt([95, 50, 5]))
    assert all(np.isfinite(row.quantiles).all() for row in rows)
    heights = prior.plot(kind="marginals", n=2000).axes[0].lines[0].get_ydata()
    assert heights[1:-1] == pytest.approx(0.01)


@pytest.mark.filterwarnings("error")
def test_an_element_of_a_plate_is_explained_with_no_warning():
    text = pj.compile("a = N(0, 1, size=9)\nb = N(0, exp(a / 3))").explain()
    assert "b[8] = " in text and "a[8]" in text.split("b[8] = ")[1]


def test_an_element_that_is_another_column_is_explained_and_summarised():
    prior = pj.compile("s = U(1, 3)\na = N(0, 1, size=9)\no = where(z > 0, a, s)", {"z": np.arange(9) % 2})
    assert "o[0] = s\no[1] = a[1]\n" in prior.explain()
    medians = {row.name: row.quantiles[1] for row in prior.summary().rows}
    assert (medians["o[0]"], medians["o[1]"]) == (2, 0)


def test_a_negation_is_explained_as_written():
    assert "require ~(a > 2)" in pj.compile("a = N(0, 1)\nrequire not a > 2").explain()
