"""SciPy's distributions, compiled to tables; and the SciPy call that the catalogue gives for each family."""

import pickle

import numpy as np
import pytest
from scipy import stats

import priorjit as pj
from priorjit.families.catalogue import FAMILIES


class Wedge(stats.rv_continuous):
    def _pdf(self, x):
        return 2 * x

    def _cdf(self, x):
        return x * x


CONTINUOUS = [
    stats.gamma(2.5),
    stats.beta(0.5, 0.2, loc=0, scale=3),
    stats.t(1.5, 10, 0.1),
    stats.lognorm(10),
    stats.genextreme(0.3),
    stats.laplace_asymmetric(2, 1e6),
    stats.uniform(-2, 5),
    stats.truncnorm(40, 41),
    stats.trapezoid(0.2, 0.7),
    stats.vonmises(3, 1),
    stats.rv_histogram(([1, 3, 2], [0, 1, 2.5, 3]), density=False),
    Wedge(a=0, b=1)(),
]
DISCRETE = [
    stats.poisson(3),
    stats.nbinom(5, 0.01),
    stats.hypergeom(30, 12, 6),
    stats.dlaplace(0.8),
    stats.randint(-5, 10**9),
    stats.geom(1e-7),
    stats.rv_discrete(values=([1.5, 4, 9], [0.2, 0.5, 0.3]))(loc=1),
]
LEVELS = np.array([1e-6, 0.0123, 0.2345, 0.5001, 0.777, 0.99, 1 - 1e-6])[:, None]


@pytest.mark.parametrize("frozen", CONTINUOUS, ids=lambda d: type(getattr(d, "dist", d)).__name__)
def test_continuous(frozen):
    prior = pickle.loads(pickle.dumps(pj.compile({"x": frozen})))
    x, spread = prior.transform(LEVELS), np.ptp(frozen.ppf([0.25, 0.75])) * (frozen.support()[0] < 0)
    assert np.allclose(x, frozen.ppf(LEVELS), rtol=1e-8, atol=1e-8 * spread)
    assert np.allclose(prior.logpdf(x[1:5]), frozen.logpdf(x[1:5, 0]), rtol=0, atol=1e-8)
    assert np.allclose(prior.inverse(x[:5]), LEVELS[:5], rtol=1e-7)
    assert np.isfinite(prior.transform(np.array([[0.0], [1.0]]))).all()


@pytest.mark.parametrize("frozen", DISCRETE, ids=lambda d: type(d.dist).__name__)
def test_discrete(frozen):
    prior = pj.compile({"k": frozen})
    u = LEVELS * (1 + 3.3e-10)  # off the ties
    k = prior.transform(u)
    assert (k == frozen.ppf(u)).all()
    assert np.allclose(prior.logpdf(k), frozen.logpmf(k[:, 0]), rtol=0, atol=1e-8)
    assert np.isfinite(prior.logpdf(prior.transform(np.array([[0.0], [1.0]])))).all()


def test_scipys_newer_classes():
    cut, logged = stats.truncate(stats.Normal(), 1, 2), stats.exp(stats.Normal(mu=1, sigma=0.5))
    x = pj.compile({"a": cut, "b": logged}).transform(LEVELS.repeat(2, 1))
    assert np.allclose(
        x, np.c_[stats.truncnorm.ppf(LEVELS, 1, 2), stats.lognorm.ppf(LEVELS, 0.5, scale=np.e)], rtol=1e-8
    )


def test_one_table_serves_every_location_and_scale():
    frozen = [stats.gamma(2.5, k, k + 1) for k in range(5)] + [stats.gamma(3.5)]
    prior = pj.compile({"x": frozen})
    assert np.allclose(prior.transform(np.full(6, 0.3)), [each.ppf(0.3) for each in frozen], rtol=1e-8)
    assert len(prior.declaration.data) == 4  # the knots and coefficients of two shapes


def test_in_expressions_combinations_and_several_dimensions():
    declared = {
        "a": 1 + pj.draw(stats.gamma(2)),
        "b": pj.Truncated(stats.gamma(2), high=1),
        "n": stats.Normal(mu=3),
    }
    prior = pj.compile(declared | {("x", "y"): stats.multivariate_normal([0, 5])})
    gamma, z = stats.gamma(2), stats.norm.ppf(0.3)
    expected = [1 + gamma.ppf(0.3), gamma.ppf(0.3 * gamma.cdf(1)), 3 + z, z, 5 + z]
    assert prior.transform([0.3] * 5) == pytest.approx(expected, rel=1e-9)


def test_the_catalogue_names_the_same_distributions():
    families = [family for family in FAMILIES.values() if family.scipy]
    named = [dict(zip(family.arguments, family.example, strict=True)) for family in families]
    prior = pj.compile(
        {f.name: getattr(pj, f.name)(**arguments) for f, arguments in zip(families, named, strict=True)}
    )
    found = prior.transform(LEVELS[1:-1].repeat(prior.ndim, 1))
    for family, arguments, x in zip(families, named, found.T, strict=True):
        frozen = eval(family.scipy, {**vars(stats), "exp": np.exp}, arguments)
        assert np.allclose(x, frozen.ppf(LEVELS[1:-1, 0]), rtol=1e-9), family.name


class Outlying(stats.rv_continuous):
    """Nearly all of it is a standard normal; the rest is narrow, at `place`."""

    def _pdf(self, x, place):
        return (1 - 1e-6) * stats.norm.pdf(x) + 1e-6 * stats.norm.pdf(x, place, 1e-4)

    def _cdf(self, x, place):
        return (1 - 1e-6) * stats.norm.cdf(x) + 1e-6 * stats.norm.cdf(x, place, 1e-4)


class Jackpot(stats.rv_discrete):
    def _pmf(self, k):
        return (1 - 1e-6) * stats.poisson.pmf(k, 2) + 1e-6 * (k == 900)


def far_mixture(weight, far):
    return stats.Mixture([stats.Normal(), far], weights=[1 - weight, weight])


@pytest.mark.parametrize(
    ("distribution", "u", "x"),
    [
        (far_mixture(9e-5, stats.Normal(mu=500)), 1 - 4.5e-5, 500),
        (far_mixture(1e-30, stats.Normal(mu=-1e9)), 5e-31, -1e9),
        (far_mixture(1e-5, stats.Uniform(a=-301, b=-300)), 2.5e-6, -300.75),
        (Outlying()(500), 1 - 5e-7, 500),
        (Outlying()(0.777), (1 - 1e-6) * stats.norm.cdf(0.777) + 5e-7, 0.777),
        (stats.rv_histogram(([1e6 - 1, 0, 1], [0, 1, 1e5, 1e5 + 1]), density=False), 1 - 5e-7, 1e5 + 0.5),
        (Jackpot()(), 1 - 5e-7, 900),
    ],
)
def test_a_faint_part_is_found(distribution, u, x):
    assert pj.compile({"x": distribution}).transform([u])[0] == pytest.approx(x, rel=1e-8)


def test_a_part_that_cannot_be_found_is_an_error():
    class Hidden(Outlying):
        def _cdf(self, x, place):
            return stats.norm.cdf(x)

    with pytest.raises(pj.PriorError, match="pj.Mixture"):
        pj.compile({"x": Hidden()(500)})
