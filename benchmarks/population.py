"""A population's density at a million samples under new hyper-parameters, and a density that has a parent."""

import runpy
from functools import partial
from pathlib import Path

import numpy as np
from harness import compare, report
from jax_peer import called, jax, jnp
from scipy import special, stats

import priorjit as pj

POPULATION = runpy.run_path(str(Path(__file__).parent.parent / "examples" / "population.py"))["POPULATION"]
GRID = 1000  # which normalises to about 1e-4


def on_a_grid(xp, expit, hyper, m1, m2):
    """The log density as population codes write it, in NumPy or JAX."""
    alpha, beta, least, most, width, share, peak, sigma = hyper

    def taper(m):
        inside = xp.clip(m - least, 1e-6, width - 1e-6)
        return xp.where(m < least + width, expit(-width / inside - width / (inside - width)), 1) * (m > least)

    def primary(m):
        power_law = m**-alpha * (1 - alpha) / (most ** (1 - alpha) - least ** (1 - alpha))
        normal = xp.exp(-0.5 * ((m - peak) / sigma) ** 2) / (sigma * np.sqrt(2 * np.pi))
        return taper(m) * ((1 - share) * power_law + share * normal) * (m <= most)

    step = (most - least) / (GRID - 1)
    grid = xp.linspace(least, most, GRID)
    heights = taper(grid) * grid**beta
    below = step * (xp.cumsum(heights) - heights / 2)
    place = xp.clip((m1 - least) / step, 0, GRID - 1.001)  # an even grid needs no search
    cell = place.astype(int)
    norm = below[cell] + (place - cell) * (below[cell + 1] - below[cell])
    return xp.log(primary(m1) / xp.trapezoid(primary(grid), dx=step) * taper(m2) * m2**beta / norm)


def population():
    prior, rng = pj.compile(POPULATION), np.random.default_rng(0)
    x = prior.sample(20_000, rng=rng)[rng.integers(20_000, size=1_000_000), :2].copy()
    hyper = prior.hyper | {"alpha": 3.0, "beta": 1.5, "least": 4.5, "most": 90.0}
    columns = np.array([*hyper.values()]), *np.ascontiguousarray(x.T)
    by_numpy, in_jax = (
        partial(on_a_grid, np, special.expit, *columns),
        partial(on_a_grid, jnp, jax.nn.sigmoid),
    )
    assert np.median(abs(prior.logpdf(x, hyper=hyper) - by_numpy())) < 1e-3
    peers = {"NumPy": by_numpy, "JAX": called(jax.jit(in_jax), *columns)}
    yield compare("a population's density at a million samples", partial(prior.logpdf, x, hyper=hyper), peers)

    def with_gradient():
        trial = prior.at(**hyper)
        return trial.logpdf(x), trial.grad_hyper(x)

    # A likelihood sums each event's samples by their weights, so JAX needs only one reverse pass.
    summed = jax.jit(lambda *arrays: jnp.append(*jax.value_and_grad(lambda *a: in_jax(*a).sum())(*arrays)))
    assert np.allclose(with_gradient()[1].sum(axis=0), summed(*columns)[1:], rtol=0.02, atol=300)
    yield compare("that with its gradient", with_gradient, {"JAX, for the sum": called(summed, *columns)})


def with_a_parent():
    prior = pj.compile("a = U(0, 3)\nx = FromPdf(v -> v^a * exp(-v), low=0, high=inf)")
    u = np.random.default_rng(0).random((1000, 2))

    def by_grid():
        grid = np.linspace(0, 40, GRID)
        below = np.cumsum(grid ** (3 * u[:, :1]) * np.exp(-grid), axis=1)
        return [np.interp(level * row[-1], row, grid) for level, row in zip(u[:, 1], below, strict=True)]

    assert np.allclose(prior.transform(u)[:, 1], stats.gamma.ppf(u[:, 1], 1 + 3 * u[:, 0]))
    peers = {"NumPy on a grid, to two digits": by_grid}
    yield compare("a FromPdf with a parent, 1,000 rows", partial(prior.transform, u), peers)


def run():
    yield from population()
    yield from with_a_parent()


if __name__ == "__main__":
    report(run())
