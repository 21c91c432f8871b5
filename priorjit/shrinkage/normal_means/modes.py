"""The mode of an Ash, by its profile likelihood."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from priorjit.shrinkage.normal_means import weights
from priorjit.shrinkage.normal_means.estimation import fit_prior, pilot_rows
from priorjit.shrinkage.normal_means.grids import with_grid
from priorjit.shrinkage.priors import Ash

_LEVELS = np.r_[0, 0.005, 0.02, np.linspace(0.05, 0.95, 19), 0.98, 0.995, 1]
_ZOOMS, _KEPT = 3, 4
_PILOT_ROWS = 5000


def _profile(prior: Ash, x: np.ndarray, s: np.ndarray, null_weight: float) -> Callable[[float], float]:
    """As in ashr, the penalty acts on the weights alone, and each mode has a grid of its own by default."""

    @functools.cache
    def height(mode: float) -> float:
        placed = with_grid(prior._replaced(mode=mode), x, s)
        fitted = fit_prior(placed, x, s, 1e-7 + 1e-11 * len(x), null_weight)[0]
        return weights.loglik(fitted, x, s)

    return lambda mode: height(float(mode))


def best_mode(prior: Ash, x: np.ndarray, s: np.ndarray, null_weight: float) -> float:
    """The edges of uniform parts give the profile many small peaks. So it is scanned, more and more finely
    around its highest points, before Brent's method takes over."""
    from scipy.optimize import minimize_scalar

    rows = pilot_rows(x, s, _PILOT_ROWS)
    height = _profile(prior, *rows, 1 + (null_weight - 1) * len(rows[0]) / len(x))
    error = float(np.median(s))
    modes = np.unique(np.r_[x.min() - error, np.quantile(rows[0], _LEVELS), x.max() + error])
    for _ in range(_ZOOMS):
        highest = np.argsort([-height(mode) for mode in modes])[:_KEPT]
        beside = [modes[np.clip(highest + side, 0, len(modes) - 1)] for side in (-1, 1)]
        modes = np.union1d(modes, (modes[highest] + np.array(beside)) / 2)
    at = int(np.argmax([height(mode) for mode in modes]))
    best, (low, high) = float(modes[at]), modes[np.clip([at - 1, at + 1], 0, len(modes) - 1)]
    precision = 1e-3 * error / np.sqrt(len(x))
    if rows[0] is not x:
        height, reach = _profile(prior, x, s, null_weight), high - low + 10 * error / np.sqrt(len(rows[0]))
        low, high, precision = best - reach, best + reach, 30 * precision
    while True:
        # From `best`, since the method's tolerance is also relative to the distance from 0.
        centre, options = best, {"xatol": precision}
        found = minimize_scalar(
            lambda move, centre=centre: -height(centre + move),
            bounds=(low - best, high - best),
            options=options,
        )
        best = max(centre, centre + float(found.x), key=height)
        if rows[0] is x or abs(best - centre) < 0.9 * reach or not x.min() < best < x.max():
            return best
        low, high = best - reach, best + reach  # the sample's peak was not that of all the rows
