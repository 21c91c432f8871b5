"""What a user's loop gets: JAX inside its own compiled loop, calls between other work, and the displays."""

import io
import time
from functools import partial

import numpy as np
from harness import BATCH_GOAL, Result, best_times, compare, report
from jax_peer import called, jax, jnp
from matplotlib import pyplot
from numba import njit
from plates import loglike
from transforms import SAMPLES, WORKLOADS, notebook_columns, notebook_jax, notebook_numpy

import priorjit as pj

RNG = np.random.default_rng(0)
STEPS = 10_000


@njit
def leapfrog(density, z):
    """Each point depends on the gradient before it, as in a trajectory."""
    z, gradient = z.copy(), np.empty_like(z)
    for _ in range(STEPS):
        density(z, gradient)
        for k in range(len(z)):
            z[k] += 1e-6 * gradient[k]
    return z


@njit
def chain(transform, u, columns):
    u, out = u.copy(), np.empty(columns)
    for _ in range(STEPS):
        transform(u, out)
        for k in range(len(u)):
            u[k] = 0.5 + 0.4 * out[k] / (1 + abs(out[k]))
    return u


def in_jax(step):
    return jax.jit(lambda start: jax.lax.fori_loop(0, STEPS, lambda _, state: step(state), start))


def per_step(job, ours, theirs):
    assert np.allclose(ours(), theirs(), atol=0.05)
    times = best_times({"ours": ours, "JAX": theirs})
    return Result(job, times["ours"] / STEPS, times["JAX"] / STEPS, "JAX in its own loop")


def compiled_loops(notebook):
    for groups in (8, 1000):
        y, z = RNG.normal(size=groups), RNG.normal(size=groups + 2) / 3
        prior = pj.compile(f"mu = N(0, 5)\ntau = HalfCauchy(5)\nt[i] = N(mu, tau) for i in range({groups})")
        density = pj.samplers.log_density(prior, njit(loglike, fastmath=True), data=y)

        def by_hand(z, y=y):
            t = 5 * z[0] + 5 * jnp.tan(np.pi / 2 * jax.scipy.special.ndtr(z[1])) * z[2:]
            return -0.5 * ((y - t) ** 2).sum() - 0.5 * (z**2).sum()

        theirs = called(in_jax(lambda z, f=by_hand: z + 1e-6 * jax.grad(f)(z)), z)
        yield per_step(f"log_density in @njit, {groups:,} groups", partial(leapfrog, density, z), theirs)

    def step(u):
        out = jnp.stack(notebook_columns(jnp, jax.scipy.special.ndtri, u)[:10])
        return 0.5 + 0.4 * out / (1 + abs(out))

    u = RNG.random(10)
    ours = partial(chain, notebook.kernels.transform, u, 11)
    yield per_step("notebook.pj, kernels.transform in @njit", ours, called(in_jax(step), u))


def alternating(rows, calls=15):
    """A new prior's calls, each on new points, into a new array, and followed by other work.

    The sides take turns, and each gets its median: a virtual machine can take 2 ms for each megabyte that a
    process touches first, which would fall on whichever side ran first.
    """
    sides = {
        "ours": pj.load(WORKLOADS / "notebook.pj", data={"samples": SAMPLES}).transform,
        "NumPy by hand": notebook_numpy,
        "JAX": lambda u: np.asarray(notebook_jax(u)),
        "memory": lambda u: np.concatenate([u.ravel(), u.ravel()[:rows]]).reshape(rows, 11),
    }
    times = {name: [] for name in sides}
    for _ in range(calls):
        for name, function in sides.items():
            u, start = RNG.random((rows, 10)), time.perf_counter()
            x = function(u)
            times[name].append(time.perf_counter() - start)
            np.square(x - 1).sum(axis=1)
    seconds = {name: np.median(own) for name, own in times.items()}
    ours, memory, fastest = seconds.pop("ours"), seconds.pop("memory"), min(seconds, key=seconds.get)
    job = f"notebook.pj, transform, {rows:,} rows between other work"
    yield Result(job, ours, seconds[fastest], fastest, BATCH_GOAL)
    yield Result(job, ours, memory, "a copy into a new array", 0.5)


def displays(notebook):
    def summary_by_hand():
        return np.quantile(notebook_numpy(RNG.random((2**18, 10))), [0.05, 0.5, 0.95], axis=0)

    def saved(figure):
        figure.savefig(io.BytesIO(), format="png")
        pyplot.close(figure)

    def corner_by_hand(count=4):
        x, (figure, axes) = notebook_numpy(RNG.random((2**18, 10))), pyplot.subplots(count, count)
        for i, j in zip(*np.tril_indices(count), strict=True):
            axes[i, j].hist(x[:, i], 60) if i == j else axes[i, j].hist2d(x[:, j], x[:, i], 60)
        saved(figure)

    yield compare("notebook.pj, summary", notebook.summary, {"NumPy by hand": summary_by_hand}, rounds=3)
    ours, peers = lambda: saved(notebook.plot(notebook.names[:4])), {"NumPy and Matplotlib": corner_by_hand}
    yield compare("notebook.pj, a corner plot of four, to PNG", ours, peers, rounds=2)


def run():
    notebook = pj.load(WORKLOADS / "notebook.pj", data={"samples": SAMPLES})
    yield from compiled_loops(notebook)
    for rows in (10_000, 1_000_000):
        yield from alternating(rows)
    yield from displays(notebook)


if __name__ == "__main__":
    report(run())
