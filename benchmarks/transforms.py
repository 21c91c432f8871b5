"""Whole priors through `transform` and from `@njit` code, against the same priors written by hand."""

import math
from functools import partial
from pathlib import Path

import numpy as np
from harness import BATCH_GOAL, compare, report, transform_goal
from jax_peer import called, jax, jnp
from numba import njit, prange
from numba_stats._special import ndtri as numba_ndtri
from scipy import signal, special

import priorjit as pj

WORKLOADS = Path(__file__).parent.parent / "tests" / "workloads"
RNG = np.random.default_rng(0)
SAMPLES = np.r_[RNG.uniform(0, 3, 2000), RNG.normal(3, 0.2, 2000)]
COUNTS, EDGES = np.histogram(SAMPLES, 64)
CUMULATIVE = np.r_[0, np.cumsum(COUNTS)] / len(SAMPLES)
LOG_RANGE = math.log(1e4)


def notebook_columns(xp, ndtri, u):
    z = ndtri(u[..., 2:7])
    p0, rest = 2 + z[..., 3], xp.sqrt(1 - u[..., 8])
    second = rest * u[..., 9]
    return (
        *(3.5 + 1.2 * u[..., 0], 0.01 * xp.exp(LOG_RANGE * u[..., 1]), 2 + 0.3 * z[..., 0]),
        *(2 + z[..., 1], 3 + 0.6 * z[..., 1] + 0.2 * z[..., 2], p0, p0 + 0.1 * z[..., 4]),
        *(xp.interp(u[..., 7], CUMULATIVE, EDGES), 1 - rest, second, rest - second),
    )


def notebook_numpy(u):
    out = np.empty((*u.shape[:-1], 11))
    for k, column in enumerate(notebook_columns(np, special.ndtri, u)):
        out[..., k] = column
    return out


notebook_jax = jax.jit(lambda u: jnp.stack(notebook_columns(jnp, jax.scipy.special.ndtri, u), -1))


@njit(inline="always")
def notebook_row(u, out):
    out[0], out[1] = 3.5 + 1.2 * u[0], 0.01 * math.exp(LOG_RANGE * u[1])
    z = numba_ndtri(u[3])
    out[2], out[3], out[4] = 2 + 0.3 * numba_ndtri(u[2]), 2 + z, 3 + 0.6 * z + 0.2 * numba_ndtri(u[4])
    out[5] = 2 + numba_ndtri(u[5])
    out[6] = out[5] + 0.1 * numba_ndtri(u[6])
    k = min(np.searchsorted(CUMULATIVE, u[7], side="right"), 64) - 1
    out[7] = EDGES[k] + (EDGES[1] - EDGES[0]) * (u[7] - CUMULATIVE[k]) / (CUMULATIVE[k + 1] - CUMULATIVE[k])
    rest = math.sqrt(1 - u[8])
    out[8], out[9], out[10] = 1 - rest, rest * u[9], rest * (1 - u[9])


@njit(parallel=True)
def notebook_loop(u, out):
    for i in prange(len(u)):
        notebook_row(u[i], out[i])
    return out


def row_by_row(function):
    @njit
    def run(u, out):
        for i in range(len(u)):
            function(u[i], out[i])

    return run


def hierarchy_numpy(u):
    out = special.ndtri(u)
    out[..., 0] *= 5
    out[..., 1], out[..., 2] = 2 * special.ndtri(0.5 + u[..., 1] / 2), 2 * u[..., 2] - 1
    out[..., 3:1003] *= out[..., 1:2]
    out[..., 3:1003] += out[..., :1]
    for row in np.atleast_2d(out):
        row[1004:] *= math.sqrt(1 - row[2] ** 2)
        row[1003:] = signal.lfilter([1], [1, -row[2]], row[1003:])
    return out


def run():
    prior = pj.load(WORKLOADS / "notebook.pj", data={"samples": SAMPLES})
    u = RNG.random((100, 10))
    for peer in (notebook_numpy(u), notebook_jax(u), notebook_loop(u, np.empty((100, 11)))):
        assert np.allclose(
            np.delete(prior.transform(u) - peer, 7, 1), 0
        )  # they smooth the samples differently
    for rows in (None, 10, 100, 1000, 10_000, 1_000_000):
        u = RNG.random((rows, 10) if rows else 10)
        peers = {"NumPy by hand": lambda u=u: notebook_numpy(u), "JAX": called(notebook_jax, u)}
        job = f"notebook.pj, transform, {rows or 1:,} rows"
        yield compare(job, partial(prior.transform, u), peers, transform_goal(rows))
    loop = {"parallel Numba by hand": lambda: notebook_loop(u, np.empty((len(u), 11)))}
    yield compare("notebook.pj, transform, 1,000,000 rows", lambda: prior.transform(u), loop, BATCH_GOAL)

    ours, theirs, batch = (
        row_by_row(prior.kernels.transform),
        row_by_row(notebook_row),
        prior.kernels.transform_batch,
    )
    # Over few points the processor learns the branches of the loop by hand, which a sampler never repeats.
    for rows in (1000, 50_000):
        arrays = u[:rows], np.empty((rows, 11))
        peers = {"Numba by hand": partial(theirs, *arrays)}
        yield compare(
            f"notebook.pj, kernels.transform in @njit, {rows:,} points", partial(ours, *arrays), peers
        )
        yield compare(
            f"notebook.pj, kernels.transform_batch, {rows:,} rows", partial(batch, *arrays), peers, BATCH_GOAL
        )
    peers = {"NumPy by hand": lambda: notebook_numpy(RNG.random((100_000, 10)))}
    yield compare("notebook.pj, sample, 100,000 rows", lambda: prior.sample(100_000, RNG), peers)

    wide = pj.load(WORKLOADS / "hierarchy.pj")
    for rows in (None, 30, 3000):
        u = RNG.random((rows, 2003) if rows else 2003)
        assert np.allclose(wide.transform(u), hierarchy_numpy(u))
        peers = {"NumPy by hand": lambda u=u: hierarchy_numpy(u)}
        job = f"hierarchy.pj, transform, {rows or 1:,} rows"
        yield compare(job, partial(wide.transform, u), peers, transform_goal(rows))


if __name__ == "__main__":
    report(run())
