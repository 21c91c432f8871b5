"""The manual's recipes for nutpie and walnutpie, on regressions whose posterior one integral gives."""

import functools
import resource

import numpy as np
import pytest
from numba import njit, typeof
from sampler_problem import WALNUTPIE
from scipy import stats

import priorjit as pj

WIDTH = 100  # of the coefficients' prior


@njit
def regression(x, gradient, data):
    design, y = data
    squares, noise = 0.0, x[-1]
    for i in range(len(y)):
        residual = y[i]
        for k in range(len(x) - 1):
            residual -= design[i, k] * x[k]
        for k in range(len(x) - 1):
            gradient[k] += residual * design[i, k] / noise**2
        squares += residual**2
    gradient[-1] = squares / noise**3 - len(y) / noise
    return -0.5 * squares / noise**2 - len(y) * np.log(noise)


@functools.cache
def simulated(kind):
    rng = np.random.default_rng(0)
    if kind == "unscaled":
        design = np.c_[np.ones(100), rng.normal(100, 15, 100)]
        y = design @ [26, 0.6] + rng.normal(0, 18, 100)
    elif kind == "correlated":
        design = 100 * (rng.normal(size=(100, 5)) + 2 * rng.normal(size=(100, 1)))
        y = design.sum(axis=1) + rng.normal(size=100)
    else:
        series = np.zeros(105)
        for t in range(5, 105):
            series[t] = series[t - 5 : t] @ [-0.3, 0, 0.1, 0.4, 0.7] + rng.normal(0, 0.15)
        design, y = np.column_stack([np.ones(100), *(series[k : k + 100] for k in range(5))]), series[5:]
    prior = pj.compile(f"b[i] = N(0, {WIDTH}) for i in range({design.shape[1]})\nnoise = HalfCauchy(2.5)")
    return prior, (design, y)


def exact_moments(design, y):
    """Given the noise, the coefficients are normal."""
    noise = np.sqrt(np.linalg.lstsq(design, y)[1][0] / len(y)) * np.linspace(0.6, 1.8, 400)
    precision = design.T @ design / noise[:, None, None] ** 2 + np.eye(design.shape[1]) / WIDTH**2
    covariance = np.linalg.inv(precision)
    b = covariance @ (design.T @ y) / noise[:, None] ** 2
    misfit = ((y - b @ design.T) ** 2).sum(1) / noise**2 + (b**2).sum(1) / WIDTH**2
    logs = -0.5 * (misfit + np.linalg.slogdet(precision)[1]) - len(y) * np.log(noise)
    weights, means = np.exp(logs - logs.max()) * stats.halfcauchy.pdf(noise, scale=2.5), np.c_[b, noise]
    mean, within = np.average(means, 0, weights), np.c_[np.diagonal(covariance, 0, 1, 2), 0 * noise]
    return mean, np.sqrt(np.average(within + (means - mean) ** 2, 0, weights))


def check(x, data):
    mean, sd = exact_moments(*data)
    assert (np.abs(x.mean(axis=0) - mean) < 0.2 * sd).all()
    np.testing.assert_allclose(x.std(axis=0), sd, rtol=0.15)


KINDS = pytest.mark.parametrize("kind", ["unscaled", "correlated", "autoregression"])


@KINDS
def test_starts_lie_within_the_posterior(kind):
    prior, data = simulated(kind)
    density, (mean, sd) = pj.samplers.log_density(prior, regression, data), exact_moments(*data)
    starts = density.starts(6, rng=0)
    assert (np.abs(density.columns(starts) - mean) < 5 * sd).all() and len(np.unique(starts[:, 0])) == 6
    assert (starts == density.starts(6, rng=0)).all()


@KINDS
def test_walnutpie(kind):
    from walnutpie import walnuts_pyfunc

    prior, data = simulated(kind)
    density = pj.samplers.log_density(prior, regression, data)
    chains = walnuts_pyfunc(density.cfunc, inits=density.starts(4, rng=0), seed=1, **WALNUTPIE)
    check(density.columns(np.concatenate(chains)), data)


@KINDS
def test_nutpie(kind):
    pytest.importorskip("nutpie")
    prior, data = simulated(kind)
    trace = pj.samplers.nutpie(prior, regression, data, seed=1, chains=2, progress_bar=False).posterior
    assert trace["b"].shape == (2, 1000, prior.ndim - 1)
    check(np.dstack([trace["b"], trace["noise"]]).reshape(2000, -1), data)


def test_nutpie_names_plates_by_their_indices():
    pytest.importorskip("nutpie")
    prior = pj.compile("x[i] = N(10 * i, 1) for i in range(1, 4)\ntotal = x[1] + x[3]")
    options = {"draws": 200, "chains": 1, "seed": 1, "progress_bar": False}
    trace = pj.samplers.nutpie(prior, njit(lambda x, gradient: 0.0), **options).posterior
    assert float(trace["x"].sel(x_dim_0=3).mean()) == pytest.approx(30, abs=0.4)
    assert (trace["total"] == trace["x"][..., 0] + trace["x"][..., 2]).all()


def test_other_data_and_another_prior_compile_nothing_new():
    (first, data), (second, other) = simulated("unscaled"), simulated("correlated")
    pj.samplers.log_density(first, regression, data)
    density, known = pj.samplers.log_density(second, regression, other), len(regression.signatures)
    z, gradient = np.full(second.ndim, 0.01), np.empty(second.ndim)
    expected = stats.norm.logpdf(other[1], other[0].sum(axis=1), density.columns(z)[-1]).sum()
    assert density(z, gradient) == pytest.approx(
        expected + 50 * np.log(2 * np.pi) + stats.norm.logpdf(z).sum()
    )
    assert known == 1 and typeof(density) == typeof(pj.samplers.log_density(first, regression, data))


def test_a_division_by_zero_is_a_rejected_point_even_in_a_helper():
    reciprocal = njit("float64(float64)")(lambda x: 1 / x)
    density = pj.samplers.log_density(pj.compile("x = N(0, 1)"), njit(lambda x: (reciprocal(x[0]), 0 * x)))
    gradient = np.ones(1)
    assert density(np.zeros(1), gradient) == -np.inf and gradient[0] == 0
    assert density(np.ones(1), gradient) == pytest.approx(1 + stats.norm.logpdf(1))


@njit
def scribbling(x, gradient):
    """Minus half the sum of squares. It refuses a negative first column, and leaves rubbish in `x`."""
    if x[0] < 0:
        raise ValueError("a negative column")
    value = -0.5 * (x * x).sum()
    for k in range(len(x)):
        gradient[k], x[k] = -x[k], np.nan
    return value


@pytest.mark.parametrize(
    "rest",
    [
        "b = LogNormal(a, 0.3)\nc = a * b",
        "b = LogNormal(a / 9, h, size=11)\nc = cumsum(b)",
        "b[0] = N(a, 1)\nb[i] = N(0.3 * a * sin(b[i - 1]), h) for i in range(1, 12)",
    ],
    ids=["scalars", "plate", "recurrence"],
)
def test_a_likelihood_sees_only_allowed_points_and_may_write_to_them(rest):
    prior = pj.compile(f"h = Hyper(1, low=0)\na = N(1, 1)\n{rest}\nrequire a > 0").at(h=0.4)
    density, free = pj.samplers.log_density(prior, scribbling, normalised=False), prior.without_constraints()

    def expected(z):
        return -0.5 * (free.from_normal(z) ** 2).sum(axis=-1) + stats.norm.logpdf(z).sum(axis=-1)

    z, gradient = np.linspace(-0.4, 0.9, prior.ndim), np.empty(prior.ndim)
    steps = 1e-6 * np.eye(prior.ndim)
    assert density(z, gradient) == pytest.approx(expected(z), rel=1e-13)
    np.testing.assert_allclose(gradient, (expected(z + steps) - expected(z - steps)) / 2e-6, rtol=1e-6)
    assert density(shared := z.copy(), shared) == density(z, gradient) and (shared == gradient).all()
    z[0] = -2
    assert density(z, gradient) == -np.inf and not gradient.any()


def test_an_exception_in_the_likelihood_comes_through_and_leaks_nothing():
    density = pj.samplers.log_density(pj.compile("x = N(0, 1, size=200000)"), scribbling)
    z, gradient = np.full(density.ndim, -1.0), np.empty(density.ndim)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for _ in range(200):  # each takes megabytes of scratch space
        with pytest.raises(ValueError, match="a negative column"):
            density(z, gradient)
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 100_000
