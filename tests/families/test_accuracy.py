"""The promised accuracy of quantiles, at seeded random arguments across each family's domain."""

import functools
import os

import mpmath as mp
import numpy as np
import pytest
import truth

import priorjit as pj
from priorjit.model.distributions import DISTRIBUTIONS

DRAWS = int(os.environ.get("PRIORJIT_TEST_DRAWS", 4))
SEED = int(os.environ.get("PRIORJIT_TEST_SEED", 0))
BY_QUADRATURE = ("VonMises",)


def size(rng, low=-6, high=6):
    return 10 ** rng.uniform(low, high)


def place(rng):
    return rng.choice([0, 1, -1]) * size(rng, -3, 3)


def window(rng):
    low = place(rng)
    return low, low + size(rng, -3, 6)


def angles(rng, low):
    ends = np.sort(rng.uniform(low, low + np.pi, 2))
    return tuple(np.where(rng.random(2) < 0.5, [low, low + np.pi], ends))


def triangle(rng):
    low, high = window(rng)
    return low, min(high, low + (high - low) * rng.choice([0, 1, rng.random(), 1e-9])), high


def power_law(rng):
    alpha = rng.choice([-1, -1 + place(rng) * 1e-8, rng.normal() * 3, rng.normal() * 100])
    low = 0 if alpha > -0.9 and rng.random() < 0.3 else size(rng)
    return alpha, low, np.inf if alpha < -1.1 and rng.random() < 0.3 else low + size(rng, -2, 20)


def cut_normal(rng):
    mu, sigma, start = place(rng), size(rng, -2, 2), rng.uniform(-60, 60) * rng.choice([1, 0.03])
    low, high = mu + sigma * start, mu + sigma * (start + size(rng, -6, 2))
    return [(mu, sigma, low, high), (mu - low, sigma, 0, np.inf), (mu, sigma, -np.inf, high)][rng.integers(3)]


def shape(rng):
    return size(rng, -2.5, 3)


ARGUMENTS = {
    "Uniform": window,
    "LogUniform": lambda rng: (low := size(rng, -200, 100), low * (1 + size(rng, -6, rng.choice([2, 200])))),
    "Sine": lambda rng: angles(rng, 0),
    "Cosine": lambda rng: angles(rng, -np.pi / 2),
    "LogNormal": lambda rng: (rng.normal() * 10, size(rng, -4, 1)),
    "SplitNormal": lambda rng: (place(rng), size(rng, -2, 2), size(rng, -2, 2)),
    "SkewNormal": lambda rng: (place(rng), size(rng, -2, 2), rng.normal() * size(rng, -1, 1.5)),
    "PowerLaw": power_law,
    "Pareto": lambda rng: (shape(rng), size(rng)),
    "GeneralizedPareto": lambda rng: (rng.choice([0, 1, -1]) * size(rng, -8, 1), 0, size(rng)),
    "Triangular": triangle,
    "ChiSquared": lambda rng: (shape(rng),),
    "StudentT": lambda rng: (size(rng, -1, 4), place(rng), size(rng)),
    "HalfStudentT": lambda rng: (size(rng, -1, 4), size(rng)),
    "VonMises": lambda rng: (rng.normal(), size(rng, -2, 2)),
    "TruncatedNormal": cut_normal,
    **dict.fromkeys(
        ["Normal", "Cauchy", "Laplace", "Logistic", "Gumbel"], lambda rng: (place(rng), size(rng))
    ),
    **dict.fromkeys(
        ["HalfNormal", "Rayleigh", "Maxwell", "HalfCauchy", "Exponential"], lambda rng: (size(rng),)
    ),
    **dict.fromkeys(["Gamma", "InverseGamma", "Weibull"], lambda rng: (shape(rng), size(rng))),
    **dict.fromkeys(["Beta", "BetaPrime", "Kumaraswamy"], lambda rng: (shape(rng), shape(rng))),
}


def call(name, arguments):
    return f"{name}({', '.join(map('{}={}'.format, DISTRIBUTIONS[name].signature, arguments))})"


def wrong_points(name, arguments, levels, values, tolerance):
    low, high = truth.CONTINUOUS[name][1](*arguments)
    spread = values[-1] - values[-2] if low < 0 else 0  # the quartiles come last
    function = functools.partial(truth.cdf, name, arguments=arguments)
    for u, x in zip(levels, values, strict=True):
        with mp.workdps(40 - int(np.log10(u))):
            inside = (
                float(low) - 1e-15 * (name == "VonMises") <= x <= float(high) + 1e-15 * (name == "VonMises")
            )
            if not (inside and truth.is_quantile(function, u, x, tolerance * max(abs(x), spread))):
                yield call(name, arguments), u, x


def test_every_continuous_family_is_covered():
    from priorjit.families.catalogue import FAMILIES

    assert set(ARGUMENTS) == {name for name, family in FAMILIES.items() if not family.whole} | {
        "TruncatedNormal"
    }


@pytest.mark.parametrize("name", ARGUMENTS)
def test_constant_arguments(name):
    rng = np.random.default_rng([SEED, *name.encode()])
    cases = [tuple(map(float, ARGUMENTS[name](rng))) for _ in range(DRAWS)]
    prior = pj.compile("\n".join(f"x{k} = {call(name, arguments)}" for k, arguments in enumerate(cases)))
    deepest = 1e-20 if name in BY_QUADRATURE else 1e-200  # where mpmath's own integral is still quick
    levels = [deepest, size(rng, -20, -3), rng.random(), 0.5, 1 - size(rng, -15, -3), 1 - 2**-53, 0.25, 0.75]
    values = prior.transform(np.repeat(levels, DRAWS).reshape(-1, DRAWS)).T
    tolerance = 1e-10 if name in BY_QUADRATURE else 1e-12
    assert not [
        miss
        for case, x in zip(cases, values, strict=True)
        for miss in wrong_points(name, case, levels, x, tolerance)
    ]


@pytest.mark.parametrize("name", ARGUMENTS)
def test_dependent_arguments(name):
    rng = np.random.default_rng([SEED + 1, *name.encode()])
    cases = [tuple(map(float, ARGUMENTS[name](rng))) for _ in range(DRAWS)]
    dependent = [call(name, [f"({value} + zero)" for value in case]) for case in cases]
    prior = pj.compile(
        "\n".join(["t = U(0, 1)", "zero = 0 * t", *map("x{0[0]} = {0[1]}".format, enumerate(dependent))])
    )
    levels = [1e-9, size(rng, -9, -2), rng.random(), 0.5, 1 - size(rng, -9, -2), 1 - 1e-9, 0.25, 0.75]
    values = prior.transform(np.repeat(levels, DRAWS + 1).reshape(-1, DRAWS + 1)).T[2:]
    tolerance = 1e-8 if name in BY_QUADRATURE else 1e-10
    assert not [
        miss
        for case, x in zip(cases, values, strict=True)
        for miss in wrong_points(name, case, levels, x, tolerance)
    ]

    beyond = prior.transform(np.repeat([0, 1e-300, 1e-30, 1 - 2**-53, 1], DRAWS + 1).reshape(5, -1)).T[2:]
    for case, x in zip(cases, beyond, strict=True):
        low, high = map(float, truth.CONTINUOUS[name][1](*case))
        assert (
            np.isfinite(x).all()
            and (x >= low - 1e-15 * abs(low)).all()
            and (x <= high + 1e-15 * abs(high)).all()
        )
