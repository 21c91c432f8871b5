"""Joint `Empirical` against `gaussian_kde`: its speed and, when this is run alone, its held-out density."""

import runpy
import time
from pathlib import Path

import numpy as np
from harness import compare, report
from scipy import stats

import priorjit as pj

CASES = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "known_densities.py"))["CASES"]
SAMPLES = 5000


def fitted(known, rng):
    samples = known.draw(rng, SAMPLES)
    low = np.array(known.low or [-np.inf] * samples.shape[1])
    return samples, pj.compile("x = Empirical(samples, low=low)", {"samples": samples, "low": low})


def run():
    for name in ("long tails, 2", "thin ring, 2", "funnel, 5", "modes, 15", "funnel, 15"):
        samples, prior = fitted(CASES[name], np.random.default_rng(0))
        kde, points = stats.gaussian_kde(samples.T), prior.sample(10_000, 0)
        for x in (points[0], points[:100], points):
            yield compare(
                f"joint Empirical ({name} columns), logpdf, {x.size // prior.ndim:,} rows",
                lambda prior=prior, x=x: prior.logpdf(x),
                {"gaussian_kde": lambda kde=kde, x=x: kde.pdf(x.T)},  # quicker than its logpdf
                goal=100,
                rounds=2,
            )


def accuracy():
    """Nats a dimension below the truth, on the held-out samples within the support. The goal is 0.05."""
    print(
        "| shape, columns | priorjit | gaussian_kde | held out of the support | fit |\n|---|--:|--:|--:|--:|"
    )
    for name, known in CASES.items():
        rng, start = np.random.default_rng(0), time.process_time()
        samples, prior = fitted(known, rng)
        seconds, held = time.process_time() - start, known.draw(rng, SAMPLES)
        inside = held[np.isfinite(prior.logpdf(held))]
        logs = prior.logpdf(inside), stats.gaussian_kde(samples.T).logpdf(inside.T)
        ours, peer = np.mean(known.logpdf(inside) - logs, axis=1) / prior.ndim
        print(f"| {name} | {ours:.3f} | {peer:.3f} | {1 - len(inside) / SAMPLES:.2%} | {seconds:.1f} s |")


if __name__ == "__main__":
    accuracy()
    report(run())
