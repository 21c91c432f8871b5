"""Fit a fading source on one night, use that posterior as the prior of the next, and compare with one fit.

The first night leaves a curved posterior, which peaks at a background of 0.
"""

import logging
import tempfile
from pathlib import Path

import numpy as np

import priorjit as pj

FIRST_PRIOR = """
    amplitude  = LogUniform(1, 100)
    lifetime   = LogUniform(0.3, 30)
    background = Uniform(0, 5)
"""
NOISE = 0.4


def flux(times, amplitude, lifetime, background):
    return amplitude * np.exp(-times / lifetime) + background


def observe(times, rng):
    return times, flux(times, 10, 3, 0.2) + rng.normal(0, NOISE, len(times))


def fit(prior, nights, folder=None):
    times, measured = np.hstack(nights)

    def loglike(p):
        model = flux(times[:, None], p["amplitude"], p["lifetime"], p["background"])
        return -0.5 * (((model.T - measured) / NOISE) ** 2).sum(axis=1)

    options = {"log_dir": folder, "resume": "overwrite"} if folder else {}
    sampler = pj.samplers.ultranest(prior, loglike, as_dict=True, vectorized=True, **options)
    return sampler.run(min_num_live_points=600, show_status=False, viz_callback=False)


def three_fits():
    """The results of the first night, of the second given the first, and of both."""
    logging.getLogger("ultranest").addHandler(logging.NullHandler())
    np.random.seed(1)  # noqa: NPY002 (UltraNest draws from the global generator)
    rng = np.random.default_rng(1)
    nights = observe(np.linspace(2, 8, 6), rng), observe(np.linspace(1, 6, 6), rng)
    with tempfile.TemporaryDirectory() as folder:
        first = fit(pj.compile(FIRST_PRIOR), nights[:1], folder)
        # The columns are found by name, and the weights by theirs.
        declaration = Path(folder, "second.pj")
        declaration.write_text(
            'amplitude, lifetime, background = Empirical("chains/weighted_post.txt", low=[1, 0.3, 0])'
        )
        posterior = pj.load(declaration)
    print(posterior.summary())
    return first, fit(posterior, nights[1:]), fit(pj.compile(FIRST_PRIOR), nights)


if __name__ == "__main__":
    first, second, both = three_fits()
    print(f"\n{'':12}{'first night':>16}{'then the second':>18}{'both at once':>16}")
    for k, name in enumerate(both["paramnames"]):
        cells = [
            f"{r['samples'][:, k].mean():.2f} +- {r['samples'][:, k].std():.2f}"
            for r in (first, second, both)
        ]
        print(f"{name:12}{cells[0]:>16}{cells[1]:>18}{cells[2]:>16}")
    print(
        f"{'log evidence':12}{first['logz']:16.2f}{first['logz'] + second['logz']:18.2f}{both['logz']:16.2f}"
    )
