"""A trend as a regression on the falling factorial basis (Tibshirani, 2014), for any spacing."""

from __future__ import annotations

import math

import numpy as np

from priorjit.runtime.fixed_kernels import fixed_kernel
from priorjit.shrinkage.regression.designs import Design
from priorjit.shrinkage.regression.objective import squared
from priorjit.shrinkage.trend import kalman, knots
from priorjit.simd.entry_points import MATRIX, VECTOR


def _steps(points: np.ndarray, counts: np.ndarray, degree: int) -> np.ndarray:
    """The table that `kalman` describes. A kick grows as the root of the spacing, like a random walk."""
    padded = np.concatenate([np.arange(-3.0, 0), points, points[-1:] + 1])
    gap, span, wide = ((padded[3:] - padded[3 - order : -order]) / order for order in (1, 2, 3))
    steps = np.zeros((len(points) + 1, kalman.KICK + 3))
    steps[:-1, kalman.COUNT] = counts
    steps[:, kalman.GAP], steps[:, kalman.SPAN] = gap * (degree >= 1), span * (degree >= 2)
    kicks = steps[:, kalman.KICK :]
    kicks[:, degree] = np.sqrt((gap, span, wide)[degree])
    for order in reversed(range(degree)):
        kicks[:, order] = kicks[:, order + 1] * steps[:, kalman.GAP + order]
    return steps


class TrendBasis(Design):
    """A row for each observation, and a column for each point where a piece may begin. The overall polynomial
    is projected out of them, as centring does for an intercept, so it is never shrunk."""

    def __init__(
        self, size: int, degree: int, points: np.ndarray | None = None, places: np.ndarray | None = None
    ) -> None:
        """`places` says at which of the `points` each observation lies. By default there is one at each."""
        self._points = np.arange(float(size)) if points is None else points
        self.places = np.arange(size) if places is None else places
        self.rows, self.cost, self.degree = len(self.places), 10.0 * size, degree
        self._counts = np.bincount(self.places, minlength=size)
        self.steps = _steps(self._points, self._counts, degree)
        self._seen = np.flatnonzero(self._counts)
        low, high = self._points[self._seen[[0, -1]]]
        powers = np.vander((2 * self._points - low - high) / (high - low), degree + 1)
        # Polynomials at every point, which are orthonormal over the observations.
        self._polynomials = np.linalg.solve(np.linalg.qr(powers[self.places]).R.T, powers.T)
        self._observed = self._polynomials[:, self.places]
        self._smooth = fixed_kernel(knots.fit_given_sites, (VECTOR, *[MATRIX] * 4))
        # The data say nothing of a knot that comes before the polynomial is pinned down, or after them all.
        self.columns = np.arange(self._seen[degree] + 1, self._seen[-1] + 1)
        sites, messages, report = self.work_space()
        self._smooth(np.zeros(size), self.steps, sites, messages, report)
        self.norms = np.sqrt(report[knots.ERROR, self.columns])

    def work_space(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Sites with no knots, messages and a report, for the kernels of `knots`."""
        size = len(self._points)
        messages = np.zeros((size + 1, 9))
        messages[-1, :3] = kalman.FLAT
        return np.zeros((size + 1, 2)), messages, np.zeros((knots.SPARE + 1, size))

    def at_points(self, values: np.ndarray) -> np.ndarray:
        """The mean of each point's observations; 0 where there are none."""
        return np.bincount(self.places, values, len(self._points)) / np.maximum(self._counts, 1)

    def polynomial_through(self, values: np.ndarray) -> np.ndarray:
        """The least-squares polynomial, at every point."""
        return np.einsum("ki,k", self._polynomials, np.einsum("ki,i", self._observed, values))

    def detrended(self, values: np.ndarray) -> np.ndarray:
        return values - self.polynomial_through(values)[self.places]

    def _factors(self) -> list[np.ndarray]:
        """The curve is its coefficients, multiplied by each of these in turn and summed cumulatively."""
        spacings = [kalman.GAP + order for order in reversed(range(self.degree))]
        return [self.steps[:-1, column] for column in (kalman.KICK + self.degree, *spacings)]

    def times(self, coef: np.ndarray) -> np.ndarray:
        values = np.zeros(len(self._points))
        values[self.columns] = coef
        for factor in self._factors():
            values = np.cumsum(factor * values)
        return self.detrended(values[self.places])

    def transposed_times(self, residual: np.ndarray) -> np.ndarray:
        values = np.bincount(self.places, self.detrended(residual), len(self._points))
        for factor in reversed(self._factors()):
            values = factor * np.cumsum(values[::-1])[::-1]
        return values[self.columns]

    def deviance(
        self, y: np.ndarray, sites: np.ndarray, messages: np.ndarray, report: np.ndarray
    ) -> tuple[float, float]:
        """The log determinant and the squares in -2 log p(y | sites), for centred sites and unit noise."""
        determinant = self._smooth(self.at_points(y), self.steps, sites, messages, report)
        used = np.flatnonzero(sites[:, 1])
        coef = report[knots.COEF, used] / np.sqrt(sites[used, 1])
        return determinant, squared(y - report[knots.CURVE, self.places]) + squared(coef)

    def roughness(self, y: np.ndarray) -> tuple[float, float]:
        """A robust estimate of the noise, and the largest coefficient of the curve that passes through y."""
        order, seen = self.degree + 1, self._seen
        x, means, counts = (
            np.lib.stride_tricks.sliding_window_view(values[seen], order + 1)
            for values in (self._points, self.at_points(y), self._counts)
        )
        stencil = 1 / np.prod(x[:, :, None] - x[:, None, :] + np.eye(order + 1), axis=2)
        differences = np.abs(np.sum(stencil * means, axis=1))
        noises = differences / np.sqrt(np.sum(stencil**2 / counts, axis=1))
        typical = np.median(noises) / 0.6745
        typical = typical if typical > 1e-9 * noises.max() else noises.mean() or y.std()
        coef = differences * math.factorial(order) * np.sqrt((x[:, -1] - x[:, 0]) / order)
        return float(typical), float(max(coef.max(), typical / self.norms.max()))
