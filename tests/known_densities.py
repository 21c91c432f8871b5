"""Distributions of the shapes that posteriors take, each with its exact log density."""

from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from scipy.special import logsumexp


class Known(NamedTuple):
    draw: Any  # (rng, n) to rows
    logpdf: Any
    low: Any = None


def _correlated(d, rho):
    return stats.multivariate_normal(np.zeros(d), rho + (1 - rho) * np.eye(d))


def normal(d, rho):
    law = _correlated(d, rho)
    return Known(lambda rng, n: law.rvs(n, rng), law.logpdf)


def log_normal(d, rho=0.6):
    law = _correlated(d, rho)
    return Known(
        lambda rng, n: np.exp(2 * law.rvs(n, rng)),
        lambda x: law.logpdf(np.log(x) / 2) - np.log(2 * x).sum(axis=1),
    )


def student(d):
    law = stats.multivariate_t(np.zeros(d), 0.5 + 0.5 * np.eye(d), df=3)
    return Known(lambda rng, n: law.rvs(n, rng), law.logpdf)


def _given_first(first, others, d, low=None):
    """Each later column follows `others(x0)`."""

    def draw(rng, n):
        x = first.rvs((n, 1), rng)
        return np.c_[x, others(x).rvs((n, d - 1), rng)]

    return Known(draw, lambda x: first.logpdf(x[:, 0]) + others(x[:, :1]).logpdf(x[:, 1:]).sum(axis=1), low)


def peak_at_a_bound(d):
    return _given_first(
        stats.halfnorm(0, 0.05), lambda e: stats.norm(5 + 20 * e), d, [0] + [-np.inf] * (d - 1)
    )


def banana(d):
    return _given_first(stats.norm(), lambda x: stats.norm(x**2, 0.2), d)


def funnel(d):
    return _given_first(stats.norm(0, 3), lambda v: stats.norm(0, np.exp(v / 2)), d)


def ring(width):
    def draw(rng, n):
        points = np.exp(2j * np.pi * rng.random(n)) * rng.normal(1, width, n)
        return np.c_[points.real, points.imag]

    return Known(draw, lambda x: stats.norm.logpdf(r := np.hypot(*x.T), 1, width) - np.log(2 * np.pi * r))


def modes(d):
    weights, centres = [0.6, 0.3, 0.1], np.random.default_rng(d).normal(0, 10, (3, d))
    laws = [
        stats.multivariate_normal(c, s * _correlated(d, 0.5).cov)
        for c, s in zip(centres, [1, 0.2, 2], strict=True)
    ]

    def draw(rng, n):
        return np.array([law.rvs(n, rng) for law in laws])[rng.choice(3, n, p=weights), np.arange(n)]

    return Known(draw, lambda x: logsumexp([law.logpdf(x) for law in laws], 0, np.c_[weights]))


def beside(*parts):
    """Independent blocks, each a Known and its number of columns."""
    ends = np.cumsum([d for _, d in parts])[:-1]
    return Known(
        lambda rng, n: np.hstack([part.draw(rng, n) for part, _ in parts]),
        lambda x: sum(part.logpdf(y) for (part, _), y in zip(parts, np.hsplit(x, ends), strict=True)),
    )


SHAPES = {"long tails": log_normal, "t": student, "peak at a bound": peak_at_a_bound}
SHAPES |= {"banana": banana, "funnel": funnel, "modes": modes}
CASES = {f"{name}, {d}": shape(d) for name, shape in SHAPES.items() for d in (2, 5, 15)} | {
    "ring, 2": ring(0.05),
    "thin ring, 2": ring(0.01),
    "ring, 5": beside((ring(0.05), 2), (normal(3, 0.5), 3)),
    "ring, 15": beside((normal(13, 0.5), 13), (ring(0.05), 2)),
    "thin ridge, 3": normal(3, 0.999999),
    "long thin ridge, 2": log_normal(2, 0.9999),
}
