"""Declarations with a meaning that their writer hardly had in mind, and the ways out."""

import numpy as np
import pytest
from scipy import integrate, stats

import priorjit as pj

SINGULAR = "[[1 - 1/3, -1/3, -1/3], [-1/3, 1 - 1/3, -1/3], [-1/3, -1/3, 1 - 1/3]]"
MISTAKES = {
    "r = N([1, 2, 3], [0.3]*3)": "does not repeat",
    "n = 3\nr = N(n * [0.3], 1)": "does not repeat",
    "m = Mixture([5 + N(0, 1), N(0, 1)])": "new draw",
    "s = U(1, 2)\nm = Truncated(Mixture([0, -s * HalfNormal(1)]), low=-3)": "new draw",
    "x = U(0, 1)\ny = pdf(Mixture([5 + N(0, 1), N(0, 1)]), x)": "new draw",
    "k = U(0, 1, size=3)\ny = interp(0.5, k, [1, 2, 3])": "drawn in no order",
    "k = U(0, 1, size=20)\ny = U(0, 1)\nrequire y < interp(y, k, ones(20))": "drawn in no order",
    "a = U(0, 1)\nb = U(0, 1)\ny = interp(U(0, 1, size=9), [0, a, b, 1], [1, 2, 3, 4])": "drawn in no order",
    "a = N(0, 1, size=2)\nfactor a ~ MultivariateNormal([0, 0], eye(2))": "write out its log density",
    "a = N(0, 1)\nb = N(0, 1)\nfactor [a, b] ~ N(0, 1)": "put it in brackets",
    "a = N(0, 1)\nb = N(0, 1)\nfactor a, b ~ N(0, 1)": "several values in a list",
    "a = Mixture([VonMises(0, 2), VonMises(3, 2)]) {periodic}": "low=0",
    "a = Mixture([U(0, 360), U(-180, 180)]) {periodic}": "one whole circle",
    "a = Mixture([U(0, 2*pi), U(-pi, pi)]) {periodic}": "one whole circle",
    "m = U(0, 6)\na = Mixture([VonMises(m, 2), U(0, 2*pi)]) {periodic}": "one whole circle",
    "a = Truncated(VonMises(3, 2), -pi, pi) {periodic}": "one whole circle",
    f"z = MultivariateNormal([0, 0, 0], {SINGULAR})": "singular",
    f"z = MultivariateStudentT(4, [0, 0, 0], 1e20 * {SINGULAR})": "singular",
}


@pytest.mark.parametrize("text", MISTAKES)
def test_refused(text):
    with pytest.raises(pj.PriorError, match=MISTAKES[text]):
        pj.compile(text)


def test_a_shifted_draw_among_a_mixtures_parts_in_python():
    with pytest.raises(pj.PriorError, match="new draw"):
        pj.compile({"m": pj.Mixture([5 + pj.N(0, 1), pj.N(0, 1)])})


@pytest.mark.parametrize(
    "text",
    [
        "r = N([0.3] * 2.5 + [1, 2] * 3, 1)",
        "n = N(0, 1)^2\nm = Mixture([5 + n, N(0, 1)])",
        "k = Ordered(U(0, 1), 3)\ny = interp(0.5, k, [1, 2, 3])",
        "k = N(linspace(0, 1, 20), 1e-3)\ny = interp(0.5, k, ones(20))",
        "k = U(0, 1, size=20)\nrequire diff(k) > 0\ny = interp(0.5, k, ones(20))",
        "a = Mixture([VonMises(0, 2), U(0, 1), 0.5]) {periodic}",
        "m = U(0, 6)\na = Mixture([VonMises(m, 2), VonMises(m, 20)]) {periodic}",
        "m = U(0, 1)\na = Mixture([VonMises(m, 2), U(m - pi, m + pi)]) {periodic}",
        "a = Mixture([VonMises(1, 2, low=0), U(0, 6.2832)]) {periodic}",
        "z = MultivariateNormal([0, 0], [[1e-30, 0.999999999], [0.999999999, 1e30]])",
    ],
)
def test_their_neighbours_are_accepted(text):
    assert pj.compile(text).ndim > 0


@pytest.mark.parametrize("count", [3, 30])
def test_missing_data(count):
    def compiled(statement):
        y = np.where(np.arange(count) == 1, np.nan, np.arange(count))
        return pj.compile(f"a = N(0, 1, size={count})\n{statement}", data={"y": y})

    for statement in [
        "factor y ~ N(a, 1)",
        "factor y[i] ~ N(a[i], 1) for i in range(len(y))",
        "factor -sum((y - a)^2)",
        "require a < y and a[0] < 9",
        "b = cumsum(a * y)[2]",
        "b = a @ y",
    ]:
        with pytest.raises(pj.PriorError, match="(?s)`y` has NaN at entry 1.*line 2"):
            compiled(statement)
    for statement in [
        "factor where(y == y, logpdf(N(a, 1), y), 0)",
        "factor y[y == y] ~ N(a[y == y], 1)",
        "require y != y or a < y",
        "b = (a * y)[2:]",
        "b = cumsum(a * y)[0]",
    ]:
        assert compiled(statement).ndim == count


def test_a_dependent_covariance_that_is_singular():
    prior = pj.compile(f"s = U(1, 2)\nz = MultivariateNormal([0, 0, 0], s * {SINGULAR})")
    assert (prior.logpdf(np.c_[np.linspace(1, 2, 50), np.zeros((50, 3))]) == -np.inf).all()
    with pytest.raises(ValueError, match="positive definite"):
        prior.sample(50, 0)


@pytest.mark.parametrize(
    "law",
    [
        "FromPdf(v -> 1 + a*v, low=-1, high=1)",
        "FromCdf(v -> v + a*v*(1 - v), low=0, high=1)",
        "FromCdf(v -> v + where(v > 0.5, max(a - 1, 0), 0), low=0, high=1)",
    ],
)
def test_a_dependent_formula_that_is_no_distribution(law):
    prior = pj.compile(f"a = U(0, 2)\nx = {law}")
    assert np.isfinite(prior.logpdf(prior.transform(np.array([[0.5, 0.3], [0.1, 0.9]])))).all()
    with pytest.raises(ValueError, match="`x` in row 0.*negative"):
        prior.transform(np.array([[0.6, 0.3]]))
    with pytest.raises(ValueError, match="`x` in row 1.*negative"):
        prior.logpdf(np.array([[2.5, 0.3], [1.2, 0.3]]))


@pytest.mark.parametrize("mu", ["5.9", "U(-0.1, 11.9)"])
def test_von_mises_on_a_circle_of_ones_choice(mu):
    def mass(high):
        return integrate.quad(stats.vonmises(4, 5.9).pdf, 1, high)[0]

    prior = pj.compile(f"mu = {mu}\na = VonMises(mu, 4, low=1) {{periodic}}")
    u = np.c_[np.full(5, 0.5), [0, 0.01, 0.4, 0.99, 1]][:, -prior.ndim :]
    x = prior.transform(u)
    assert x[[0, -1], -1].tolist() == [1, 1 + 2 * np.pi]
    assert [mass(value) for value in x[:, -1]] == pytest.approx(u[:, -1], abs=1e-8)
    assert prior.grad_logpdf(x)[:, 0] * (-1) ** prior.ndim == pytest.approx(4 * np.sin(x[:, -1] - 5.9))
