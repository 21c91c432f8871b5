"""Each family's quantile on a million values, with constant arguments and with a dependent one."""

import contextlib
import importlib
import math
import sys
import warnings

import numpy as np
from harness import BATCH_GOAL, compare, report
from jax_peer import called, jax, jnp
from scipy import special, stats
from scipy.stats import sampling

import priorjit as pj

PI = np.pi
COUNT = 1_000_000


def triangular(xp, sp, u, mode):
    return xp.where(u < mode / 4, xp.sqrt(4 * mode * u), 4 - xp.sqrt(4 * (4 - mode) * (1 - u)))


def truncated_normal(xp, sp, u, mu):
    low, high = sp.ndtr(-mu / 0.2), sp.ndtr((1 - mu) / 0.2)
    return mu + 0.2 * sp.ndtri(low + u * (high - low))


def split_normal(xp, sp, u, minus):
    total, left = minus + 0.4, u < minus / (minus + 0.4)
    return 1 + xp.where(left, minus, -0.4) * sp.ndtri(xp.where(left, u / minus, (1 - u) / 0.4) * total / 2)


# The declaration, its argument a, the quantile by hand, and a SciPy distribution where a peer needs one.
FAMILIES = [
    ("Uniform(1, a)", 4, lambda xp, sp, u, a: 1 + (a - 1) * u, None),
    ("LogUniform(1, a)", 50, lambda xp, sp, u, a: xp.exp(xp.log(a) * u), None),
    ("Sine(0, a)", 3, lambda xp, sp, u, a: xp.arccos(1 - u * (1 - xp.cos(a))), None),
    ("Cosine(0, a)", 1.5, lambda xp, sp, u, a: xp.arcsin(u * xp.sin(a)), None),
    ("Normal(2, a)", 0.3, lambda xp, sp, u, a: 2 + a * sp.ndtri(u), None),
    ("LogNormal(0, a)", 2, lambda xp, sp, u, a: xp.exp(a * sp.ndtri(u)), None),
    ("HalfNormal(a)", 2, lambda xp, sp, u, a: a * 2**0.5 * sp.erfinv(u), None),
    ("Rayleigh(a)", 2, lambda xp, sp, u, a: a * xp.sqrt(-2 * xp.log1p(-u)), None),
    ("Maxwell(a)", 2, lambda xp, sp, u, a: a * xp.sqrt(2 * sp.gammaincinv(1.5, u)), None),
    ("GeneralizedPareto(a)", 0.3, lambda xp, sp, u, a: xp.expm1(-a * xp.log1p(-u)) / a, None),
    ("TruncatedNormal(a, 0.2, 0, 1)", 0.3, truncated_normal, None),
    ("SplitNormal(1, a, 0.4)", 0.1, split_normal, None),
    ("SkewNormal(0, 1, a)", 4, None, stats.skewnorm(4)),
    (
        "PowerLaw(a, 1, 100)",
        -2.35,
        lambda xp, sp, u, a: (1 + u * (100 ** (a + 1) - 1)) ** (1 / (a + 1)),
        None,
    ),
    ("Pareto(a, 2)", 1.5, lambda xp, sp, u, a: 2 * (1 - u) ** (-1 / a), None),
    ("Triangular(0, a, 4)", 1, triangular, None),
    ("Cauchy(0, a)", 2, lambda xp, sp, u, a: a * xp.tan(PI * (u - 0.5)), None),
    ("Laplace(0, a)", 2, lambda xp, sp, u, a: -a * xp.sign(u - 0.5) * xp.log(2 * xp.minimum(u, 1 - u)), None),
    ("Logistic(0, a)", 2, lambda xp, sp, u, a: a * xp.log(u / (1 - u)), None),
    ("Gumbel(0, a)", 2, lambda xp, sp, u, a: -a * xp.log(-xp.log(u)), None),
    ("HalfCauchy(a)", 2, lambda xp, sp, u, a: a * xp.tan(PI / 2 * u), None),
    ("Exponential(scale=a)", 3, lambda xp, sp, u, a: -a * xp.log1p(-u), None),
    ("Gamma(a, scale=1)", 2.5, lambda xp, sp, u, a: sp.gammaincinv(a, u), None),
    ("InverseGamma(a, 1)", 3, lambda xp, sp, u, a: 1 / sp.gammainccinv(a, u), None),
    ("Weibull(a, 1)", 1.7, lambda xp, sp, u, a: (-xp.log1p(-u)) ** (1 / a), None),
    ("ChiSquared(a)", 3, lambda xp, sp, u, a: 2 * sp.gammaincinv(a / 2, u), None),
    ("Beta(a, 3)", 1.8, lambda xp, sp, u, a: sp.betaincinv(a, 3, u), None),
    ("BetaPrime(a, 3)", 1.8, lambda xp, sp, u, a: 1 / (1 / sp.betaincinv(a, 3, u) - 1), None),
    ("Kumaraswamy(a, 5.5)", 2.2, lambda xp, sp, u, a: (1 - (1 - u) ** (1 / 5.5)) ** (1 / a), None),
    ("StudentT(a)", 4.5, lambda xp, sp, u, a: sp.stdtrit(a, u), None),
    ("VonMises(0, a)", 4, None, stats.vonmises_line(4)),
    ("Bernoulli(a)", 0.3, lambda xp, sp, u, a: 1.0 * (u > 1 - a), stats.bernoulli(0.3)),
    (
        "DiscreteUniform(1, floor(a))",
        20.5,
        lambda xp, sp, u, a: xp.ceil(u * xp.floor(a)),
        stats.randint(1, 21),
    ),
    (
        "Categorical([a, 0.2, 0.8 - a])",
        0.5,
        lambda xp, sp, u, a: 1.0 * (u > a) + (u > a + 0.2),
        stats.binom(2, 0.4),
    ),
    ("Poisson(a)", 4.5, lambda xp, sp, u, a: xp.ceil(sp.pdtrik(u, a)), stats.poisson(4.5)),
    ("Binomial(40, a)", 0.3, lambda xp, sp, u, a: xp.ceil(sp.bdtrik(u, 40, a)), stats.binom(40, 0.3)),
]
NUMBA_STATS = {
    "Uniform": ("uniform", 1, 3),
    "Normal": ("norm", 2, 0.3),
    "LogNormal": ("lognorm", 2, 0, 1),
    "TruncatedNormal": ("truncnorm", 0, 1, 0.3, 0.2),
    "Laplace": ("laplace", 0, 2),
    "Exponential": ("expon", 0, 3),
    "StudentT": ("t", 4.5, 0, 1),
}


class Bell:
    def pdf(self, x):
        return math.exp(-x * x / 2)


def table_peer(frozen):
    """PINV's cost hardly depends on the distribution, and its set-up can take minutes, so one serves all."""
    if hasattr(frozen, "pmf") and hasattr(frozen.dist, "pmf"):
        return "UNU.RAN guide table", sampling.DiscreteGuideTable(frozen.pmf(np.arange(60))).ppf
    return "UNU.RAN PINV", sampling.NumericalInversePolynomial(Bell()).ppf


def constant(text, a, by_hand, frozen, u):
    prior, points = pj.compile(f"a = {a}\nx = {text}"), u[:, None]
    name, table = table_peer(frozen)
    yield compare(f"{text}, constant", lambda: prior.transform(points), {name: lambda: table(u)}, BATCH_GOAL)
    if by_hand:
        assert np.allclose(prior.transform(points[:999])[:, 0], by_hand(np, special, u[:999], a))
        peers = {"NumPy with scipy.special": lambda: by_hand(np, special, u, a)}
        with contextlib.suppress(AttributeError):  # JAX lacks the inverses of incomplete functions
            jitted = called(jax.jit(lambda u: by_hand(jnp, jax.scipy.special, u, a)), u)
            jitted()
            peers["JAX"] = jitted
        if text.partition("(")[0] in NUMBA_STATS:
            module, *values = NUMBA_STATS[text.partition("(")[0]]
            ppf = importlib.import_module(f"numba_stats.{module}").ppf
            peers["numba-stats"] = lambda: ppf(u, *map(float, values))
        yield compare(f"{text}, constant", lambda: prior.transform(points), peers, BATCH_GOAL, rounds=3)


def dependent(text, a, by_hand, frozen, u):
    low, high = sorted([0.96 * a, 1.04 * a])
    prior = pj.compile(f"a = U({low}, {high})\nx = {text}")
    points = np.random.default_rng(1).random((COUNT // 10 if by_hand else 200, 2))

    def peer():
        a = low + (high - low) * points[:, 0]
        return np.c_[
            a, by_hand(np, special, points[:, 1], a) if by_hand else frozen.dist.ppf(points[:, 1], a)
        ]

    assert np.allclose(prior.transform(points), peer())
    name = "NumPy with scipy.special" if by_hand else "scipy.stats"
    yield compare(
        f"{text}, dependent, {len(points):,} rows",
        lambda: prior.transform(points),
        {name: peer},
        BATCH_GOAL,
        rounds=3,
    )


def run(chosen=()):
    u = np.random.default_rng(0).random(COUNT)
    prior = pj.compile("x = U(0, 1)")
    yield compare(
        "the floor set by memory: Uniform(0, 1)", lambda: prior.transform(u[:, None]), {"a copy": u.copy}, 1
    )
    with warnings.catch_warnings(action="ignore"):
        for family in FAMILIES:
            if not chosen or family[0].partition("(")[0] in chosen:
                yield from constant(*family, u)
                yield from dependent(*family, u)


if __name__ == "__main__":
    report(run(sys.argv[1:]))
