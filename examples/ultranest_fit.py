"""Fit two measurements with UltraNest, and compare its evidence with the closed form."""

import numpy as np
from scipy import stats

import priorjit as pj

prior = pj.compile("""
    p0 = N(2, 1)
    p1 = p0 + N(0, 0.1)
    step = p1 - p0
""")
measured, noise = np.array([2.6, 2.8]), 0.05


def loglike(p):
    residuals = (np.column_stack([p["p0"], p["p1"]]) - measured) / noise
    return -0.5 * (residuals**2).sum(axis=1) - np.log(2 * np.pi * noise**2)


def exact_log_evidence():
    """Prior and noise are both normal, so the measurements are too."""
    covariance = np.array([[1, 1], [1, 1 + 0.1**2]]) + noise**2 * np.eye(2)
    return stats.multivariate_normal([2, 2], covariance).logpdf(measured)


if __name__ == "__main__":
    np.random.seed(1)  # noqa: NPY002 (UltraNest draws from the global generator)
    sampler = pj.samplers.ultranest(prior, loglike, as_dict=True, vectorized=True)
    result = sampler.run(show_status=False, viz_callback=False)

    print()
    for name, values in zip(result["paramnames"], result["samples"].T, strict=True):
        print(f"{name:4} = {values.mean():.3f} +- {values.std():.3f}")
    print(f"log evidence: {result['logz']:.2f} +- {result['logzerr']:.2f}")
    print(f"closed form:  {exact_log_evidence():.2f}")
