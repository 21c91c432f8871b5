"""Hamiltonian Monte Carlo written wholly in Numba, on the eight schools of Rubin (1981)."""

import numpy as np
from numba import njit

import priorjit as pj

# On the standard-normal space, this centred declaration is sampled in its non-centred form.
prior = pj.compile("""
    mu       = N(0, 5)
    tau      = HalfCauchy(5)
    theta[i] = N(mu, tau) for i in range(8)
""")
effects = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
errors = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


@njit
def loglike_and_grad(x, gradient, data):
    effects, errors = data
    total = 0.0
    for i in range(8):
        residual = (effects[i] - x[2 + i]) / errors[i]
        total -= 0.5 * residual**2
        gradient[2 + i] = residual / errors[i]
    return total


density = pj.samplers.log_density(prior, loglike_and_grad, data=(effects, errors))


@njit
def hmc(density, z, rng, draws, warmup=1000, leaps=16):
    """A chain that starts at `z`. The warm-up tunes the step until 90% of the proposals are accepted."""
    chain, gradient, step = np.empty((draws, len(z))), np.empty(len(z)), 0.1
    for draw in range(-warmup, draws):
        trial, momentum = z.copy(), rng.standard_normal(len(z))
        size = step * (0.5 + rng.random())  # so that no trajectory keeps closing on itself
        energy = 0.5 * (momentum**2).sum() - density(trial, gradient)
        for _ in range(leaps):
            for k in range(len(z)):
                momentum[k] += 0.5 * size * gradient[k]
                trial[k] += size * momentum[k]
            value = density(trial, gradient)
            for k in range(len(z)):
                momentum[k] += 0.5 * size * gradient[k]
        acceptance = min(1.0, np.exp(energy + value - 0.5 * (momentum**2).sum()))
        if rng.random() < acceptance:
            z = trial
        if draw < 0:
            step *= np.exp(0.05 * (acceptance - 0.9))
        else:
            for k in range(len(z)):
                chain[draw, k] = z[k]
    return chain


def run(seed, draws=20_000):
    rng = np.random.default_rng(seed)
    return density.columns(hmc(density, density.starts(1, rng)[0], rng, draws))


if __name__ == "__main__":
    for name, values in zip(prior.names, run(seed=1).T, strict=True):
        print(f"{name:8} = {values.mean():.2f} +- {values.std():.2f}")
