"""The priors of `examples/gallery`, against the same by hand in NumPy and in JAX."""

import runpy
from functools import partial
from pathlib import Path

import numpy as np
from harness import compare, report, transform_goal
from jax_peer import called, jax, jnp
from scipy import special

BY_HAND = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "gallery_by_hand.py"))
WITHOUT_JAX = {"copula"}  # it has no inverse of the incomplete gamma function


def run():
    rng = np.random.default_rng(1)
    for name in BY_HAND["GALLERY"]["NAMES"]:
        prior, by_hand = BY_HAND["GALLERY"]["prior"](name), BY_HAND[name]
        for rows in (None, 10_000):
            u = rng.random((rows, prior.ndim) if rows else prior.ndim)
            assert np.allclose(prior.transform(u), by_hand(np, special, u), rtol=1e-5, atol=1e-7)
            peers = {"NumPy by hand": partial(by_hand, np, special, u)}
            if name not in WITHOUT_JAX:
                peers["JAX"] = called(jax.jit(partial(by_hand, jnp, jax.scipy.special)), u)
            job = f"{name}, transform, {rows or 1:,} rows"
            yield compare(job, partial(prior.transform, u), peers, transform_goal(rows))


if __name__ == "__main__":
    report(run())
