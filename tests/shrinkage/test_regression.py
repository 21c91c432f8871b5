import json
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from scipy.optimize import approx_fprime
from scipy.sparse.linalg import aslinearoperator
from sklearn.datasets import load_diabetes
from sklearn.utils.estimator_checks import check_estimator

from priorjit.runtime import progress
from priorjit.shrinkage import Ash, ConvergenceWarning, PointNormal, fit_regression, posterior
from priorjit.shrinkage import regression_objective as objective
from priorjit.sklearn import ShrinkageRegressor

NAMES = ["independent", "correlated", "real"]


def reference(shared, name):
    folder = shared / "reference" / "shrinkage"
    arrays = {key: value.astype(float) for key, value in np.load(folder / f"regression_{name}.npz").items()}
    return arrays, json.loads((folder / "regression.json").read_text())[name]


def simulate(n=80, p=120, noise=1.0, seed=0):
    rng = np.random.default_rng(seed)
    X = np.round(rng.normal(size=(n, p)) * 64) / 64 * (rng.random((n, p)) < 0.5)  # exact in float32
    coef = np.r_[3, -2, 2.5, np.zeros(p - 3)]
    return X, 5 + X @ coef + noise * rng.normal(size=n), coef


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("scaled", [True, False])
def test_the_objective_matches_gradvis_probe(shared, name, scaled):
    data, expected = reference(shared, name)
    X, y, probe = (
        data["X"] - data["X"].mean(0),
        data["y"],
        expected["probe"]["scaled" if scaled else "unscaled"],
    )
    at = objective(X, y, Ash(data["sk"], sparsity=0.9, scaled=scaled), X.T @ y / np.sum(X**2, 0), y.var() / 2)
    ours = [at.h, at.elbo, at.grad_theta[:5], at.grad_wmod, at.grad_residual_var]
    for value, key in zip(
        ours, ["h", "elbo", "grad_theta_first5", "grad_a", "grad_residual_var"], strict=True
    ):
        assert value == pytest.approx(probe[key], abs=1e-9 * np.abs(probe[key]).max())


@pytest.mark.parametrize("name", NAMES)
def test_default_fits_match_the_better_peer(shared, name):
    data, expected = reference(shared, name)
    fit, peer = (
        fit_regression(data["X"], data["y"]),
        max(expected["gradvi"], expected["mr_ash"], key=lambda r: r["elbo"]),
    )
    assert fit.converged
    assert fit.elbo > peer["elbo"] - 0.1
    assert np.sqrt(np.mean((fit.predict(data["X_test"]) - data["y_test"]) ** 2)) < 1.02 * peer["test_rmse"]
    if expected["gradvi_point_normal"]:
        assert (
            fit_regression(data["X"], data["y"], PointNormal()).elbo
            > expected["gradvi_point_normal"]["elbo"] - 0.1
        )


@pytest.mark.parametrize(
    "g", [Ash([0, 0.5, 2], smbase=3), Ash([0, 0.5, 2], scaled=False), PointNormal(0.7, 2)]
)
def test_gradients_match_differences(g):
    X, y, coef = simulate(30, 5)

    def evaluate(point):
        moved = g.copy()
        moved.update_wmod(point[5:-1])
        return objective(X, y, moved, point[:5], point[-1])

    point = np.r_[coef / 2 + 0.3, g.wmod, 4.0]
    at = evaluate(point)
    differences = approx_fprime(point, lambda point: evaluate(point).h)
    assert np.r_[at.grad_theta, at.grad_wmod, at.grad_residual_var] == pytest.approx(differences, abs=1e-4)


def test_the_elbo_is_the_evidence_where_the_factorisation_is_exact():
    rng = np.random.default_rng(0)
    X = np.linalg.qr(np.c_[np.ones(40), rng.normal(size=(40, 4))])[0][:, 1:] * [1, 2, 3, 4]
    y = X @ [2, -1, 0.5, 0] + rng.normal(size=40)
    fit = fit_regression(X, y, Ash([1.5]), method="variational")
    covariance = fit.residual_var * (np.eye(40) + 1.5**2 * X @ X.T)
    assert fit.elbo == pytest.approx(stats.multivariate_normal.logpdf(y - y.mean(), cov=covariance), abs=1e-9)
    precision = np.diag(X.T @ X) + 1.5**-2
    assert fit.coef == pytest.approx(X.T @ y / precision)
    assert fit.coef_sd == pytest.approx(np.sqrt(fit.residual_var / precision))
    assert fit.lfsr == pytest.approx(stats.norm.cdf(-abs(fit.coef) / fit.coef_sd))
    assert fit.prior.normal_components()[1] == pytest.approx([1.5 * fit.residual_var**0.5])
    assert posterior(fit.theta, fit.theta_se, fit.prior).mean == pytest.approx(fit.coef)


@pytest.mark.parametrize(
    "stored",
    [
        np.asfortranarray,
        np.float32,
        pd.DataFrame,
        sparse.csr_matrix,
        sparse.coo_array,
        aslinearoperator,
        np.ndarray.tolist,
    ],
)
def test_storage_does_not_matter(stored):
    X, y, coef = simulate()
    plain, fit = fit_regression(X, y), fit_regression(stored(X), y)
    assert fit.converged
    assert np.abs(fit.coef - coef).max() < 0.4
    assert fit.elbo == pytest.approx(plain.elbo, abs=1e-5)
    assert fit.predict(stored(X)) == pytest.approx(plain.predict(X), abs=1e-3)


@pytest.mark.parametrize("g", [None, Ash(scaled=False), PointNormal()])
def test_both_routes_reach_one_optimum(g):
    X, y, _ = simulate()
    by_sweeps, by_gradient = (fit_regression(X, y, g, method=method) for method in ("coordinate", "gradient"))
    assert by_sweeps.converged and by_gradient.converged
    assert by_gradient.elbo == pytest.approx(by_sweeps.elbo, abs=1e-4)


@pytest.mark.parametrize("g", [None, Ash(scaled=False), PointNormal()])
@pytest.mark.parametrize("unit", [1e-60, 1e-5, 1e4])
def test_units_and_shifts_do_not_matter(g, unit):
    X, y = load_diabetes(return_X_y=True)
    plain, moved = fit_regression(X, y, g), fit_regression(X + 5, unit * (y + 1000), g)
    assert plain.converged and moved.converged
    assert moved.coef / unit == pytest.approx(plain.coef, abs=1e-4 * np.abs(plain.coef).max())
    assert moved.elbo + len(y) * np.log(unit) == pytest.approx(plain.elbo, abs=1e-5)


def test_a_sparse_column_with_a_huge_offset():
    rng = np.random.default_rng(0)
    X = np.round(rng.normal(size=(200, 10)) * 64) / 64  # so that adding the offset rounds nothing
    y, moved = 2 * X[:, 0] + rng.normal(size=200), X + 1.7e9 * np.eye(10)[0]
    plain, fit = fit_regression(X, y), fit_regression(sparse.csr_array(moved), y)
    assert fit.coef == pytest.approx(plain.coef, abs=1e-5)
    assert fit.predict(moved) == pytest.approx(plain.predict(X), abs=1e-3)


@pytest.mark.parametrize("stored", [np.array, sparse.csc_array])
def test_constant_and_repeated_columns(stored):
    X, y, _ = simulate()
    plain = fit_regression(X, y)
    fit = fit_regression(stored(np.c_[X, np.zeros(80), np.full(80, 0.1)]), y)
    assert fit.coef == pytest.approx([*plain.coef, 0, 0], abs=1e-6)
    assert list(fit.lfsr[-2:]) == [1, 1]
    twice = fit_regression(stored(np.c_[X, X[:, 0]]), y)
    assert twice.converged
    assert twice.coef[0] + twice.coef[-1] == pytest.approx(plain.coef[0], abs=0.05)


@pytest.mark.parametrize("g", [None, PointNormal()])
@pytest.mark.parametrize(
    ("n", "p", "noise"), [(60, 3000, 0.3), (50, 100, 1e-4), (50, 100, 0), (500, 3, 1e-2)]
)
def test_wide_and_nearly_exact_problems(g, n, p, noise):
    X, y, coef = simulate(n, p, noise)
    fit = fit_regression(X, y, g)
    assert fit.converged
    assert np.abs(fit.coef - coef).max() < noise + 1e-7


def test_nothing_to_explain_or_to_explain_it_with():
    X, y, _ = simulate()
    flat, blind = fit_regression(X, np.full(80, 0.1)), fit_regression(np.ones((80, 2)), y)
    assert flat.predict(X) == pytest.approx(0.1)
    assert blind.elbo == pytest.approx(stats.norm.logpdf(y, y.mean(), y.std()).sum())


def test_a_warm_start_is_quick():
    X, y, _ = simulate()
    cold = fit_regression(X, y)
    warm = fit_regression(X, y, start=pickle.loads(pickle.dumps(cold)))
    assert warm.passes < 5 < cold.passes
    assert warm.elbo == pytest.approx(cold.elbo, abs=1e-6)
    other = fit_regression(X, y, PointNormal(), start=cold.coef, method="variational")
    assert other.coef == pytest.approx(cold.variational.coef, abs=0.02)


def test_an_unfinished_fit_says_so():
    X, y, _ = simulate()
    with pytest.warns(ConvergenceWarning):
        assert not fit_regression(X + 3 * X[:, :1], y, start=np.zeros(120), max_passes=2).converged


def test_columns_are_matched_by_name():
    X, y, _ = simulate(p=3)
    frame = pd.DataFrame(X, columns=list("abc"))
    fit = fit_regression(frame, pd.Series(y))
    assert list(fit.predict(frame[list("cab")])) == list(fit.predict(frame))
    with pytest.raises(ValueError, match="lacks the column 'b'"):
        fit.predict(frame[list("ac")])


def test_bad_input_is_named():
    X, y, _ = simulate()
    holed = X.copy()
    holed[7, 2] = np.nan
    for arguments, message in [
        ((holed, y), "`X` must be finite, but is nan in row 7, column 2"),
        ((sparse.csr_array(holed), y), "`X` must be finite, but is nan in row 7, column 2"),
        ((aslinearoperator(holed), y), "column 2 of `X`"),
        ((X, holed[:, 2]), "`y` must be finite, but is nan in row 7"),
        ((X, y[:-1]), "`X` has 80 rows, but `y` has 79"),
        ((y, y), "a column for each predictor"),
        ((X[:1], y[:1]), "at least 2 samples"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit_regression(*arguments)


@pytest.mark.parametrize("stored", [np.array, np.float32, sparse.csr_array])
def test_there_is_one_copy_of_x_at_most(stored):
    X, y, _ = simulate(3000, 300)
    X = stored(X)
    fit_regression(X, y)
    tracemalloc.start()
    fit_regression(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * (X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes)


def test_progress_shows_only_when_wanted(monkeypatch, capsys):
    monkeypatch.setattr(progress, "DELAY", 0)
    X, y, _ = simulate()
    fit_regression(X, y)
    assert not capsys.readouterr().err
    fit_regression(X, y, progress=True)
    assert "fit_regression" in capsys.readouterr().err


def test_scikit_learns_checks():
    results = check_estimator(ShrinkageRegressor(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40
