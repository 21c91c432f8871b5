"""Users' own priors, against quadrature."""

import pickle

import mpmath
import numpy as np
import pytest
import sympy as sp
from calibration import point_laplace
from scipy import stats

from priorjit.shrinkage import Ash, ShrinkagePrior, fit_normal_means, fit_regression, fit_trend, posterior
from priorjit.shrinkage.regression import sampling
from priorjit.shrinkage.regression.chain import GibbsChain

x, v, b, a, p = sp.symbols("x v b a p")


def Phi(z):
    return (1 + sp.erf(z / sp.sqrt(2))) / 2


def log_normal(variance, mean=0):
    return -sp.log(2 * sp.pi * variance) / 2 - (x - mean) ** 2 / (2 * variance)


def by_quadrature(estimate, error, null=0.6, rate=1.5):
    """The marginal, and a function that integrates f over the slab's part of the posterior."""
    mode = np.sign(estimate) * max(abs(estimate) - rate * error**2, 0)
    width = error if mode else min(error, 1 / rate)
    cuts = sorted({0, *(mode + width * k for k in (-60, -8, -2, 0, 2, 8, 60))})

    def density(t):
        return (1 - null) * rate / 2 * mpmath.exp(-rate * abs(t)) * mpmath.npdf(estimate, t, error)

    def integral(f, low=-np.inf, high=np.inf):
        points = np.unique(np.clip(cuts, low, high))
        return density(mode) * mpmath.quad(lambda t: f(t) * density(t) / density(mode), points)

    marginal = null * mpmath.npdf(estimate, 0, error) + integral(lambda t: 1)
    return marginal, lambda *arguments, **limits: integral(*arguments, **limits) / marginal


@pytest.mark.parametrize(("estimate", "error"), [(0.7, 1), (-4, 0.5), (9, 1), (2000, 1), (30, 6), (5e3, 1e4)])
def test_point_laplace_matches_quadrature(estimate, error):
    post = posterior(estimate, error, point_laplace())
    with mpmath.workdps(25):
        marginal, expect = by_quadrature(estimate, error)
        null, mean = 0.6 * mpmath.npdf(estimate, 0, error) / marginal, expect(lambda t: t)
        variance = expect(lambda t: (t - mean) ** 2) + null * mean**2
        wrong_sign = expect(lambda t: 1, **{"high" if estimate > 0 else "low": 0})
        low, high = map(float, post.interval(0.99))
        tails = [
            expect(lambda t: 1, high=low) + null * (low > 0),
            expect(lambda t: 1, low=high) + null * (high < 0),
        ]
        assert post.loglik == pytest.approx(float(mpmath.log(marginal)), rel=1e-13)
    assert post.mean == pytest.approx(float(mean), rel=1e-11)
    assert post.sd**2 == pytest.approx(float(variance), rel=1e-11)
    assert post.lfdr == pytest.approx(float(null), rel=1e-11, abs=1e-300)
    assert post.lfsr == pytest.approx(float(null + wrong_sign), rel=1e-8, abs=1e-300)
    for end, tail in zip((low, high), tails, strict=True):
        assert float(tail) == pytest.approx(0.005, rel=1e-8) if end else tail <= 0.005 <= tail + null


def test_point_laplace_draws_match_quadrature():
    draws = posterior(2, 1, point_laplace()).sample(10_000, seed=0)
    expect = by_quadrature(2, 1)[1]
    assert np.mean(draws != 0) == pytest.approx(float(expect(lambda t: 1)), abs=0.015)
    assert np.mean(draws > 1) == pytest.approx(float(expect(lambda t: 1, low=1)), abs=0.015)
    assert np.mean(draws < -0.2) == pytest.approx(float(expect(lambda t: 1, high=-0.2)), abs=0.005)


def test_point_laplace_gradient_and_limit():
    g, rows = point_laplace(), [(0.7, 1), (-4, 0.5), (3, 9)]

    def loglik(null, rate):
        return sum(mpmath.log(by_quadrature(*row, null, rate)[0]) for row in rows)

    with mpmath.workdps(20):
        h = mpmath.mpf(1e-6)
        expected = [loglik(0.6 + h, 1.5) - loglik(0.6 - h, 1.5), loglik(0.6, 1.5 + h) - loglik(0.6, 1.5 - h)]
    assert g.gradient(*np.transpose(rows))[1] == pytest.approx([float(each / (2 * h)) for each in expected])
    assert posterior(5, np.inf, g).sd == pytest.approx(np.sqrt(0.4 * 2) / 1.5)


@pytest.mark.parametrize("unit", [1.0, 1e-9])
def test_point_laplace_is_recovered_in_any_unit(unit):
    rng = np.random.default_rng(0)
    effects = rng.laplace(scale=4, size=20_000) * (rng.random(20_000) < 0.3)
    fit = fit_normal_means(unit * (effects + rng.normal(size=20_000)), unit, point_laplace())
    assert fit.converged
    assert fit.prior.parameters == pytest.approx({"p": 0.7, "a": 0.25 / unit}, rel=0.04)
    saved = pickle.dumps(fit)
    assert b"sympy" not in saved
    assert list(pickle.loads(saved).sd) == list(fit.sd)


def test_point_laplace_serves_regression_and_trends():
    rng = np.random.default_rng(1)
    X, coef = rng.normal(size=(100, 150)), np.r_[3, -2, 2, np.zeros(147)]
    y = X @ coef + rng.normal(size=100)
    fit, oracle = fit_regression(X, y, point_laplace()), np.linalg.lstsq(np.c_[X[:, :3], np.ones(100)], y)[0]
    assert fit.converged
    assert fit.coef == pytest.approx([*oracle[:3], *coef[3:]], abs=0.05)
    assert sorted(each.columns.tolist() for each in fit.credible_sets) == [[0], [1], [2]]
    steps = np.repeat([0.0, 4.0, 1.0], 60)
    assert list(fit_trend(steps + 0.3 * rng.normal(size=180), 0, point_laplace()).knots) == [60, 120]


def test_one_expression_is_split_so_that_it_cannot_underflow():
    density = p * sp.exp(log_normal(v)) + (1 - p) * sp.exp(log_normal(v + 4.0, a))
    post = posterior([0.5, 900], 1, ShrinkagePrior(sp.log(density), x, v, {p: (0.5, 0, 1), "a": 2}))
    slab = 1 / (1 + stats.norm.pdf(0.5) / stats.norm.pdf(0.5, 2, 5**0.5))
    assert post.mean == pytest.approx([slab * (0.8 * 0.5 + 0.4), 0.8 * 900 + 0.4], rel=1e-13)


def test_components_of_one_form_share_a_loop():
    sds = np.geomspace(0.013, 31, 30)
    g = ShrinkagePrior([(1 / 30, log_normal(v + sd**2)) for sd in sds], x, v)
    assert "part1_" not in g.source
    assert g.shrink([0.1, 5], 1) == pytest.approx(Ash(sds).shrink([0.1, 5], 1), rel=1e-13)


def test_signs_need_the_cdf_of_an_unknown_posterior():
    mass = Phi((x + a) / sp.sqrt(v)) - Phi((x - a) / sp.sqrt(v))
    uniform, truth = sp.log(mass / (2 * a)), stats.truncnorm(-2.5, 1.5, loc=0.5)
    bare = ShrinkagePrior(uniform, x, v, {a: (2, 0, None)})
    with pytest.raises(ValueError, match="lfsr cannot be had .* `cdf=`"):
        _ = posterior(0.5, 1, bare).lfsr
    with pytest.raises(ValueError, match="`s` is inf in row 1"):
        posterior([0.5, 1], [1, np.inf], bare)
    with pytest.raises(ValueError, match="undefined at row 1"):
        posterior([0.5, 100], 1, bare)
    far = stats.truncnorm(-14, -10, loc=12).mean()
    assert bare.shrink([12, -12], 1) == pytest.approx([far, -far], rel=1e-11)
    with pytest.raises(ValueError, match="only by its marginal"):
        bare.normal_components()
    cdf = (Phi((x + a) / sp.sqrt(v)) - Phi((x - b) / sp.sqrt(v))) / mass
    post = posterior(0.5, 1, ShrinkagePrior(uniform, x, v, {a: (2, 0, None)}, cdf=cdf, b=b))
    assert [post.mean, post.lfsr] == pytest.approx([truth.mean(), truth.cdf(0)])
    assert post.interval(0.8) == pytest.approx(truth.interval(0.8))
    assert stats.kstest(post.sample(3000, seed=0), truth.cdf).pvalue > 0.01
    assert "lfsr" not in posterior(0.5, 1, bare).table()


def test_a_point_mass_in_a_given_cdf_counts_towards_both_signs():
    step = sp.Piecewise((1, b >= 0), (0, True))
    slab = Phi((b - 4 * x / (v + 4)) / sp.sqrt(4 * v / (v + 4)))
    g = ShrinkagePrior([(0.9, log_normal(v), step), (0.1, log_normal(v + 4), slab)], x, v, b=b)
    estimates = np.array([-2, -0.5, 0.5, 2])
    wide = 0.1 * stats.norm.pdf(estimates, 0, 5**0.5)
    right_sign = wide / (wide + 0.9 * stats.norm.pdf(estimates)) * stats.norm.cdf(abs(estimates) * 0.8**0.5)
    assert posterior(estimates, 1, g).lfsr == pytest.approx(1 - right_sign)


@pytest.mark.parametrize(
    ("formula", "parameters", "message"),
    [
        (log_normal(v + a), {}, "`a` is neither x, v nor a parameter"),
        (log_normal(v), {a: 1}, "`a` appears in no formula"),
        (log_normal(v + a), {a: (-1, 0, None)}, "`a` in `parameters` must be between 0 and inf"),
        (log_normal(v + a), {a: (1, 2)}, r"needs \(start, low, high\)"),
        (log_normal(v**2 + 1), {}, "that v is the variance"),
        (sp.exp(log_normal(v)), {}, "that it is a logarithm"),
        ([(0.5, log_normal(v)), (0.7, log_normal(v + 1))], {}, "must sum to 1"),
        (sp.besselk(0, x + v), {}, "cannot use `besselk`"),
    ],
)
def test_mistakes_are_named(formula, parameters, message):
    with pytest.raises(ValueError, match=message):
        ShrinkagePrior(formula, x, v, parameters)


def test_text_is_never_evaluated():
    with pytest.raises(TypeError, match="SymPy expression"):
        ShrinkagePrior("-x**2 / (2*v)", x, v)
    odd = sp.Symbol("import os\n")
    assert "import os" not in ShrinkagePrior(log_normal(v + odd), x, v, {odd: (1, 0, None)}).source


def test_small_knots_that_share_a_bend_are_not_taken_for_noise():
    changes = np.zeros(500)
    changes[[100, 225, 400]] = 3, -5, 4
    noise = 0.4 * np.random.default_rng(0).normal(size=500)
    fit = fit_trend(changes.cumsum().cumsum().cumsum() / (500 / 6) ** 2 + noise, 2, point_laplace())
    assert fit.residual_var == pytest.approx(noise.var(), rel=0.05)


def test_nearly_collinear_columns_match_quadrature(monkeypatch):
    """The exact posterior is least squares' Student t, weighted by the Laplace density."""
    rng, t = np.random.default_rng(0), np.linspace(1, 2, 100)
    X = np.c_[t, t**2] - np.c_[t, t**2].mean(axis=0)
    y = X @ [8, -4] + 0.3 * rng.normal(size=100)
    best, squares = np.linalg.lstsq(X, y - y.mean())[:2]
    shape = np.linalg.inv(X.T @ X) * squares / 96
    grid = best + np.mgrid[-12:12:0.1, -12:12:0.1].reshape(2, -1).T @ np.linalg.cholesky(shape).T
    weights = stats.multivariate_t(best, shape, 96).pdf(grid) * np.exp(-1.5 * np.abs(grid).sum(axis=1))
    monkeypatch.setattr(GibbsChain, "learns_prior", False)
    monkeypatch.setattr(sampling, "_starting_prior", lambda *_: point_laplace())
    fit = fit_regression(X, y, point_laplace(), null_weight=1, sweeps=40_000)
    sd = np.sqrt(np.diag(np.cov(grid.T, aweights=weights)))
    assert (fit.coef - np.average(grid, 0, weights)) / sd == pytest.approx(0, abs=0.1)
    assert fit.coef_sd == pytest.approx(sd, rel=0.06)


def test_intervals_keep_the_sign_of_a_one_sided_prior():
    slab = sp.log(a) + a**2 * v / 2 - a * x + sp.log(Phi((x - a * v) / sp.sqrt(v)))
    g = ShrinkagePrior([(p, log_normal(v)), (1 - p, slab)], x, v, {p: (0.6, 0, 1), a: (1.5, 0, None)})
    rng = np.random.default_rng(0)
    low, high = fit_normal_means(rng.normal(size=500) + 5 * (np.arange(500) < 10), 1, g).interval()
    assert low.min() == 0 and np.median(high) > 0
