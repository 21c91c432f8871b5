"""The regression's Markov chain, against exact posteriors; and covariates and compact storage."""

import itertools
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import sparse, special, stats
from scipy.sparse.linalg import aslinearoperator
from sklearn.base import clone

from priorjit.shrinkage import (
    Ash,
    ConvergenceWarning,
    GridWarning,
    PointNormal,
    fit_normal_means,
    fit_regression,
)
from priorjit.shrinkage.regression import fit as fitting
from priorjit.shrinkage.regression import sampling
from priorjit.shrinkage.regression.chain import GibbsChain
from priorjit.sklearn import ShrinkageRegressor


@pytest.fixture
def study():
    """Variants 3 and 4 are copies and 10 stands alone. Age matters, and is correlated with variant 10."""
    rng = np.random.default_rng(0)
    X = rng.integers(0, 3, (150, 30), dtype=np.int8)
    X[:, 4] = X[:, 3]
    Z = np.c_[50 + 3 * X[:, 10] + 4 * rng.normal(size=150), rng.random(150) < 0.5]
    return X, 1.0 * X[:, 3] - X[:, 10] + Z @ [0.2, 0.1] + 0.5 * rng.normal(size=150), Z


@pytest.mark.parametrize("takes_turns", [False, True])
def test_the_chain_matches_a_sum_over_all_models(takes_turns, monkeypatch):
    rng, sk, w = np.random.default_rng(1), np.array([0, 0.15, 1.5]), np.array([0.7, 0.15, 0.15])
    X = rng.normal(size=(60, 5))
    X[:, 1], X[:, 2] = 1.3 * X[:, 0] + 0.2 * X[:, 1], -0.8 * X[:, 0] + 0.25 * X[:, 2]
    y = X[:, 0] + 0.3 * X[:, 3] + rng.normal(size=60)
    Xc, yc, logs, moments = X - X.mean(0), y - y.mean(), [], []
    for chosen in map(list, itertools.product(range(3), repeat=5)):
        covariance = np.eye(60) + Xc * sk[chosen] ** 2 @ Xc.T
        gain, squares = (
            np.linalg.solve(covariance, Xc * sk[chosen] ** 2).T,
            yc @ np.linalg.solve(covariance, yc),
        )
        # With a flat prior on sigma, its square is `squares` over a chi-squared of 58 degrees.
        logs.append(np.log(w[chosen]).sum() - np.linalg.slogdet(covariance)[1] / 2 - 29 * np.log(squares))
        mean, scale = gain @ yc, sk[chosen] * np.sqrt((1 - np.diag(gain @ Xc)) * squares / 58)
        below = np.where(scale > 0, stats.t.cdf((0.5 - mean) / np.where(scale > 0, scale, 1), 58), 1)
        moments.append([mean, mean**2 + scale**2 * 58 / 56, sk[chosen] > 0, below])
    mean, square, pip, below = np.tensordot(special.softmax(logs), moments, 1)
    monkeypatch.setattr(GibbsChain, "learns_prior", False)
    monkeypatch.setattr(sampling, "_starting_prior", lambda *_: Ash(sk, w))
    if takes_turns:
        monkeypatch.setattr(sampling, "_LARGE", 0)
        monkeypatch.setattr(sampling, "_WIDE", 0)
    fit = fit_regression(X, y, Ash(sk, w), null_weight=1, sweeps=6000)
    assert fit.coef == pytest.approx(mean, abs=0.03)
    assert fit.coef_sd == pytest.approx(np.sqrt(square - mean**2), abs=0.02)
    assert fit.pip == pytest.approx(pip, abs=0.03)
    assert fit.posterior.cdf(0.5) == pytest.approx(below, abs=0.03)


def test_nearly_collinear_columns_and_covariates_get_the_least_squares_posterior():
    rng, t = np.random.default_rng(0), np.linspace(1, 2, 200)
    X, Z = np.c_[t, t**2, t**3], np.c_[np.sqrt(t) + 0.05 * rng.normal(size=200), rng.normal(size=200)]
    y, full = X @ [5, -3, 1] + Z @ [2, 0] + 0.1 * rng.normal(size=200), np.c_[X, Z, np.ones(200)]
    best, squares = np.linalg.lstsq(full, y)[:2]
    sd = np.sqrt(np.diag(np.linalg.inv(full.T @ full)) * squares / 194)
    fit = fit_regression(X, y, Ash([1e3], scaled=False), covariates=Z, sweeps=2000)
    assert (np.r_[fit.coef, fit.covariate_coef, fit.intercept] - best) / sd == pytest.approx(0, abs=0.1)
    assert np.r_[fit.coef_sd, fit.covariate_sd] == pytest.approx(sd[:5], rel=0.06)
    for level, z in [(0.9, 1.645), (1 - 1e-6, 4.89)]:
        assert (fit.posterior.interval(level)[1] - best[:3]) / sd[:3] == pytest.approx(z, rel=0.1)
    assert np.corrcoef(fit.posterior.sample(500, seed=0).T)[0, 1] < -0.99


@pytest.mark.parametrize("g", [None, PointNormal()])
def test_copies_share_a_credible_set(study, g):
    X, y, Z = study
    frame = pd.DataFrame(X).add_prefix("rs")
    fit = pickle.loads(pickle.dumps(fit_regression(frame, y, g, covariates=Z)))
    assert [set(each.names) for each in fit.credible_sets] == [{"rs10"}, {"rs3", "rs4"}]
    assert all(each.coverage >= 0.95 and each.purity == pytest.approx(1) for each in fit.credible_sets)
    assert fit.pip[3] == pytest.approx(fit.pip[4], abs=0.1)
    assert list(np.flatnonzero(fit.lfsr < 0.05)) == [10]
    assert list(fit.table().credible_set[["rs10", "rs3", "rs4", "rs5"]]) == [0, 1, 1, -1]
    figure = fit.plot()
    assert figure.axes[1].get_yticklabels()[0].get_text() == "rs10"
    pyplot.close(figure)
    with pytest.raises(ValueError, match="only variational"):
        _ = fit.variational.credible_sets


@pytest.mark.parametrize("stored", [np.asarray, sparse.csc_array, aslinearoperator])
def test_covariates_act_as_if_regressed_out(study, stored):
    X, y, Z = study
    redundant = np.c_[Z, 1 - Z[:, 1], np.ones(150), X[:, 20]]
    cleared = np.eye(150) - redundant @ np.linalg.pinv(redundant)
    fit = fit_regression(
        stored(X if stored is np.asarray else 1.0 * X), y, covariates=redundant, method="gradient"
    )
    varying = np.arange(30) != 20
    estimates = fit.coef + (y - X @ fit.coef) @ cleared @ X / np.sum((cleared @ X) ** 2, axis=0)
    assert fit.theta[varying] == pytest.approx(estimates[varying], abs=1e-3)
    assert fit.coef[20] == 0
    assert y - fit.predict(X, redundant) == pytest.approx(cleared @ (y - X @ fit.coef))
    with pytest.raises(ValueError, match="the fit has 5 `covariates`"):
        fit.predict(X)


def test_rows_are_matched_by_label(study):
    X, y, Z = pd.DataFrame(study[0]), pd.Series(study[1]), pd.DataFrame(study[2], columns=["age", "sex"])
    plain, fit = (
        fit_regression(X, y, covariates=Z),
        fit_regression(X, y[::-1], covariates=Z.sort_values("age")),
    )
    assert fit.coef == pytest.approx(plain.coef)
    assert fit.predict(X, Z.iloc[::-1, ::-1]) == pytest.approx(plain.predict(X, Z))
    with pytest.raises(ValueError, match="`y` lacks the label 0"):
        fit_regression(X, y.set_axis(y.index + 1))


def test_columns_may_be_labelled_by_numbers(study):
    frame = pd.DataFrame(study[0], columns=np.arange(30)[::-1])
    fit = fit_regression(frame, study[1], covariates=sparse.csr_array(study[2]))
    assert fit.table().PosteriorMean[19] == fit.coef[10]
    assert fit.predict(frame.iloc[:, ::-1], study[2]) == pytest.approx(fit.predict(study[0], study[2]))


def test_the_estimator_takes_unshrunk_columns(study):
    X, y, Z = study
    frame = pd.DataFrame(np.c_[X, Z]).add_prefix("c")
    model = clone(ShrinkageRegressor(unshrunk=["c30", -1])).fit(frame, y)
    fit = fit_regression(X, y, covariates=Z)
    assert model.coef_[30:] == pytest.approx(fit.covariate_coef, abs=0.01)
    assert model.predict(frame) == pytest.approx(fit.predict(X, Z), abs=0.05)
    assert list(np.flatnonzero(np.isnan(model.pip_))) == [30, 31]
    with pytest.raises(ValueError, match="not 'age'"):
        ShrinkageRegressor(unshrunk="age").fit(frame, y)


def test_genotypes_are_never_widened():
    rng = np.random.default_rng(0)
    X = np.asfortranarray(rng.integers(0, 3, (10_000, 400)), np.int8)
    y = X[:, 7] + rng.normal(size=10_000)
    fit_regression(X[:99, :9], y[:99])
    tracemalloc.start()
    predicted = fit_regression(X, y, sweeps=100).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.size
    assert np.std(predicted - X[:, 7]) < 0.05


@pytest.mark.parametrize("method", ["coordinate", "gradient"])
def test_the_variational_fit_takes_the_penalty_when_asked(study, method):
    X, y, Z = study
    plain, fit = (
        fit_regression(X, y, PointNormal(), covariates=Z, method=method, null_weight=weight)
        for weight in (None, 50)
    )
    # At the optimum, the point mass is the share of zeros among the coefficients and the pseudocounts.
    assert plain.prior.sparsity == pytest.approx(plain.posterior.lfdr.mean(), abs=1e-4)
    assert fit.prior.sparsity == pytest.approx((fit.posterior.lfdr.sum() + 49) / 79, abs=1e-4)


def test_a_seed_repeats_and_doubts_are_voiced(study, monkeypatch):
    X, y, _ = study
    first, again, other = (fit_regression(X, y, seed=seed).coef for seed in (1, 1, 2))
    assert list(first) == list(again) != list(other)
    with pytest.warns(ConvergenceWarning, match="max_sweeps"):
        assert not fit_regression(X, y, max_sweeps=20).converged
    with pytest.warns(GridWarning):
        fit_regression(X, y, Ash([0, 0.01]), method="coordinate")
    monkeypatch.setattr(fitting, "_MOST_WRITTEN_OUT", 10)
    with pytest.warns(match="LinearOperator .* too sure"):
        assert fit_regression(aslinearoperator(1.0 * X), y).variational is None


def test_more_sweeps_than_the_usual_limit_are_kept(study, monkeypatch):
    monkeypatch.setattr(fitting, "_MOST_SWEEPS", 100)
    assert fit_regression(*study[:2], sweeps=400).posterior.sweeps == 400


def test_updating_a_fits_prior_leaves_the_fit_alone(study):
    def fits():
        yield fit_normal_means(study[1] - study[1].mean(), 0.5, PointNormal())
        yield fit_regression(*study[:2], PointNormal(), method="coordinate")

    for untouched, fit in zip(fits(), fits(), strict=True):
        restored = pickle.loads(pickle.dumps(fit))
        for each in (fit, restored):
            each.prior.update_w([0.01, 100])
        for each in (pickle.loads(pickle.dumps(fit)), fit, restored):
            assert list(each.lfsr) == list(untouched.lfsr)


def test_thinned_draws_are_every_fourth_of_the_same_chain(study, monkeypatch):
    whole = fit_regression(*study[:2], sweeps=450, max_sweeps=450)
    monkeypatch.setattr(sampling, "_MOST_VALUES", 1)
    thinned = fit_regression(*study[:2], sweeps=450, max_sweeps=450)
    assert np.array_equal(thinned.posterior.draws.toarray(), whole.posterior.draws.toarray()[::4])
    assert list(thinned.coef) == list(whole.coef)


def test_the_short_cut_to_the_point_mass_changes_no_draw(study, monkeypatch):
    quick, model = fit_regression(*study[:2]), GibbsChain._model
    monkeypatch.setattr(GibbsChain, "_model", lambda self: model(self)._replace(starts_with_null=False))
    assert list(fit_regression(*study[:2]).coef) == list(quick.coef)
