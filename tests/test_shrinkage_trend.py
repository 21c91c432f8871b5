import itertools
import json
import pickle

import numpy as np
import pytest
from scipy import special

from priorjit.shrinkage import Ash, ConvergenceWarning, PointNormal, fit_trend
from priorjit.shrinkage.chain import Chain
from priorjit.shrinkage.objective import Objective
from priorjit.shrinkage.trend import TrendBasis


def dense_basis(size, degree):
    i, j = np.indices((size, size))
    order = np.minimum(j, degree)
    return special.comb(i - j + order, order) * (i >= j)


def series(size, degree, noise, seed=0):
    knots, coef = (size * np.array([0.2, 0.45, 0.8])).astype(int), np.zeros(size)
    coef[knots] = [3, -5, 4]
    for _ in range(degree + 1):
        coef = coef.cumsum()
    truth = coef / (size / 6) ** degree
    return truth + noise * np.random.default_rng(seed).normal(size=size), truth, knots


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


def test_the_reference_series(shared):
    folder, ratios = shared / "reference" / "shrinkage", []
    for degree, runs in enumerate(json.loads((folder / "trend.json").read_text()).values()):
        data = np.load(folder / f"trend_degree{degree}.npz")
        fit = fit_trend(data["y"], degree)
        assert fit.converged
        best = min(run["rmse"] for name, run in runs.items() if name.startswith("gradvi") and run)
        ratios.append(rmse(fit.fitted, data["truth"]) / best)
        paged = fit_trend(data["y"], degree, Ash(data["sk"], sparsity=0.9, scaled=False))
        assert rmse(paged.fitted, data["truth"]) < 1.15 * best
    assert max(ratios) < 1.15
    assert np.prod(ratios) ** (1 / 3) < 0.9


@pytest.mark.parametrize("degree", [0, 1, 2])
def test_products_match_the_dense_matrix(degree):
    basis, full, rng = TrendBasis(31, degree), dense_basis(31, degree), np.random.default_rng(0)
    polynomials, columns = full[:, : degree + 1], full[:, degree + 1 :]
    columns = columns - polynomials @ np.linalg.lstsq(polynomials, columns)[0]
    coef, residual = rng.normal(size=30 - degree), rng.normal(size=31)
    assert basis.times(coef) == pytest.approx(columns @ coef)
    assert basis.transposed_times(residual) == pytest.approx(columns.T @ residual)
    assert basis.norms == pytest.approx(np.linalg.norm(columns, axis=0))


@pytest.mark.parametrize("degree", [0, 1, 2])
def test_the_sampler_matches_a_sum_over_all_sets_of_knots(degree, monkeypatch):
    y, full = np.array([0.1, -0.9, 0.4, 3.1, 2.2, 3.9, 0.3, -1.0, 1.5]), dense_basis(9, degree)
    logs, moments = [], []
    for chosen in itertools.product([False, True], repeat=8 - degree):
        X = full[:, [True] * (degree + 1) + list(chosen)]
        precision = X.T @ X + np.diag([0] * (degree + 1) + [1 / 4] * sum(chosen))
        smoother = X @ np.linalg.solve(precision, X.T)
        logs.append(
            sum(chosen) * np.log(0.2 / 0.8 / 2) - np.linalg.slogdet(precision)[1] / 2 + y @ smoother @ y / 2
        )
        moments.append([smoother @ y - y, (smoother @ y - y) ** 2 + np.diag(smoother)])
    monkeypatch.setattr(Chain, "_learn", lambda self, rate: None)
    chain = Chain(
        Objective(TrendBasis(9, degree), y), degree, Ash([0, 2], sparsity=0.8), 1.0, np.random.default_rng(0)
    )
    chain.sample(8000)
    expected = np.tensordot(special.softmax(logs), moments, 1)
    assert chain.totals / chain.count == pytest.approx(expected, abs=0.03, rel=0.03)


@pytest.mark.parametrize("g", [None, PointNormal(), Ash()])
@pytest.mark.parametrize("degree", [0, 1, 2])
def test_curve_knots_and_noise_are_recovered(g, degree):
    y, truth, knots = series(500, degree, 0.05)
    fit = fit_trend(y, degree, g)
    assert fit.converged
    assert rmse(fit.fitted, truth) < 0.05 * np.sqrt(20 / 500)
    assert np.mean(np.abs(fit.fitted - truth) < 3 * fit.sd) > 0.95
    assert fit.knots == pytest.approx(knots, abs=3 * degree)
    assert fit.residual_var == pytest.approx(0.05**2, rel=0.15)


@pytest.mark.parametrize("noise", [0.5, 1e-3, 0])
def test_a_long_quadratic_spline_keeps_its_digits(noise):
    y, truth, _ = series(6000, 2, noise)
    assert rmse(fit_trend(y, 2).fitted, truth) < 0.1 * noise + 1e-6


def test_units_and_an_added_polynomial_do_not_matter():
    y, _, _ = series(200, 1, 0.5)
    line = 100 + np.arange(200.0)
    plain, moved = fit_trend(y, 1), pickle.loads(pickle.dumps(fit_trend(1e-30 * (y + line), 1)))
    assert 1e30 * moved.fitted - line == pytest.approx(plain.fitted, abs=1e-8)
    assert moved.residual_var == pytest.approx(1e-60 * plain.residual_var, rel=1e-8, abs=0)


def test_degenerate_and_bad_input():
    assert fit_trend(np.arange(9.0) ** 2, 2).residual_var == 0
    assert np.isfinite(fit_trend([1.0, 3.0, 2.0], 0).fitted).all()
    with pytest.warns(ConvergenceWarning):
        assert not fit_trend(series(50, 0, 1)[0], 0, max_sweeps=3).converged
    for y, degree, message in [
        ([1, 2, np.inf, 4], 0, "inf in row 2"),
        ([1, 2, 4], 1, "4 points"),
        ([1] * 9, 3, "0, 1 or 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit_trend(y, degree)
