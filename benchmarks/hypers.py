"""A catalogue in which each star has its own prior, against SciPy."""

from functools import partial

import numpy as np
from harness import compare, report
from scipy import stats

import priorjit as pj

RNG = np.random.default_rng(0)
STAR = """
    measured = Hyper(5)
    error    = Hyper(0.1, low=0)
    colour   = Hyper(5500, low=0)
    dust     = Hyper(0.2, low=0)
    parallax    = TruncatedNormal(measured, error, low=0)
    temperature = N(colour, 150)
    extinction  = Exponential(scale=dust)
"""


def by_scipy(u, measured, error, colour, dust):
    frozen = (
        stats.truncnorm(-measured / error, np.inf, measured, error),
        stats.norm(colour, 150),
        stats.expon(0, dust),
    )
    return np.stack([one.ppf(level) for one, level in zip(frozen, u.T, strict=True)], axis=-1)


def run():
    prior, u = pj.compile(STAR), RNG.random(3)
    star = {"measured": 0.7, "error": 0.3, "colour": 4800.0, "dust": 0.5}
    assert np.allclose(prior.at(**star).transform(u), by_scipy(u, **star))
    peers = {"freezing and calling SciPy": partial(by_scipy, u, **star)}
    yield compare("at and one transform", lambda: prior.at(**star).transform(u), peers, 20)
    for rows in (1000, 100_000):
        u, stars = (
            RNG.random((rows, 3)),
            {name: value * RNG.uniform(0.2, 5, rows) for name, value in star.items()},
        )
        assert np.allclose(prior.transform(u, hyper=stars), by_scipy(u, **stars))
        peers = {"vectorised SciPy": partial(by_scipy, u, **stars)}
        job = f"transform with values for each of {rows:,} rows"
        yield compare(job, partial(prior.transform, u, hyper=stars), peers, 10)


if __name__ == "__main__":
    report(run())
