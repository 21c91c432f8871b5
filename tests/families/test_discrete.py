"""Discrete families and point masses, against SciPy."""

import numpy as np
import pytest
from scipy import stats

import priorjit as pj

CASES = {
    "Bernoulli(0.3 * t)": stats.bernoulli(0.3),
    "DiscreteUniform(-3 * t, 40 * t)": stats.randint(-3, 41),
    "Poisson(4.5 * t)": stats.poisson(4.5),
    "Poisson(0.001 * t)": stats.poisson(0.001),
    "Poisson(2e4 * t)": stats.poisson(2e4),
    "Binomial(12 * t, 0.3 * t)": stats.binom(12, 0.3),
    "Binomial(1e5 * t, 0.999 * t)": stats.binom(10**5, 0.999),
    "Categorical([0.5 * t, 0, 0.2, 0.3], values=[7, -5, 2, 3])": stats.rv_discrete(
        values=([2, 3, 7], [0.2, 0.3, 0.5])
    ),
    "Truncated(Poisson(3 * t), low=60, high=62.5)": stats.rv_discrete(
        values=([60, 61, 62], stats.poisson(3).pmf([60, 61, 62]) / stats.poisson(3).pmf([60, 61, 62]).sum())
    ),
    "Mixture([0, Binomial(2, 0.5)], weights=[t, 1])": stats.rv_discrete(
        values=([0, 1, 2], [5 / 8, 2 / 8, 1 / 8])
    ),
    "NegativeBinomial(2.5 * t, 0.01 * t)": stats.nbinom(2.5, 0.01),
    "NegativeBinomial(0.02 * t, 0.6)": stats.nbinom(0.02, 0.6),
    "Geometric(0.002 * t)": stats.geom(0.002),
}
CERTAIN = {
    "Bernoulli(t)": 1,
    "Bernoulli(1 - t)": 0,
    "Binomial(9, t)": 9,
    "Binomial(9, 1 - t)": 0,
    "Poisson(1 - t)": 0,
}
CERTAIN |= {"Binomial(1 - t, 0.5)": 0, "DiscreteUniform(4, 4 * t)": 4}
CERTAIN |= {"NegativeBinomial(3, t)": 0, "Geometric(t)": 1}


@pytest.fixture(scope="module", params=["t = 1", "t = 1 + 0 * s"], ids=["constant", "dependent"])
def prior(request):
    return pj.compile(
        "\n".join(
            ["s = U(0, 1)", *map("x{0[0]} = {0[1]}".format, enumerate([*CASES, *CERTAIN])), request.param]
        )
    )


def test_quantiles_masses_and_the_round_trip(prior):
    u = np.random.default_rng(0).random((300, prior.ndim))
    u[:3] = [[1e-12], [1 - 1e-12], [1e-100]]
    x = prior.transform(u)[:, : prior.ndim]
    log_mass = 0
    for column, (text, frozen) in enumerate(CASES.items(), 1):
        k, level = x[:, column], u[:, column]
        assert (frozen.cdf(k) >= level).all() and (frozen.cdf(k - 1) < level).all(), text
        log_mass += frozen.logpmf(k)
    assert (x[:, 1 + len(CASES) :] == list(CERTAIN.values())).all()
    assert np.allclose(prior.logpdf(x), log_mass, rtol=0, atol=1e-8)
    assert (prior.transform(prior.inverse(x[3:]))[:, 1 : prior.ndim] == x[3:, 1:]).all()
    assert prior.discrete == prior.free[1:]


def test_the_corners_are_on_the_support(prior):
    corners = prior.transform(np.array([[0.0], [1.0]]).repeat(prior.ndim, 1))
    assert np.isfinite(prior.logpdf(corners)).all()
    assert corners[0, 1:9].tolist() == [0, -3, 0, 0, 0, 0, 0, 2]


def test_off_the_lattice_there_is_no_mass(prior):
    x = np.tile(prior.transform(np.full((1, prior.ndim), 0.4)), (3 * len(CASES), 1))
    for column in range(len(CASES)):
        x[3 * column : 3 * column + 3, column + 1] += [0.5, -1e6, np.inf]
    assert (prior.logpdf(x) == -np.inf).all()


@pytest.mark.parametrize("weight", ["0.7", "0.7 + 0 * s"])
def test_a_point_mass_beside_a_density(weight):
    prior = pj.compile(f"s = U(1, 2)\nb = 0.1 + s * Mixture([0, N(0, 2)], weights=[{weight}, 0.3])")
    u = np.c_[np.full(7, 0.5), [1e-30, 0.1, 0.1500001, 0.5, 0.8499999, 0.9, 1 - 1e-12]]
    smooth = stats.norm(0, 3)
    expected = 0.1 + np.r_[smooth.ppf(u[:2, 1] / 0.3), 0, 0, 0, smooth.isf((1 - u[5:, 1]) / 0.3)]
    x = prior.transform(u)
    assert np.allclose(x[:, 1], expected, rtol=1e-11) and (x[2:5, 1] == 0.1).all()
    assert np.allclose(
        prior.logpdf(x), np.where(expected == 0.1, np.log(0.7), np.log(0.3) + smooth.logpdf(expected - 0.1))
    )


def test_a_scaled_count_keeps_its_mass():
    prior = pj.compile("x = 0.1 * Poisson(30) + 0.7\ny = Categorical([0.25, 0.75], values=[0.1, 0.35]) / 3")
    x = prior.sample(200, rng=0)
    expected = stats.poisson(30).logpmf(np.round((x[:, 0] - 0.7) * 10)) + np.log(
        np.where(x[:, 1] < 0.1, 0.25, 0.75)
    )
    assert np.allclose(prior.logpdf(x), expected)
    assert (prior.grad_logpdf(x) == 0).all()


def test_a_shrinkage_prior_is_a_distribution():
    prior = pj.compile({"b": pj.Ash(sk=[0, 0.5, 4], wk=[0.8, 0.15, 0.05], scaled=False)})
    u = np.array([1e-20, 0.01, 0.09, 0.95, 1 - 1e-9])
    x = prior.transform(u[:, None])[:, 0]
    tail = 0.15 * stats.norm.sf(abs(x) / 0.5) + 0.05 * stats.norm.sf(abs(x) / 4)
    assert np.allclose(tail, np.minimum(u, 1 - u), rtol=1e-10, atol=0)
    assert (prior.transform(np.array([[0.11], [0.5], [0.89]])) == 0).all()


def test_point_masses_that_are_neither_whole_nor_listed():
    prior = pj.compile("""
        s = U(0, 1)
        a = Truncated(Categorical([s / 2, 0.5, 0.5 - s / 2], values=[0.5, 2.5, 3]), low=1)
        b = Mixture([s, 2 * s])
        c = Mixture([Categorical([0.5, 0.5], values=[-0.5, 2]), U(0, 1)])
    """)
    u = np.c_[np.full(5, 0.5), np.array([0, 0.1, 0.5, 0.9, 1])[:, None].repeat(3, 1)]
    expected = [[2.5, 2.5, 2.5, 3, 3], [0.5, 0.5, 0.5, 1, 1], [-0.5, -0.5, 0.5, 2, 2]]
    x = prior.transform(u)
    assert np.allclose(x[:, 1:].T, expected, rtol=1e-14) and np.isfinite(prior.logpdf(x)).all()


def test_a_count_with_no_zeros_has_a_gradient_by_its_shape():
    def logpmf(n, p):
        return stats.nbinom.logpmf(4, n, p) - stats.nbinom.logsf(0, n, p)

    prior = pj.compile("n = U(0, 5)\np = U(0, 1)\nk = Truncated(NegativeBinomial(n, p), low=1)")
    slopes = [(logpmf(0.7 + a, 0.3 + b) - logpmf(0.7 - a, 0.3 - b)) / 2e-6 for a, b in 1e-6 * np.eye(2)]
    assert prior.grad_logpdf([0.7, 0.3, 4]) == pytest.approx([*slopes, 0], rel=1e-7)
