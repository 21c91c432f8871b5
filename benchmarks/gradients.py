"""`log_density` on a hierarchical model, against the same density written by hand in Numba."""

import math

import numpy as np
from harness import Result, best_times, report
from numba import njit

import priorjit as pj

CALLS = 200


@njit(fastmath=True, error_model="numpy")
def loglike_and_grad(x, gradient, y):
    effects, slopes, total = x[2:], gradient[2:], 0.0
    for i in range(len(y)):
        slopes[i] = y[i] - effects[i]
        total -= 0.5 * (y[i] - effects[i]) ** 2
    return total


def by_hand(y):
    @njit(fastmath=True, error_model="numpy")
    def density(z, gradient):
        mu, tau, scores, slopes = 5 * z[0], math.exp(z[1]), z[2:], gradient[2:]
        total, by_mu, by_tau = -0.5 * (z[0] ** 2 + z[1] ** 2), 0.0, 0.0
        for i in range(len(y)):
            residual = y[i] - mu - tau * scores[i]
            total -= 0.5 * (residual**2 + scores[i] ** 2)
            slopes[i] = tau * residual - scores[i]
            by_mu, by_tau = by_mu + residual, by_tau + residual * scores[i]
        gradient[0], gradient[1] = 5 * by_mu - z[0], tau * by_tau - z[1]
        return total - 0.5 * len(z) * math.log(2 * math.pi)

    return density


@njit
def repeated(density, z, gradient):
    total = 0.0
    for _ in range(CALLS):
        total += density(z, gradient)
    return total


def run():
    for groups in 10, 1000, 10_000:
        rng = np.random.default_rng(0)
        y, z, gradient = rng.normal(size=groups), rng.normal(size=groups + 2), np.empty(groups + 2)
        prior = pj.compile(f"mu = N(0, 5)\ntau = LogNormal(0, 1)\nb[i] = N(mu, tau) for i in range({groups})")
        densities = {"ours": pj.samplers.log_density(prior, loglike_and_grad, y), "hand": by_hand(y)}
        np.testing.assert_allclose(*(density(z, gradient) for density in densities.values()))
        calls = {name: lambda d=d, z=z, g=gradient: repeated(d, z, g) for name, d in densities.items()}
        times = best_times(calls)
        job = f"log_density, {groups:,} groups, one call"
        yield Result(job, times["ours"] / CALLS, times["hand"] / CALLS, "Numba by hand, fused", goal=0.5)


if __name__ == "__main__":
    report(run())
