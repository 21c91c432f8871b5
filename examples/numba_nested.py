"""A nested sampler written wholly in Numba, on a prior's `transform` kernel."""

import numpy as np
from numba import njit
from scipy import stats

import priorjit as pj

prior = pj.compile("""
    mean     = N(0, 5)
    group[i] = mean + N(0, 2) for i in range(4)
""")
measured, noise = np.array([1.2, 3.9, -0.4, 2.5]), 0.5


@njit
def loglike(x):
    total = 0.0
    for i in range(len(measured)):
        total -= 0.5 * ((x[1 + i] - measured[i]) / noise) ** 2 + np.log(noise * np.sqrt(2 * np.pi))
    return total


@njit
def walk(transform, loglike, live, values, worst, x, rng, steps):
    """Replace the worst live point: copy another, and move it about above the worst one's likelihood."""
    count, ndim = live.shape
    threshold, start = values[worst], (worst + rng.integers(1, count)) % count
    u, value, trial = live[start].copy(), values[start], np.empty(ndim)
    for _ in range(steps):
        # The gap between two live points has the size and the shape of the region that is left.
        a, b, scale = int(count * rng.random()), int(count * rng.random()), rng.random()
        for k in range(ndim):
            trial[k] = u[k] + scale * (live[a, k] - live[b, k])
        if transform(trial, x) == 0:  # outside the cube, the status is not 0
            trial_value = loglike(x)
            if trial_value > threshold:
                u, trial, value = trial, u, trial_value
    values[worst] = value
    for k in range(ndim):
        live[worst, k] = u[k]


@njit
def nested_sampling(transform, loglike, ndim, columns, rng, count=500, steps=25):
    """The log evidence and its standard error."""
    live, values, x = rng.random((count, ndim)), np.empty(count), np.empty(columns)
    for i in range(count):
        transform(live[i], x)
        values[i] = loglike(x)

    log_evidence, log_volume, variance = -np.inf, 0.0, 0.0
    while values.max() + log_volume > log_evidence - 7:  # until under 0.1% of the evidence can be left
        worst = values.argmin()
        log_weight = values[worst] + log_volume + np.log(-np.expm1(-1 / count))
        log_evidence = np.logaddexp(log_evidence, log_weight)
        log_volume -= 1 / count
        # Each step adds 1 / count**2 to the variance of the log volume; average that over the posterior.
        variance += np.exp(log_weight - log_evidence) * (-log_volume / count - variance)
        walk(transform, loglike, live, values, worst, x, rng, steps)
    return log_evidence, np.sqrt(variance)


def exact_log_evidence():
    covariance = 5**2 + (2**2 + noise**2) * np.eye(4)
    return stats.multivariate_normal(np.zeros(4), covariance).logpdf(measured)


def run(seed):
    rng = np.random.default_rng(seed)
    return nested_sampling(prior.kernels.transform, loglike, prior.ndim, len(prior.names), rng)


if __name__ == "__main__":
    print("log evidence: {:.2f} +- {:.2f}".format(*run(seed=1)))
    print(f"closed form:  {exact_log_evidence():.2f}")
