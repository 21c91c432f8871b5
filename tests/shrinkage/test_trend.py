import itertools
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import special

from priorjit.shrinkage import Ash, ConvergenceWarning, PointNormal, fit_trend
from priorjit.shrinkage.regression.objective import Objective
from priorjit.shrinkage.trend.basis import TrendBasis
from priorjit.shrinkage.trend.chain import TrendChain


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
    monkeypatch.setattr(TrendChain, "_learn", lambda self, rate: None)
    chain = TrendChain(
        Objective(TrendBasis(9, degree), y), Ash([0, 2], sparsity=0.8), 1.0, np.random.default_rng(0)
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


def uneven_basis(points, degree):
    """Falling factorials, scaled as for a random walk in the highest derivative."""
    columns = []
    for t in range(degree + 1, len(points)):
        curve = np.prod(points[:, None] - points[t - degree : t], axis=1) / special.factorial(degree)
        columns.append(
            curve * (points >= points[t]) * np.sqrt((points[t] - points[t - degree - 1]) / (degree + 1))
        )
    return np.transpose(columns)


@pytest.mark.parametrize("degree", [0, 1, 2])
def test_uneven_points_with_ties_and_gaps_match_dense_algebra(degree, monkeypatch):
    rng = np.random.default_rng(degree)
    points, places = (
        np.append(0, rng.exponential(1, 13).cumsum()),
        np.array([0, 1, 2, 2, 3, 6, 7, 7, 7, 8, 10, 11]),
    )
    basis, knots, powers = (
        TrendBasis(14, degree, points, places),
        uneven_basis(points, degree),
        np.vander(points, degree + 1),
    )
    cleared = np.eye(12) - powers[places] @ np.linalg.pinv(powers[places])
    columns, y = cleared @ knots[places][:, basis.columns - degree - 1], cleared @ rng.normal(0, 3, 12)
    assert basis.norms == pytest.approx(np.linalg.norm(columns, axis=0))
    assert basis.times(basis.norms) == pytest.approx(columns @ basis.norms)
    assert basis.transposed_times(y) == pytest.approx(y @ columns)
    full = np.c_[powers, knots]
    precision = full[places].T @ full[places] + np.diag([0] * (degree + 1) + [1 / 4] * knots.shape[1])
    covariance = full @ np.linalg.solve(precision, full.T)
    monkeypatch.setattr(TrendChain, "_learn", lambda self, rate: None)
    chain = TrendChain(Objective(basis, y), Ash([2]), 1.0, rng)
    chain.sweep()
    chain.sample(1)
    assert chain.totals[0] + basis.at_points(y) == pytest.approx(covariance[:, places] @ y)
    assert chain.totals[1] - chain.totals[0] ** 2 == pytest.approx(np.diag(covariance))


def test_an_index_gives_the_places():
    rng = np.random.default_rng(0)
    t = np.sort(rng.exponential(30, 300))
    y, order = 2 * np.abs(t - 20) + rng.normal(0, 0.1, 300), rng.permutation(300)
    fit = fit_trend(pd.Series(y, t), 1)
    assert t[fit.knots] == pytest.approx(20, abs=0.5)
    assert rmse(fit.fitted, 2 * np.abs(t - 20)) < 0.03
    assert fit_trend(y[order], 1, x=t[order]).fitted == pytest.approx(fit.fitted[order], abs=0.02)
    dates = pd.Timestamp("2020", tz="Asia/Tokyo") + pd.to_timedelta(t, "D")
    dated = pickle.loads(pickle.dumps(fit_trend(pd.Series(y, dates), 1)))
    assert dated.table().fitted[dates].to_numpy() == pytest.approx(fit.fitted, abs=0.02)
    pyplot.close(dated.plot())
    as_text = pd.Series(y, dates.strftime("%Y-%m-%d %H:%M:%S.%f"))
    assert fit_trend(as_text, 1).fitted == pytest.approx(fit.fitted, abs=0.02)
    with pytest.raises(ValueError, match="dates as text"):
        fit_trend(pd.Series(y, dates.strftime("%d/%m/%Y")), 1)
    with pytest.raises(ValueError, match="out of order"):
        fit_trend(pd.Series(y[order], order), 1)
    with pytest.raises(ValueError, match="a place for each of the 300 values"):
        fit_trend(y, 1, x=t[1:])


def test_a_gap_is_filled_and_its_band_is_wider():
    y, truth, _ = series(300, 1, 0.2)
    y[[0, *range(120, 150), *range(290, 300)]] = np.nan
    fit = fit_trend(y, 1)
    assert np.all(np.abs(fit.fitted - truth) < 3.5 * fit.sd)
    assert 2 * fit.sd[100] < fit.sd[135] < 0.3 and fit.sd[280] < fit.sd[-1] < 1
