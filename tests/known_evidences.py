"""Hard posteriors whose evidence is known, from a closed form or from quadrature. Benchmarks use them too."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy import integrate, special, stats

LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)


class Problem(NamedTuple):
    declaration: str
    loglike: Callable
    log_evidence: float


def box(ndim, low, high):
    return f"x[i] = U({low}, {high}) for i in range({ndim})"


@njit
def correlated_normal(x):
    """Neighbours have the correlation 0.9, and each has the standard deviation 0.5."""
    total = -0.5 * ((x[0] - 1) / 0.5) ** 2
    for k in range(1, len(x)):
        total -= 0.5 * (x[k] - 1 - 0.9 * (x[k - 1] - 1)) ** 2 / (0.25 * 0.19)
    return total - len(x) * (LOG_ROOT_2PI + math.log(0.5)) - 0.5 * (len(x) - 1) * math.log(0.19)


@njit
def rosenbrock(x):
    total = 0.0
    for k in range(len(x) - 1):
        total -= 100 * (x[k + 1] - x[k] ** 2) ** 2 + (1 - x[k]) ** 2
    return total


def rosenbrock_evidence(ndim):
    """Each term ties two neighbours, so the integral is a product of matrices."""
    x, step = np.linspace(-5, 5, 2001, retstep=True)
    ties, inner = np.exp(-100 * (x - x[:, None] ** 2) ** 2 - (1 - x[:, None]) ** 2), np.ones(len(x))
    for _ in range(ndim - 1):
        inner = integrate.trapezoid(ties * inner, dx=step) / 10
    return math.log(integrate.trapezoid(inner, dx=step) / 10)


@njit
def egg_box(x):
    return (2 + math.cos(x[0] / 2) * math.cos(x[1] / 2)) ** 5


def egg_box_evidence():
    wave = np.cos((np.arange(1000) + 0.5) * np.pi / 200)
    return special.logsumexp((2 + np.outer(wave, wave)) ** 5) - 2 * math.log(len(wave))


@njit
def log_ball(x, centre, width):
    total = 0.0
    for value in x:
        total += (value - centre) ** 2
    return -0.5 * total / width**2 - len(x) * (LOG_ROOT_2PI + math.log(width))


@njit
def unequal_peaks(x):
    two = np.logaddexp(math.log(0.6) + log_ball(x, -2.5, 0.3), math.log(0.3) + log_ball(x, 0.5, 0.2))
    return np.logaddexp(two, math.log(0.1) + log_ball(x, 3.0, 0.25))


@njit
def broad_and_narrow_peak(x):
    return np.logaddexp(log_ball(x, -2.0, 0.3), log_ball(x, 2.0, 0.12)) - math.log(2)


@njit
def funnel(x):
    """Neal's: the first column is the log of the others' variance."""
    return log_ball(x[:1], 0.0, 3.0) + log_ball(x[1:], 0.0, math.exp(x[0] / 2))


def funnel_evidence(ndim):
    def inside(v):
        return stats.norm.pdf(v, 0, 3) * special.erf(15 / math.exp(v / 2) / math.sqrt(2)) ** (ndim - 1)

    return math.log(integrate.quad(inside, -15, 15)[0]) - ndim * math.log(30)


@njit
def spike_on_a_plateau(x):
    return np.logaddexp(0.0, log_ball(x, 0.0, 0.01))


@njit
def spike_on_a_hill(x):
    """Skilling's. The spike holds nearly all of the evidence, and no power below 1 feels it."""
    return np.logaddexp(log_ball(x, 0.0, 0.1), math.log(100) + log_ball(x, 0.0, 0.01))


PROBLEMS = {
    "correlated normal, 30-d": Problem(box(30, -5, 5), correlated_normal, -30 * math.log(10)),
    "Rosenbrock, 2-d": Problem(box(2, -5, 5), rosenbrock, rosenbrock_evidence(2)),
    "Rosenbrock, 6-d": Problem(box(6, -5, 5), rosenbrock, rosenbrock_evidence(6)),
    "egg box, 2-d": Problem(box(2, 0, "10*pi"), egg_box, egg_box_evidence()),
    "unequal peaks, 8-d": Problem(box(8, -5, 5), unequal_peaks, -8 * math.log(10)),
    "broad and narrow peak, 8-d": Problem(box(8, -5, 5), broad_and_narrow_peak, -8 * math.log(10)),
    "funnel, 10-d": Problem(box(10, -15, 15), funnel, funnel_evidence(10)),
}
SPIKES = {
    "spike on a plateau, 2-d": Problem(box(2, -0.5, 0.5), spike_on_a_plateau, math.log(2)),
    "spike on a plateau, 4-d": Problem(box(4, -0.5, 0.5), spike_on_a_plateau, math.log(2)),
    "spike on a plateau, 10-d": Problem(box(10, -0.5, 0.5), spike_on_a_plateau, math.log(2)),
    "spike on a hill, 12-d": Problem(box(12, -0.5, 0.5), spike_on_a_hill, math.log(101)),
    "spike on a hill, 20-d": Problem(box(20, -0.5, 0.5), spike_on_a_hill, math.log(101)),
}
