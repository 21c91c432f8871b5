"""Each of `prior.kernels` inside `@njit` code, against the same small prior written by hand in Numba."""

import math
from functools import partial

import numpy as np
from densities import LOG_RANGE, Small
from harness import BATCH_GOAL, GOAL, compare, report
from numba import njit
from numba_stats._special import ndtri
from scipy import special

import priorjit as pj

ROWS = 20_000
LOG_CONSTANT = -math.log(0.6 * LOG_RANGE * 2) - 1.5 * math.log(math.tau)
by_hand = njit(inline="always", error_model="numpy")


@by_hand
def ndtr(z):
    return 0.5 * math.erfc(-z / math.sqrt(2))


@by_hand
def bell(z):
    return math.exp(-0.5 * z * z) / math.sqrt(math.tau)


@by_hand
def transform(u, out):
    mu, tau = 2 + ndtri(u[2]), 2 * ndtri(0.5 + u[3] / 2)
    out[0], out[1] = 3.5 + 1.2 * u[0], 0.01 * math.exp(LOG_RANGE * u[1])
    out[2], out[3], out[4] = mu, tau, mu + tau * ndtri(u[4])


@by_hand
def from_normal(z, out):
    mu, tau = 2 + z[2], -2 * ndtri(ndtr(-z[3]) / 2)
    out[0], out[1] = 3.5 + 1.2 * ndtr(z[0]), 0.01 * math.exp(LOG_RANGE * ndtr(z[1]))
    out[2], out[3], out[4] = mu, tau, mu + tau * z[4]


@by_hand
def inverse(x, out):
    out[0], out[1] = (x[0] - 3.5) / 1.2, math.log(100 * x[1]) / LOG_RANGE
    out[2], out[3], out[4] = ndtr(x[2] - 2), math.erf(x[3] / math.sqrt(8)), ndtr((x[4] - x[2]) / x[3])


@by_hand
def logpdf(x):
    if not (3.5 <= x[0] <= 4.7 and 0.01 <= x[1] <= 100 and x[3] > 0):
        return -np.inf
    squares = (x[2] - 2) ** 2 + (x[3] / 2) ** 2 + ((x[4] - x[2]) / x[3]) ** 2
    return LOG_CONSTANT - math.log(x[1] * x[3]) - 0.5 * squares


@by_hand
def grad_logpdf(x, out):
    score = (x[4] - x[2]) / x[3]
    out[0], out[1], out[4] = 0, -1 / x[1], -score / x[3]
    out[2], out[3] = 2 - x[2] + score / x[3], (score**2 - 1) / x[3] - x[3] / 4


@by_hand
def pullback(u, g, out):
    half, last = ndtri(0.5 + u[3] / 2), ndtri(u[4])
    out[0], out[1] = 1.2 * g[0], 0.01 * LOG_RANGE * math.exp(LOG_RANGE * u[1]) * g[1]
    out[2], out[3] = (g[2] + g[4]) / bell(ndtri(u[2])), (g[3] + last * g[4]) / bell(half)
    out[4] = 2 * half * g[4] / bell(last)


@by_hand
def logpdf_with_hyper(h, x):
    if not (3.5 <= x[0] <= 4.7 and 0.01 <= x[1] <= 100 and x[3] > 0):
        return -np.inf
    squares = (x[2] - 2) ** 2 + (x[3] / h[0]) ** 2 + ((x[4] - x[2]) / x[3]) ** 2
    return LOG_CONSTANT - math.log(x[1] * x[3] * h[0] / 2) - 0.5 * squares


def each_row(function, name):
    def mapping(given, out):
        for i in range(len(given)):
            function(given[i], out[i])

    def density(x, out):
        for i in range(len(x)):
            out[i] = function(x[i])

    def with_two(u, g, out):
        for i in range(len(u)):
            function(u[i], g[i], out[i])

    def with_hyper(h, x, out):
        for i in range(len(x)):
            out[i] = function(h, x[i])

    return njit({"logpdf": density, "pullback": with_two, "with_hyper.logpdf": with_hyper}.get(name, mapping))


def run():
    rng, prior = np.random.default_rng(0), pj.compile(Small.text)
    tuned = pj.compile("width = Hyper(2, low=0)\n" + Small.text.replace("HalfNormal(2)", "HalfNormal(width)"))
    u, g = rng.random((ROWS, 5)), rng.normal(size=(ROWS, 5))
    x = prior.transform(u)
    for name, peer, *arrays in [
        ("transform", transform, u),
        ("from_normal", from_normal, special.ndtri(u)),
        ("inverse", inverse, x),
        ("logpdf", logpdf, x),
        ("grad_logpdf", grad_logpdf, x),
        ("pullback", pullback, u, g),
        ("with_hyper.logpdf", logpdf_with_hyper, np.array([1.7]), x),
    ]:
        *path, job = name.split(".")
        kernels, shape = (
            tuned.kernels.with_hyper if path else prior.kernels,
            ROWS if job == "logpdf" else u.shape,
        )
        theirs, expected, out = each_row(peer, name), np.empty(shape), np.empty(shape)
        theirs(*arrays, expected)
        for title, ours, goal in [
            (f"{name}, {ROWS:,} single points", each_row(getattr(kernels, job), name), GOAL),
            (
                f"{name}_batch, {ROWS:,} rows",
                getattr(kernels, f"{job}_batch"),
                BATCH_GOAL if peer is transform else GOAL,
            ),
        ]:
            ours(*arrays, out)
            assert np.allclose(out, expected)
            peers = {"Numba by hand": partial(theirs, *arrays, expected)}
            yield compare(f"small model, kernels.{title}", partial(ours, *arrays, out), peers, goal)


if __name__ == "__main__":
    report(run())
