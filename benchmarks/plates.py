"""Whole plates and dense algebra. `PYMC_PYTHON` names the Python of an environment that has PyMC."""

import math
import os
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from harness import Result, best_times, compare, report
from numba import njit
from scipy import linalg, special, stats

import priorjit as pj

RNG = np.random.default_rng(0)
CALLS = 1000
GAUSSIAN_PROCESS = """
    amp = HalfNormal(1)
    length = U(0.5, 2)
    f = MultivariateNormal(zeros(len(d)), amp^2 * exp(-0.5 * d^2 / length^2) + 1e-3 * eye(len(d)))
"""


def loglike(x, gradient, y):
    effects, slopes, total = x[2:], gradient[2:], 0.0
    for i in range(len(y)):
        slopes[i] = y[i] - effects[i]
        total -= 0.5 * slopes[i] ** 2
    return total


def fused_by_hand(y, jit):
    @jit
    def density(z, gradient):
        angle = 0.25 * math.pi * math.erfc(-z[1] / math.sqrt(2))
        mu, tau = 5 * z[0], 5 * math.tan(angle)
        scores, slopes = z[2:], gradient[2:]
        total, by_mu, by_tau = -0.5 * (z[0] ** 2 + z[1] ** 2), 0.0, 0.0
        for i in range(len(y)):
            residual = y[i] - mu - tau * scores[i]
            total -= 0.5 * (residual**2 + scores[i] ** 2)
            by_mu += residual
            by_tau += residual * scores[i]
            slopes[i] = tau * residual - scores[i]
        speed = 2.5 * math.pi * math.exp(-0.5 * z[1] ** 2) / math.sqrt(2 * math.pi) / math.cos(angle) ** 2
        gradient[0], gradient[1] = 5 * by_mu - z[0], speed * by_tau - z[1]
        return total - 0.5 * len(z) * math.log(2 * math.pi)

    return density


@njit
def repeated(density, z, gradient):
    total = 0.0
    for _ in range(CALLS):
        total += density(z, gradient)
    return total


def pymc_seconds(y):
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder) / "y.npy", y)
        command = [os.environ["PYMC_PYTHON"], Path(__file__).with_name("pymc_peer.py"), path]
        return float(subprocess.check_output(command).split()[-1])


def hamiltonian(fastmath, groups=1000):
    """Each side is called from a compiled loop, as a sampler calls it."""
    jit = njit(fastmath=fastmath)
    y, z = RNG.normal(size=groups), RNG.normal(size=groups + 2)
    prior = pj.compile(f"mu = N(0, 5)\ntau = HalfCauchy(5)\nt[i] = N(mu, tau) for i in range({groups})")
    sides = {"ours": pj.samplers.log_density(prior, jit(loglike), data=y), "by hand": fused_by_hand(y, jit)}
    gradients = {name: np.empty_like(z) for name in sides}
    assert np.isclose(*(density(z, gradients[name]) for name, density in sides.items()))
    assert np.allclose(*gradients.values())
    times = best_times({name: partial(repeated, f, z, gradients[name]) for name, f in sides.items()})
    job, ours = f"log_density in @njit, {groups:,} groups", times["ours"] / CALLS
    job += ", fastmath in the user's code" if fastmath else ""
    yield Result(job, ours, times["by hand"] / CALLS, "one fused Numba function", 1 / 2.5)
    if "PYMC_PYTHON" in os.environ:
        yield Result(job, ours, pymc_seconds(y), "PyMC on Numba")


def log_normals(count=3000):
    prior = pj.compile(f"mu = N(0, 1)\ns = U(0.1, 1)\nx[i] = LogNormal(mu, s) for i in range({count})")

    def by_hand(u):
        x = special.ndtri(u)
        x[1] = 0.1 + 0.9 * u[1]
        x[2:] = np.exp(x[0] + x[1] * x[2:])
        return x

    u = RNG.random(prior.ndim)
    assert np.allclose(prior.transform(u), by_hand(u))
    job = f"{count:,} log-normals, transform, one point"
    yield compare(job, partial(prior.transform, u), {"NumPy by hand": partial(by_hand, u)}, 5)


def gaussian_process(count):
    t = np.sort(RNG.uniform(0, count / 10, count))
    d = abs(t[:, None] - t)
    prior, exponents = pj.compile(GAUSSIAN_PROCESS, {"d": d}), -0.5 * d**2

    def factor(amp, length):
        cov = np.exp(exponents / length**2)
        cov *= amp**2
        cov.flat[:: count + 1] += 1e-3
        return linalg.cholesky(cov.T, lower=True, overwrite_a=True, check_finite=False)

    def transform(u):
        amp, length = special.ndtri(0.5 + u[0] / 2), 0.5 + 1.5 * u[1]
        return np.r_[amp, length, factor(amp, length) @ special.ndtri(u[2:])]

    def logpdf(x):
        lower = factor(*x[:2])
        z = linalg.solve_triangular(lower, x[2:], lower=True, check_finite=False)
        constant = math.log(2 / 1.5) - 0.5 * (count + 1) * math.log(2 * math.pi)
        return constant - 0.5 * (x[0] ** 2 + z @ z) - np.log(np.diag(lower)).sum()

    u = RNG.random(prior.ndim)
    x = prior.transform(u)
    assert np.allclose(x, transform(u), atol=1e-6) and np.isclose(prior.logpdf(x), logpdf(x))
    step = np.r_[0, 1e-6, np.zeros(count)]
    assert np.isclose(prior.grad_logpdf(x)[1], (logpdf(x + step) - logpdf(x - step)) / 2e-6, rtol=1e-3)
    for job, ours, theirs in [("transform", prior.transform, transform), ("logpdf", prior.logpdf, logpdf)]:
        point = u if job == "transform" else x
        peers = {"NumPy with LAPACK": partial(theirs, point)}
        yield compare(f"Gaussian process of {count:,}, {job}, one point", partial(ours, point), peers)


def correlated(size=60, rows=20_000):
    cov, mean = stats.wishart(2 * size, np.eye(size)).rvs(random_state=0) / size, RNG.normal(size=size)
    prior = pj.compile("x = MultivariateNormal(mean, cov)", {"mean": mean, "cov": cov})
    whiten, constant = (
        np.linalg.inv(np.linalg.cholesky(cov)).T,
        stats.multivariate_normal(mean, cov).logpdf(mean),
    )

    def by_hand(x):
        z = (x - mean) @ whiten
        return constant - 0.5 * np.einsum("ij,ij->i", z, z)

    x = prior.sample(rows, 0)
    assert np.allclose(prior.logpdf(x), by_hand(x))
    job = f"MultivariateNormal of {size}, logpdf, {rows:,} rows"
    yield compare(job, partial(prior.logpdf, x), {"NumPy": partial(by_hand, x)})


def compile_time(count):
    start = time.perf_counter()
    prior = pj.compile(f"mu = N(0, 1)\ns = U(0.1, 1)\nx[i] = mu + i + s * N(0, 1) for i in range({count})")
    prior.transform(np.full(prior.ndim, 0.3))
    return time.perf_counter() - start


def run():
    yield from hamiltonian(fastmath=False)
    yield from hamiltonian(fastmath=True)
    yield from log_normals()
    for count in (300, 1000):
        yield from gaussian_process(count)
    yield from correlated()
    compile_time(10)
    for count in (100_000, 1_000_000):
        job = f"a plate of {count:,}, compile and first point, kernel cached"
        yield Result(job, min(compile_time(count) for _ in range(3)), count / 1e6, "the limit", 1)


if __name__ == "__main__":
    report(run())
