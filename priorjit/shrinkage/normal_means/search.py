"""Maximum likelihood for a prior with a few bounded parameters, where there may be several peaks."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from priorjit.shrinkage.base import BoundedPrior
from priorjit.shrinkage.kernels import NotFiniteError

_LONGEST_STEP = 2.0  # in `wmod`; for a location, in spreads of the data
_MOST_STEPS = 300
_DIFFERENCE = 1e-5  # in `wmod`; for a location, in standard errors
_PLACES = np.linspace(0, 1, 21)  # the quantiles of the data at which a location is tried


class Point(NamedTuple):
    wmod: np.ndarray
    value: float
    gradient: np.ndarray


class Likelihood:
    """The log-likelihood of normal means, with the penalty for the point mass, as a function of `wmod`."""

    def __init__(self, prior: BoundedPrior, x: np.ndarray, s: np.ndarray, null_weight: float = 1) -> None:
        self._prior, self._x, self._s, self._null_weight = prior, x, s, null_weight
        self._locations = prior._locations()

    def at(self, wmod: np.ndarray) -> Point:
        """The value is -inf where the formulas overflow."""
        trial, nowhere = self._prior._at(wmod), Point(wmod, -np.inf, np.zeros(len(wmod)))
        try:
            outcome = trial._run("gradient", self._x, self._s)
        except NotFiniteError:
            return nowhere
        penalty, slopes = trial._penalty(self._null_weight)
        gradient = trial._free_gradient(outcome, slopes)
        return Point(wmod, outcome.loglik + penalty, gradient) if np.isfinite(gradient).all() else nowhere

    @functools.cached_property
    def _error_and_spread(self) -> tuple[float, float]:
        error = float(np.median(self._s))
        return error, error + float(np.median(np.abs(self._x - np.median(self._x))))

    def _units(self, wmod: np.ndarray) -> np.ndarray:
        """Short and long lengths in `wmod`. They are 1, except that a location has the data's units."""
        units = np.ones((2, len(wmod)))
        for index, shift in self._locations.items():
            stretch = abs(shift * self._prior._at(wmod).wmod_grad(np.ones(len(wmod)))[index])
            most = 1.0 if np.isfinite(self._prior._limits[:, index]).any() else np.inf
            units[:, index] = np.minimum(np.divide(self._error_and_spread, stretch + 1e-300), most)
        return units

    def newton_step(self, at: Point) -> np.ndarray:
        """An uphill step in `wmod`: Newton's, with each curvature taken as downward and each move limited."""
        short, long = self._units(at.wmod)
        nudged = np.array([self.at(at.wmod + move).gradient for move in np.diag(_DIFFERENCE * short)])
        changes = (nudged.reshape(len(short), len(short)) - at.gradient) * long
        hessian = changes * (long / short)[:, None] / _DIFFERENCE
        curvatures, axes = np.linalg.eigh(hessian + hessian.T)
        along = axes.T @ (at.gradient * long)
        return long * (axes @ (along / np.maximum(abs(curvatures) / 2, abs(along) / _LONGEST_STEP + 1e-300)))

    def scoring_step(self, wmod: np.ndarray, effects: np.ndarray) -> np.ndarray:
        """A step about as long as EM's, if each nonzero effect gives one unit of information."""
        short = self._units(wmod)[0]
        return short * np.clip(
            short * self.at(wmod).gradient / (np.count_nonzero(effects) + self._null_weight + 1), -1, 1
        )

    def climb(self, wmod: np.ndarray, gap: float) -> tuple[Point, float]:
        """The nearest peak, and what Newton's method still expects to gain there."""
        at, gain = self.at(wmod), np.inf
        for _ in range(_MOST_STEPS if at.value > -np.inf else 0):
            step = self.newton_step(at)
            gain, rounding = float(step @ at.gradient), 1e-14 * (abs(at.value) + len(self._x))
            trials = (self.at(at.wmod + step / 2**halvings) for halvings in range(20))
            better = next((trial for trial in trials if trial.value >= at.value - rounding), None)
            at = better or at
            if better is None or gain <= gap:
                break
        return at, gain

    def _best_of(self, wmod: np.ndarray, index: int, values: np.ndarray) -> np.ndarray:
        trials = np.tile(wmod, (len(values), 1))
        trials[:, index] = values
        return max(map(self.at, [wmod, *trials]), key=lambda at: at.value).wmod

    def _places(self, index: int) -> np.ndarray:
        """Values in `wmod` that put a location at the data's quantiles, as far as its bounds allow."""
        space, (low, high) = self._prior._space(), self._prior._limits[:, index]
        margin = min(1e-3 * self._error_and_spread[0], 1e-3 * (high - low))
        trials = np.tile(self._prior._w, (len(_PLACES), 1))
        trials[:, index] = np.clip(
            np.quantile(self._x, _PLACES) / self._locations[index], low + margin, high - margin
        )
        return np.array([space.free(space.setting, w)[index] for w in trials])

    def starts(self) -> list[np.ndarray]:
        """Values of `wmod` worth climbing from, wherever the data lie and whatever their units."""
        x, s, is_limited = self._x, self._s, np.isfinite(self._prior._limits)
        places = {index: self._places(index) for index in self._locations}
        is_other = ~np.isin(np.arange(self._prior.k), list(places))
        proportions = is_limited.all(axis=0) & is_other
        scales = np.flatnonzero(~is_limited.all(axis=0) & is_other)
        given = np.where(proportions, np.clip(self._prior.wmod, -12, 12), self._prior.wmod)
        # A scale may be a variance or a precision, so its logarithm can lie twice as far either way.
        reach = 2 * np.abs(np.log([s.min(), max(s.max(), np.abs(x).max())])).max() + 8
        scans = [(index, np.linspace(-reach, reach, int(reach) + 1)) for index in scales]
        scans += places.items()
        found = [given]
        for logit in (0.0, -5.0, 5.0) if proportions.any() else (0.0,):
            wmod = np.where(proportions, logit, given)
            for index, values in places.items():
                wmod[index] = values[len(values) // 2]
            for index, values in scans * min(len(scans), 2):
                wmod = self._best_of(wmod, index, values)
            found.append(wmod)
        return found
