"""The densest prior that the data allow, which a fit's intervals must also cover."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from priorjit.shrinkage.base import Prior
from priorjit.shrinkage.normal_means import weights
from priorjit.shrinkage.normal_means.estimation import fit_prior
from priorjit.shrinkage.normal_means.grids import default_grid
from priorjit.shrinkage.priors import Ash
from priorjit.shrinkage.student import posterior_noise, student_noise

_WEAK_EFFECT = 0.25  # standard errors: where the search for the rival prior begins
_PLAUSIBLE = 1.35  # the log-likelihood that a rival prior may lose: a one-sided test at 5%
_MOST_ROWS, _EXTREME_ROWS = 20_000, 2000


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


def _widest_plausible(
    fit: Callable[[np.ndarray], tuple[Prior, float]], x: np.ndarray, s: np.ndarray
) -> Prior | None:
    """Of the priors that `fit` gives, the one with the widest smallest part that the data allow."""
    whole, weak = default_grid(x, s), _WEAK_EFFECT * np.median(s)
    grid = np.append(weak * math.sqrt(2) ** np.arange(-10, 1), whole[whole > weak])
    least_loglik, rival = fit(whole)[1] - _PLAUSIBLE, None
    low, high = 0, len(grid)
    while low < high:  # leaving out a component can only lower the likelihood, so bisect
        first = (low + high) // 2
        trial, loglik = fit(grid[first:])
        if loglik >= least_loglik:
            rival, low = trial, first + 1
        else:
            high = first
    if 0 < low < len(grid) and grid[low - 1] < np.median(s):
        # Effects below the noise get intervals as wide as this part is, so the grid's steps are too coarse.
        for least in np.geomspace(grid[low - 1], grid[low], 5)[1:-1]:
            trial, loglik = fit(np.append(least, grid[low:]))
            if loglik < least_loglik:
                break
            rival = trial
    return rival


def dense_rival(x: np.ndarray, s: np.ndarray, mode: float, df: np.ndarray | None = None) -> Prior | None:
    """A prior with no point mass and no narrow part, as far as the data allow one."""
    x = x - mode

    def fit(grid: np.ndarray) -> tuple[Prior, float]:
        prior = fit_prior(Ash(grid), x, s, 1e-3)[0]
        return prior, weights.loglik(prior, x, s)

    rival = _widest_plausible(fit if df is None else StudentLikelihood(x, s, df).fit, x, s)
    return rival and rival._replaced(mode=mode)
