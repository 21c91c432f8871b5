"""pdf, logpdf, cdf and quantile, against SciPy."""

import pickle

import numpy as np
import pytest
from scipy import integrate, special, stats

import priorjit as pj

LAWS = {
    "N(1, 2 * t)": stats.norm(1, 2),
    "Gamma(2.5 * t, scale=3)": stats.gamma(2.5, scale=3),
    "Truncated(Cauchy(0, t), low=0)": stats.halfcauchy(),
    "FromPdf(v -> v * exp(-v / t), 0, inf)": stats.gamma(2),
    "Tabulated([0, 1, 4], [0, 1, 0])": stats.triang(0.25, 0, 4),
    "Poisson(3 * t)": stats.poisson(3),
}


def expected(x, p):
    logs = [law.logpmf(x) if hasattr(law, "pmf") else law.logpdf(x) for law in LAWS.values()]
    return np.stack(
        [*logs, *np.exp(logs), *(f.cdf(x) for f in LAWS.values()), *(f.ppf(p) for f in LAWS.values())], -1
    )


def lines():
    calls = [
        f"{name}({law}, {at})"
        for name, at in [("logpdf", "x"), ("pdf", "x"), ("cdf", "x"), ("quantile", "p")]
        for law in LAWS
    ]
    return [f"y{k} = {call}" for k, call in enumerate(calls)]


@pytest.mark.parametrize("parent", ["t = 1", "t = 1 + 0 * p"], ids=["constant", "dependent"])
def test_values(parent):
    prior = pj.compile("\n".join(["x = U(-1, 7)", "p = U(0, 1)", *lines(), parent]))
    u = np.c_[[0.01, 0.2, 0.375, 0.5, 0.99], [1e-8, 0.1, 0.5, 0.8, 1 - 1e-8]]
    x = prior.transform(u)
    assert x[:, 2:26] == pytest.approx(expected(x[:, 0], x[:, 1]), rel=1e-8, abs=0)


def test_constants_are_folded():
    constants = pj.compile(
        "\n".join(["a = U(0, 1)", "t = 1", "x = [2, 3]", "p = [0.3, 0.975]", *lines()])
    ).constants
    found = np.transpose([constants[f"y{k}"] for k in range(24)])
    assert found == pytest.approx(expected(np.array([2, 3]), np.array([0.3, 0.975])), rel=1e-9)


def test_a_copula_keeps_both_tails_and_has_a_gradient():
    text = "k = U(1, 3)\ng = N(0, 1)\na = quantile(Gamma(k, scale=1), ndtr(g))\nc = cdf(Gamma(k, scale=1), a)"
    prior = pj.compile(text)
    assert prior.free == ("k", "g")
    found = prior.from_normal([[0, -20], [0, 20]])[:, 2]
    assert found == pytest.approx(
        [f(special.ndtr(-20), 2) for f in (stats.gamma.ppf, stats.gamma.isf)], rel=1e-9, abs=0
    )
    by_shape = (stats.gamma.ppf(0.3, 2 + 1e-5) - stats.gamma.ppf(0.3, 2 - 1e-5)) / 1e-5
    slopes = [[by_shape, 1 / stats.gamma.pdf(stats.gamma.ppf(0.3, 2), 2)], [0, 1]]
    assert prior.jacobian([0.5, 0.3])[2:] == pytest.approx(np.array(slopes), abs=1e-7)


@pytest.mark.parametrize("centre", ["34", "U(30, 38)"])
def test_a_mixture_of_shapes(centre):
    def height(v):
        return special.expit(v - 8) * (
            0.9 * stats.truncpareto.pdf(v, 2, 16, scale=5) + 0.1 * stats.norm.pdf(v, 34, 1e-3)
        )

    text = (
        "FromPdf(v -> expit(v - 8) * (0.9 * pdf(PowerLaw(-3, 5, 80), v) + 0.1 * pdf(N(mu, 1e-3), v)), 5, 80)"
    )
    prior = pj.compile(f"mu = {centre}\nm = {text}")
    total = integrate.quad(height, 5, 80, points=[33.99, 34, 34.01], epsabs=0, epsrel=1e-11)[0]
    x = np.array([[34, 6], [34, 34.001], [34, 70]])[:, -prior.ndim :]
    assert prior.logpdf(x) == pytest.approx(
        np.log(height(x[:, -1]) / total / 8 ** (prior.ndim - 1)), abs=1e-8
    )


def test_a_soft_factor_on_a_plate_in_both_forms():
    means = np.arange(9.0)
    text = pj.compile("s = U(1, 2)\nx = N(0, 9, size=9)\nfactor x ~ N(means, s)", data={"means": means})
    s, x = pj.U(1, 2), pj.N(0, 9, size=9)
    python = pj.compile({"s": s, "x": x}, factors=[pj.logpdf(pj.N(means, s), x)])
    point = np.r_[1.5, means[::-1]]
    for prior in text, pickle.loads(pickle.dumps(python)):
        assert prior.log_factor(point) == pytest.approx(stats.norm.logpdf(point[1:], means, 1.5).sum())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("pdf(x, 1)", "a call of a distribution"),
        ("pdf(N(0, 1))", "needs `x`"),
        ("cdf(Dirichlet([1, 1]), x)", "one dimension.*Dirichlet"),
        ("quantile(N(0, 1), 2)", "between 0 and 1"),
        ("logpdf(N(0, -1), x)", "must be positive"),
        ("pdf(N([0, 1], 1), [x, x, x])", r"\(3,\) and \(2,\)"),
        ("Truncated(N(0, 1, size=3), 0)", "on the outer call"),
        ("Ordered([N(0, 1), U(0, 1)], 2)", "require a < b"),
        ("Truncated(MultivariateNormal([0, 0], eye(2)), low=0)", "write a `require`"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(pj.PriorError, match=message):
        pj.compile(f"x = N(0, 1)\ny = {call}")


def test_a_bad_row_is_an_error():
    prior = pj.compile("x = N(0, 1)\na = quantile(U(0, 1), x + 1)\nb = pdf(N(0, x + 0.5), 0)")
    for u, name in (0.9, "a"), (special.ndtr(-0.7), "b"):
        with pytest.raises(ValueError, match=f"`{name}`.*undefined"):
            prior.transform([u])


def test_the_density_of_a_von_mises_takes_any_angle():
    prior = pj.compile("""
        a = U(-10, 10)
        one = logpdf(VonMises(0, 4), a)
        two = logpdf(Mixture([VonMises(0, 4), VonMises(3, 2, low=0)], weights=[1, 3]), a)
        three = pdf(Mixture([VonMises(1, 4), U(0, 2 * pi)]), a)
    """)
    u = np.r_[np.linspace(0, 1, 41), 0.5 + np.pi / 20][:, None]
    a, *found = prior.transform(u).T
    first, second, third = (stats.vonmises(kappa, mu).pdf(a) for mu, kappa in [(0, 4), (3, 2), (1, 4)])
    wanted = np.log(first), np.log((first + 3 * second) / 4), (third + stats.uniform(0, 2 * np.pi).pdf(a)) / 2
    assert np.allclose(found, wanted, rtol=1e-9)
    assert np.allclose(prior.pullback(u, [0, 1, 0, 0])[:, 0], -80 * np.sin(a), atol=1e-8)
