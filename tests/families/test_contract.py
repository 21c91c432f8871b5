"""What every distribution owes: its maps agree with one another, and with mpmath's derivatives of its CDF."""

import functools
import math

import mpmath as mp
import numpy as np
import pytest
import truth
from scipy import integrate, special

import priorjit as pj
from priorjit.families.catalogue import FAMILIES
from priorjit.model.distributions import DISTRIBUTIONS

PARENTS = 4


def of_family(name, example):
    """Each argument is its example times a parent of its own."""
    keywords = list(DISTRIBUTIONS[name].signature)
    text = ", ".join(
        f"{keyword}={value} * t{k}" for k, (keyword, value) in enumerate(zip(keywords, example, strict=False))
    )
    return f"{name}({text})", lambda x, t: truth.cdf(
        name, x, [v * f for v, f in zip(example, t, strict=False)]
    )


def cut(cdf, x, low, high):
    return (cdf(x) - cdf(low)) / (cdf(high) - cdf(low))


def two_modes(x, t):
    return t[0] / 4 * truth.normal((x + t[1]) / t[2]) + (1 - t[0] / 4) * truth.cdf("Laplace", x, (2, t[3]))


CONTINUOUS = [of_family(name, family.example) for name, family in FAMILIES.items() if not family.whole]
COMBINED = [
    of_family("TruncatedNormal", (0.3, 0.5, -0.2, 1)),
    (
        "Truncated(Gamma(2 * t0, scale=t1), t2, 5 * t3)",
        lambda x, t: cut(lambda v: truth.gamma(v / t[1], 2 * t[0]), x, t[2], 5 * t[3]),
    ),
    ("Mixture([N(-t1, t2), Laplace(2, t3)], weights=[t0 / 4, 1 - t0 / 4])", two_modes),
    (
        "Truncated(Mixture([N(-t1, t2), Laplace(2, t3)], weights=[t0, 4 - t0]), high=3)",
        lambda x, t: two_modes(x, t) / two_modes(mp.mpf(3), t),
    ),
    ("Truncated(Tabulated([0, 1], [0, 1]), high=0.8 * t0)", lambda x, t: (x / (0.8 * t[0])) ** 2),
    (
        "FromPdf(v -> 1 / (v + t0), low=0, high=50 * t1)",
        lambda x, t: mp.log1p(x / t[0]) / mp.log1p(50 * t[1] / t[0]),
    ),
    (
        "FromPdf(v -> exp(-(v - t0)**2 / t1) * (v - t0)**(1.5 * t2 - 1), low=t0, high=inf)",
        lambda x, t: truth.gamma((x - t[0]) ** 2 / t[1], 0.75 * t[2]),
    ),
    (
        "FromCdf(v -> 1 - exp(-(v / t0)**(2 * t1)), low=0, high=inf)",
        lambda x, t: 1 - mp.exp(-((x / t[0]) ** (2 * t[1]))),
    ),
]
LINKED = [
    ("10**U(-2, 2 * t0)", lambda x, t: (mp.log10(x) + 2) / (2 * t[0] + 2)),
    ("t0 + t1 * N(0, 1)", lambda x, t: truth.normal((x - t[0]) / t[1])),
    ("exp(N(t0, 1) / t1) * t2", lambda x, t: truth.normal(mp.log(x / t[2]) * t[1] - t[0])),
    ("sqrt(Exponential(rate=t0))", lambda x, t: 1 - mp.exp(-t[0] * x * x)),
    ("-t0 / HalfNormal(1)", lambda x, t: mp.erf(-t[0] / x / mp.sqrt(2))),
    ("cos(U(pi, 5 * t0))", lambda x, t: (mp.pi - mp.acos(x)) / (5 * t[0] - mp.pi)),
    ("tanh(N(0, t0))", lambda x, t: truth.normal(mp.atanh(x) / t[0])),
    ("N(-7 * t0, 1)**3", lambda x, t: truth.normal(mp.sign(x) * mp.cbrt(abs(x)) + 7 * t[0])),
    ("-U(-3, -t0)**2", lambda x, t: (3 - mp.sqrt(-x)) / (3 - t[0])),
    ("log(U(1, 2)**t0)", lambda x, t: mp.exp(x / t[0]) - 1),
]
GROUPS = {
    "families": CONTINUOUS[:19],
    "more families": CONTINUOUS[19:],
    "combined": COMBINED,
    "linked": LINKED,
}


def slope(function, at):
    step = mp.mpf(10) ** -8
    return (function(at + step) - function(at - step)) / (2 * step)


def by_parent(function, t, k):
    return slope(lambda value: function([*t[:k], value, *t[k + 1 :]]), t[k])


def log_density(cdf, x, t):
    return mp.log(slope(lambda v: cdf(v, t), x))


@pytest.mark.parametrize("parents", [0, PARENTS], ids=["constant", "dependent"])
@pytest.mark.parametrize("group", GROUPS)
def test_contract(group, parents):
    cases = GROUPS[group]
    lines = [f"t{k} = {'U(0.96, 1.04)' if parents else 1}" for k in range(PARENTS)]
    prior = pj.compile("\n".join(lines + [f"x{k} = {text}" for k, (text, _) in enumerate(cases)]))
    assert prior.free == prior.names
    u = np.random.default_rng(1).uniform(0.001, 0.999, (8, prior.ndim))
    x, jacobians, log_pdf = prior.transform(u), prior.jacobian(u), prior.logpdf(prior.transform(u))

    assert np.allclose(prior.inverse(x), u, rtol=1e-9, atol=0)
    assert np.allclose(log_pdf, -np.linalg.slogdet(jacobians)[1], rtol=0, atol=1e-8)
    assert np.allclose(prior.from_normal(special.ndtri(u)), x, rtol=1e-10, atol=1e-11)

    gradient, parent_gradient = prior.grad_logpdf(x)[0], np.zeros(parents)
    total = -parents * math.log(0.08)
    with mp.workdps(32):
        t = [mp.mpf(value) for value in x[0, :parents]] or [mp.mpf(1)] * PARENTS
        for column, (text, cdf) in enumerate(cases, parents):
            value = mp.mpf(x[0, column])
            height = float(log_density(cdf, value, t))
            total += height
            assert float(cdf(value, t)) == pytest.approx(u[0, column], rel=1e-9), text
            assert jacobians[0, column, column] == pytest.approx(math.exp(-height), rel=1e-8), text
            expected = float(slope(functools.partial(log_density, cdf, t=t), value))
            assert gradient[column] == pytest.approx(expected, rel=1e-7, abs=1e-7), text
            for k in (k for k in range(parents) if f"t{k}" in text):
                expected = -0.08 * float(by_parent(functools.partial(cdf, value), t, k)) / math.exp(height)
                assert jacobians[0, column, k] == pytest.approx(expected, rel=1e-7, abs=1e-9), (text, k)
                parent_gradient[k] += float(by_parent(functools.partial(log_density, cdf, value), t, k))
            assert area(prior, u[0], column, log_pdf[0] - height) == pytest.approx(1, abs=1e-6), text
    assert log_pdf[0] == pytest.approx(total, abs=1e-8)
    assert gradient[:parents] == pytest.approx(parent_gradient, rel=1e-7, abs=1e-7)


def area(prior, u, column, log_others):
    """The integral of the density along one column, in pieces between its quantiles."""
    tails = np.geomspace(1e-8, 0.02, 60)
    points = np.tile(u, (520, 1))
    points[:, column] = np.r_[tails, np.linspace(0.021, 0.979, 400), 1 - tails[::-1]]
    edges = prior.transform(points)[:, column]

    def density(share):
        x = np.tile(prior.transform(u[None]), (len(share) * (len(edges) - 1), 1))
        x[:, column] = (edges[:-1, None] + np.diff(edges)[:, None] * share).ravel()
        return np.diff(edges) @ np.exp(prior.logpdf(x) - log_others).reshape(-1, len(share))

    return integrate.fixed_quad(density, 0, 1, n=6)[0]
