import json
import tracemalloc

import numpy as np
import pytest
from scipy import optimize, stats

from priorjit.shrinkage import Ash, ConvergenceWarning, PointNormal, fit_normal_means, posterior
from priorjit.shrinkage.normal_means import search, weights


@pytest.fixture(scope="module")
def woba(shared):
    folder = shared / "reference" / "shrinkage"
    x, s = np.loadtxt(folder / "normal_means.csv", delimiter=",", skiprows=1).T
    return x, s, json.loads((folder / "normal_means.json").read_text())


def simulate(size, seed=0, df=3):
    rng = np.random.default_rng(seed)
    s = rng.uniform(0.5, 2, size)
    return 2 * rng.standard_t(df, size) * (rng.random(size) < 0.3) + s * rng.normal(size=size), s


@pytest.mark.parametrize(
    ("key", "g", "null_weight"),
    [("ash_ml", None, 1), ("ash_nullbiased", None, 10), ("point_normal", PointNormal(), 1)],
)
def test_the_reference(woba, key, g, null_weight):
    x, s, reference = woba
    fit, expected = fit_normal_means(x, s, g, null_weight), reference[key]
    assert fit.converged
    assert fit.loglik == pytest.approx(expected["loglik"], abs=1e-6)
    if g is None:
        assert fit.prior.sk == pytest.approx(reference["sk"], rel=1e-12)
    stored = PointNormal(expected["sparsity"], expected["s2"]) if g else Ash(reference["sk"], expected["w"])
    for post, tolerance in [(fit, 1e-6), (posterior(x, s, stored), 1e-11)]:
        for ours, theirs in [
            ("mean", "posterior_mean"),
            ("sd", "posterior_sd"),
            ("lfsr",) * 2,
            ("lfdr",) * 2,
        ]:
            assert getattr(post, ours)[:20] == pytest.approx(expected[theirs], abs=tolerance)


@pytest.mark.parametrize(("size", "df", "null_weight"), [(1, 3, 10), (7, 1, 1), (500, 1, 10), (50_000, 2, 1)])
def test_the_optimality_bound_holds_when_scipy_computes_it(size, df, null_weight):
    x, s = simulate(size, size, df)
    fit = fit_normal_means(x, s, null_weight=null_weight)
    w, sds = fit.prior.normal_components()
    densities = stats.norm.pdf(x[:, None], scale=np.hypot(s[:, None], sds))
    slopes = (1 / (densities @ w)) @ densities
    slopes[0] += (null_weight - 1) / max(w[0], 1e-300)
    assert fit.converged
    assert slopes.max() - (size + null_weight - 1) < 1e-6


@pytest.mark.parametrize(("seed", "null_weight"), [(0, 1), (1, 1), (2, 1), (3, 1), (0, 10), (3, 50)])
def test_point_normal_reaches_what_a_global_search_does(seed, null_weight):
    x, s = simulate(200, seed, df=1 + seed)

    def loss(point):
        slab = stats.norm.pdf(x, scale=np.sqrt(s**2 + np.exp(point[1])))
        loglik = np.log(point[0] * stats.norm.pdf(x, scale=s) + (1 - point[0]) * slab + 1e-300).sum()
        return -loglik - (null_weight - 1) * np.log(point[0] + 1e-300)

    best = optimize.differential_evolution(loss, [(0, 1), (-8, 14)], seed=0, tol=1e-6)
    fit = fit_normal_means(x, s, PointNormal(1.0, 1e-12), null_weight)
    assert loss([fit.prior.sparsity, np.log(fit.prior.s2)]) == pytest.approx(best.fun, abs=1e-4)


def test_a_small_fit_is_the_same_compiled_or_not(monkeypatch):
    fitted = []
    for plain_searches in (np.inf, 0):
        monkeypatch.setattr(search, "_PLAIN_SEARCHES", plain_searches)
        fitted.append(
            [list(fit_normal_means(*simulate(99, seed), PointNormal()).prior.w) for seed in range(9)]
        )
    assert fitted[0] == fitted[1]


def test_pure_noise_is_shrunk_to_nothing():
    x = 0.9 * np.random.default_rng(0).normal(size=2000)
    for g in (None, PointNormal()):
        fit = fit_normal_means(x, 1, g)
        assert fit.converged
        assert fit.loglik == pytest.approx(stats.norm.logpdf(x).sum(), abs=1e-5)


@pytest.mark.parametrize("g", [None, PointNormal()])
@pytest.mark.parametrize("unit", [1e-100, 1e4, 1e100])
def test_units_do_not_matter(g, unit):
    x, s = simulate(300)
    plain, scaled = fit_normal_means(x, s, g), fit_normal_means(x * unit, s * unit, g)
    assert scaled.mean / unit == pytest.approx(plain.mean, abs=1e-7)
    assert scaled.lfsr == pytest.approx(plain.lfsr, abs=1e-7)


def test_exact_and_uninformative_rows_stay_out():
    x, s = simulate(300)
    plain, padded = fit_normal_means(x, s), fit_normal_means([*x, 1e9, 1e9], [*s, 0, np.inf])
    assert list(padded.prior.sk) == list(plain.prior.sk)
    assert padded.mean == pytest.approx([*plain.mean, 1e9, 0])
    with pytest.raises(ValueError, match="nothing to learn"):
        fit_normal_means([1, 2], [0, np.inf])


def test_the_argument_is_left_alone_and_zero_weights_can_return():
    g = Ash([0, 3], [1, 0])
    assert fit_normal_means(*simulate(300), g).prior.w[1] > 0.1
    assert list(g.w) == [1, 0]


def test_an_unfinished_fit_says_so(monkeypatch):
    monkeypatch.setattr(weights, "_MOST_STEPS", 1)
    with pytest.warns(ConvergenceWarning):
        assert not fit_normal_means(*simulate(300)).converged


def test_there_is_no_matrix_of_rows_by_components():
    x, s = simulate(30_000)
    fit_normal_means(x, s)
    tracemalloc.start()
    fit = fit_normal_means(x, s)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.prior.k > 20
    assert peak < 6 * x.nbytes
