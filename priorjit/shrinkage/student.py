"""Student's t noise, as a mixture of a few normals, so that any prior's kernels serve for it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from priorjit.shrinkage import weights
from priorjit.shrinkage.base import Prior
from priorjit.shrinkage.priors import Ash

_NODES = np.arange(-6.0, 4.0, 1.5)[:, None]  # of the log precision, in its standard deviations
_MOST_ROWS, _EXTREME_ROWS = 20_000, 2000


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


class StudentLikelihood:
    """Fits an Ash's weights. Among many rows, all the extreme ones count and the others are thinned."""

    def __init__(self, x: np.ndarray, s: np.ndarray, df: np.ndarray) -> None:
        order, stride = np.argsort(-np.abs(x) / s), -(-len(x) // _MOST_ROWS)
        rows = np.append(order[:_EXTREME_ROWS], order[_EXTREME_ROWS + stride // 2 :: stride])
        self._counts = np.where(np.arange(len(rows)) < _EXTREME_ROWS, 1 / stride, 1.0)
        self._x, self._noise = x[rows], student_noise(s[rows], df[rows])
        self._logs: dict[float, np.ndarray] = {}

    def fit(self, grid: np.ndarray) -> tuple[Prior, float]:
        """The best prior on the grid, and its log-likelihood."""
        for sd in set(grid) - set(self._logs):
            self._logs[sd] = posterior_noise(Ash([sd]), self._x, self._noise)[1]
        logs = np.array([self._logs[sd] for sd in grid])
        peaks = logs.max(axis=0)
        w, loglik = weights.maximise_tabulated(np.exp(logs - peaks), self._counts, 1e-2)
        return Ash(grid, w), loglik + float(np.sum(self._counts * peaks))
