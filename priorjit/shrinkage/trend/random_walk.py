"""A trend with a normal change at every point, whose step and noise are integrated over."""

from __future__ import annotations

import math

import numpy as np

from priorjit.shrinkage.regression.objective import squared
from priorjit.shrinkage.trend import knots
from priorjit.shrinkage.trend.basis import TrendBasis

_NODES = 13  # ratios of the step to the noise
_NEGLIGIBLE = 8.0  # the drop in log posterior beyond which a ratio is left out


class RandomWalk:
    """`step` and `noise` are the roots of posterior mean variances. The likelihood's peak would not do,
    since it often lies at no noise, which leaves no band.

    `jumps` are further changes: a size for each column, in units of the noise, which is mostly 0.
    """

    def __init__(self, basis: TrendBasis, y: np.ndarray, jumps: np.ndarray) -> None:
        from scipy.special import softmax

        self._basis, self._jumps, self._unit = basis, jumps, math.sqrt(squared(y) / len(y))
        self._y, self._space = y / self._unit, basis.work_space()
        # The variance that a unit step gives each frequency, were the points evenly spaced.
        angles = np.linspace(0, np.pi / 2, len(basis.columns) + 2)[1:-1]
        self._spectrum = (2 * np.sin(angles)) ** (-2 * basis.degree - 2)
        low, high = -math.log(10 * basis.norms.max()), math.log(100 * 2 ** (basis.degree + 1))
        for _ in range(3):  # each round closes in on where the mass is
            self._ratios = np.exp(np.linspace(low, high, _NODES))
            heights, self._variances = np.transpose([self._fit(ratio) for ratio in self._ratios])
            likely = np.flatnonzero(heights > heights.max() - _NEGLIGIBLE)
            low, high = np.log(self._ratios[[max(likely[0] - 1, 0), min(likely[-1] + 1, _NODES - 1)]])
        self._shares = softmax(heights)
        self.step = self._unit * math.sqrt(self._shares @ (self._variances * self._ratios**2))
        self.noise = self._unit * math.sqrt(self._shares @ self._variances)

    def _fit(self, ratio: float) -> tuple[float, float]:
        """The log posterior density of the ratio's logarithm, and the mean noise variance given it."""
        basis, sites = self._basis, self._space[0]
        sites[basis.degree + 1 : -1, 1] = ratio**2
        sites[basis.columns, 1] += self._jumps**2
        determinant, squares = basis.deviance(self._y, *self._space)
        freedom = len(self._y) - basis.degree - 1
        # The reference prior of Berger, De Oliveira and Sansó (2001). A flat one favours no noise.
        log_prior = math.log(np.std(1 / (1 + ratio**2 * self._spectrum)))
        return log_prior - (determinant + freedom * math.log(squares)) / 2, squares / max(freedom - 2, 1)

    def change_errors(self) -> np.ndarray:
        """The standard error of a single change, since the walk on either side can mimic much of it."""
        self._fit(self.step / self.noise)
        return self.noise / np.sqrt(self._space[2][knots.ERROR, self._basis.columns])

    def error_of(self, curve: np.ndarray) -> np.ndarray:
        """How far the truth lies from `curve` at each point, as a posterior root mean square."""
        report, total = self._space[2], np.zeros(len(curve))
        for ratio, share in zip(self._ratios, self._shares, strict=True):
            variance = self._fit(ratio)[1]
            miss = report[knots.CURVE] - curve / self._unit
            total += share * (miss**2 + variance * report[knots.VARIANCE])
        return self._unit * np.sqrt(total)
