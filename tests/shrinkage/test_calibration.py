"""Each stated rate is kept, over null, sparse and dense truths."""

from collections import Counter

import calibration
import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import RidgeCV

from priorjit.shrinkage import PointNormal, fit_normal_means, fit_regression, fit_trend


def assert_covered(total):
    """Coverage is within sampling error of 95%, and that error is small enough for this to mean something."""
    allowed = stats.t.ppf(0.95, total["fits"] - 1) * calibration.coverage_error(total)
    assert calibration.covered(total) >= 1 - calibration.RATE - min(allowed, 0.02)


def assert_rates_kept(total):
    for claim in ("signs", "calls", "sets"):
        assert total[f"wrong_{claim}"] <= stats.binom.ppf(0.9, total[claim], calibration.RATE), claim
    assert_covered(total)


@pytest.mark.parametrize("options", [{}, {"g": PointNormal()}, {"df": 4}], ids=["Ash", "PointNormal", "df"])
@pytest.mark.parametrize("truth", ["sparse", "dense", "dense and weak"])
def test_normal_means(truth, options):
    total = calibration.normal_means(truth, 10, **options)
    assert_rates_kept(total)
    assert total["signs"] > 200 or truth == "dense and weak"


@pytest.mark.parametrize("df", [None, 4])
def test_effects_too_weak_to_see_are_covered(df, monkeypatch):
    monkeypatch.setitem(calibration.NORMAL_MEANS, "faint", (1, 0.12))
    assert_covered(calibration.normal_means("faint", 3, df=df, size=10_000))


@pytest.mark.parametrize("truth", ["null", "dense and weak"])
def test_a_prior_of_ones_own(truth):
    g = calibration.point_laplace()
    assert_rates_kept(calibration.normal_means(truth, 5, g))
    assert_rates_kept(calibration.regression(truth, 0, 4, g))


@pytest.mark.parametrize("g", [None, PointNormal()])
def test_noise_is_not_called_real_in_normal_means(g):
    rng = np.random.default_rng(0)
    assert sum((fit_normal_means(rng.normal(size=2000), 1, g).lfdr < 0.05).any() for _ in range(100)) <= 5


def test_three_replicates_a_group():
    rng, total = np.random.default_rng(0), Counter()
    for _ in range(3):
        effects, sd = calibration.effects(rng, 3400, 0.1, 4), 0.7 * np.sqrt(4 / rng.chisquare(4, 3400))
        one, other = effects + sd * rng.normal(size=(3, 3400)), sd * rng.normal(size=(3, 3400))
        x, s = one.mean(0) - other.mean(0), np.sqrt((one.var(0, ddof=1) + other.var(0, ddof=1)) / 3)
        total += calibration.counted(fit_normal_means(x, s, df=4), effects)
    assert total["signs"] > 150
    assert_rates_kept(total)


@pytest.mark.parametrize("correlation", [0, 0.95])
@pytest.mark.parametrize(("truth", "fits"), [("sparse", 7), ("dense", 5), ("dense and weak", 4)])
def test_regression(truth, fits, correlation):
    total = calibration.regression(truth, correlation, fits)
    assert_rates_kept(total)
    assert total["sets"] > 10 or truth == "dense and weak"


@pytest.mark.parametrize(("g", "correlation"), [(None, 0), (None, 0.95), (PointNormal(), 0)])
def test_noise_is_not_called_real_in_regression(g, correlation):
    total = calibration.regression("null", correlation, 15, g, shape=(200, 40))
    assert total["fits_with_calls"] <= 1 and total["sets"] <= 1
    assert calibration.covered(total) > 0.95


def test_small_effects_in_far_more_columns_than_rows_are_covered():
    assert_covered(calibration.regression("dense", 0.5, 5, shape=(40, 600)))


def test_real_genotypes(shared):
    total = calibration.genotypes(np.load(shared / "reference/shrinkage/genotypes.npz")["X"], 6)
    assert total["sets"] >= 6 and total["signs"] >= 2
    assert_rates_kept(total)


def test_many_small_effects_are_predicted_nearly_as_well_as_by_ridge(shared):
    wheat, held = np.load(shared / "reference/shrinkage/wheat.npz"), np.arange(599) % 3 == 0
    X = wheat["X"]

    def explained(fitted):
        left = [np.var(y[held] - fitted(X[~held], y[~held]).predict(X[held])) for y in wheat["Y"].T]
        return 1 - np.mean(left) / wheat["Y"][held].var(axis=0).mean()

    assert explained(fit_regression) > 0.88 * explained(RidgeCV(np.logspace(0, 4, 20)).fit)


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("truth", calibration.TRENDS)
def test_trend_bands(truth, gaps):
    assert_covered(calibration.trend(truth, {"flat": 2, "steps": 4}.get(truth, 10), gaps))


def test_a_random_walk_is_not_taken_for_noise():
    """Exact maximum likelihood gives a noise variance of 1 and an error of 0.93."""
    rng = np.random.default_rng(0)
    walk = rng.normal(0, 3, 5000).cumsum()
    fit = fit_trend(walk + rng.normal(size=5000), 0)
    low, high = fit.interval()
    assert fit.residual_var < 1.3 and np.std(fit.fitted - walk) < 0.95
    assert np.mean((low < walk) & (walk < high)) > 0.93
