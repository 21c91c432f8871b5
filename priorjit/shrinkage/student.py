"""Student's t noise, as a mixture of a few normals, so that any prior's kernels serve for it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from priorjit.shrinkage.base import Prior

_NODES = np.arange(-6.0, 4.0, 1.5)[:, None]  # of the log precision, in its standard deviations


class Noise(NamedTuple):
    """Standard errors, with a row for each normal of the mixture, and their probabilities."""

    errors: np.ndarray
    shares: np.ndarray


def posterior_noise(prior: Prior, x: np.ndarray, noise: Noise) -> tuple[Noise, np.ndarray]:
    """The mixture once `x` has been seen, and each row's log marginal density."""
    from scipy.special import logsumexp

    logs = np.log(noise.shares) + [prior._run("log_marginal", x, s).rows[0] for s in noise.errors]
    total = logsumexp(logs, axis=0)
    return Noise(noise.errors, np.exp(logs - total)), total


def student_noise(s: np.ndarray, df: np.ndarray) -> Noise:
    """By the trapezoid rule over the logarithm of the precision, which has a gamma distribution."""
    half = np.clip(df, 1.0, 1e12) / 2
    log_precision = _NODES / np.sqrt(half)
    shares = np.exp(half * (log_precision - np.expm1(log_precision)))
    return Noise(s * np.exp(-log_precision / 2), shares / shares.sum(axis=0))
