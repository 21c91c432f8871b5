"""interp, FromQuantiles, and Tabulated from a function, against NumPy and SciPy."""

import math

import numpy as np
import pytest
from scipy import stats
from scipy.interpolate import RegularGridInterpolator

import priorjit as pj
from priorjit.runtime import storage

KNOTS, RISING, WAVY = np.array([0, 0.1, 1, 2.5, 4]), np.array([1, 2, 2.5, 7, 8]), np.array([1, 0, 0, 3, -2.0])
DATA = {"knots": KNOTS, "rising": RISING, "wavy": WAVY}


def test_values_and_slopes_in_one_dimension():
    text = """
        x = U(-1, 7)
        h = U(0, 2)
        a = interp(x, knots, wavy)
        b = interp(x, knots, h * wavy)
        c = interp(x, h * knots, wavy)
        d = interp([0.5, 1, 9], knots, h * wavy)
        e = interp(x + linspace(0, 1, 9), knots, wavy)
    """

    def truth(x, h):
        curves = (x, KNOTS, WAVY), (x, KNOTS, h * WAVY), (x, h * KNOTS, WAVY), ([0.5, 1, 9], KNOTS, h * WAVY)
        return np.hstack(
            [x, h, *(np.interp(*c) for c in curves), np.interp(x + np.linspace(0, 1, 9), KNOTS, WAVY)]
        )

    prior, u = pj.compile(text, data=DATA), np.random.default_rng(0).random((40, 2))
    on_knots = np.c_[(KNOTS + 1) / 8, np.full(5, 0.5)]
    x = prior.transform(np.r_[u, on_knots])
    assert x == pytest.approx(np.array([truth(*row[:2]) for row in x]), abs=1e-13)
    for row, slopes in zip(x[:20], prior.jacobian(u[:20]), strict=True):
        differences = [
            (truth(*row[:2] + step) - truth(*row[:2] - step)) / 2e-7 for step in 1e-7 * np.diag([8, 2])
        ]
        assert slopes == pytest.approx(np.transpose(differences), abs=1e-5)


def test_a_monotone_stretch_is_inverted():
    text = """
        a = interp(U(0, 4), knots, rising)
        b = interp(U(2.5, 3.5), knots, wavy)
        c = interp(U(0, 5), knots, rising)
    """
    prior = pj.compile(text, data=DATA)
    assert prior.free == ("a", "b", "c.1")
    u = np.random.default_rng(0).random((30, 3))
    x = prior.transform(u)
    slopes = (np.diff(RISING) / np.diff(KNOTS))[np.searchsorted(RISING, x[:, 0]) - 1]
    assert prior.inverse(x) == pytest.approx(u)
    assert prior.logpdf(x) == pytest.approx(-np.log(4 * slopes * 5 / 1.5 * 5))
    assert np.isfinite(prior.logpdf(prior.transform([[0, 0, 0], [1, 1, 1]]))).all()
    assert prior.logpdf([8.1, 1, 1]) == prior.logpdf([2, 3.5, 1]) == -np.inf


@pytest.mark.parametrize("count", [2, 4])
def test_a_grid_in_both_forms(count):
    rng = np.random.default_rng(count)
    axes = [np.sort(rng.random(3 + k)) for k in range(count)]
    grid = rng.normal(size=[*map(len, axes)])
    names, point = ", ".join(f"axis{k}" for k in range(count)), pj.U(0, 1, size=count)
    data = {"grid": grid, **{f"axis{k}": axis for k, axis in enumerate(axes)}}
    text = pj.compile(f"x = U(0, 1, size={count})\ny = interp(x, [{names}], grid)", data=data)
    python = pj.compile({"x": point, "y": pj.interp(point, axes, grid)})

    def truth(x):
        return RegularGridInterpolator(axes, grid)(
            np.clip(x, *np.transpose([axis[[0, -1]] for axis in axes]))
        )

    u = rng.random((50, count))
    for prior in text, python:
        assert prior.transform(u)[:, -1] == pytest.approx(truth(u), abs=1e-13)
    slopes = [(truth(u + step) - truth(u - step)) / 2e-7 for step in 1e-7 * np.eye(count)]
    assert text.jacobian(u)[:, -1] == pytest.approx(np.transpose(slopes), abs=1e-5)


@pytest.mark.parametrize("parent", ["1", "U(0.5, 1.5)"])
def test_a_table_in_a_density(parent):
    spike = {"at": [0, 3, 3.001, 3.002, 10], "heights": [1, 1, 1e4, 1, 1]}
    prior = pj.compile(f"t = {parent}\nx = FromPdf(v -> interp(v * t, at, heights), 0, 10)", data=spike)
    assert prior.logpdf([1, 5][-prior.ndim :]) == pytest.approx(-np.log(10 + 9.999), abs=1e-9)


@pytest.mark.parametrize("last", ["6", "Hyper(6, low=3)"])
def test_from_quantiles(last):
    levels, values = [0, 0.1, 0.9, 1], [0, 1.8, 2.2, 6]
    prior = pj.compile(f"top = {last}\nz = FromQuantiles({levels}, [0, 1.8, 2.2, top])")
    u = np.array([1e-30, 0.05, 0.1, 0.5, 0.95, 1])[:, None]
    x = prior.transform(u)
    assert x == pytest.approx(np.interp(u, levels, values), rel=1e-12, abs=0)
    assert prior.inverse(x) == pytest.approx(u, rel=1e-12, abs=0)
    assert np.exp(prior.logpdf([[1], [2], [3], [7]])) == pytest.approx([0.1 / 1.8, 2, 0.1 / 3.8, 0])


def test_any_function_as_a_density():
    def gamma(x):
        return x**1.5 * math.exp(-x)

    python = pj.compile({"x": pj.Tabulated(gamma, low=0)})
    text = pj.compile("x = Tabulated(f, low=0)", functions={"f": lambda x: x**1.5 * np.exp(-x)})
    u = np.array([[1e-9], [0.3], [1 - 1e-9]])
    for prior in python, text:
        again = pj.Prior(storage.from_bytes(storage.FORMAT, prior.declaration.to_bytes()))
        assert again.transform(u) == pytest.approx(stats.gamma(2.5).ppf(u), rel=1e-8)
    with pytest.raises(pj.PriorError, match="negative or undefined"):
        pj.Tabulated(math.sin, low=0, high=6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("interp(x, wavy, knots)", "`wavy` must increase, but 0 follows 1"),
        ("interp(x, knots, holed)", "`holed` must be finite, but entry 2 is nan"),
        ("interp(x, knots, [1, 2])", r"`fp` has the shape \(2,\), but `knots` give \(5,\)"),
        ("interp([x, x], [knots, knots], ragged)", "`ragged`"),
        ("interp(x, [knots, knots], eye(5))", "1 coordinate"),
        ("interp([x, x], [knots, rising], x * eye(5))", "cannot depend"),
        ("FromQuantiles([0.1, 0.5, 0.9], [1, 2, 3])", "from 0 to 1"),
        ("FromQuantiles([0, 0.5, 1], [1, 3, 2])", "2 follows 3"),
        ("Tabulated(knots, rising, low=1)", "only for a function"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(pj.PriorError, match=message):
        pj.compile(
            f"x = U(0, 1)\ny = {call}", data=DATA | {"holed": [1, 2, np.nan, 3, 4], "ragged": [[1, 2], [3]]}
        )
