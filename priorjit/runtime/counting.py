"""The mass of a prior under its constraints and factors, by counting points of the cube."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from priorjit.language.errors import PriorError
from priorjit.runtime.callers import Caller

MOST_DIMENSIONS = 300  # of particles
LEAST_COUNTED = 1e-5  # of the prior, for the points that are allowed to be found by trial
_REPLICATES, _TARGET_ERROR = 16, 5e-4
_FIRST_POINTS, _MOST_POINTS = 2**14, 2**20  # in each replicate
_FIRST_COUNT = _FIRST_POINTS * _REPLICATES
_MOST_VALUES, _VALUES_AT_ONCE = 2**29, 2**20
_ENOUGH_HITS, _HOPELESS = 100, 20  # the second is the hits that the least counted mass would have had by then
_HEAVIEST_POINT = 2e-3  # its share of all weight; a heavier one hints at still more that no point has met


class Mass(NamedTuple):
    log: float
    error: float  # one standard error of the log
    log_allowed: float  # the share of the prior that is not ruled out, whatever its factors weigh


class Survey(NamedTuple):
    is_found: bool  # draws of the prior meet the constraints often enough
    is_counted: bool  # and their factors are even enough for plain Monte Carlo
    log_top: float  # the highest log factor that was met


def log_weights(rows: np.ndarray, has_factors: bool) -> np.ndarray:
    """Of the rows of a screened job: the log factor, or -inf where they are forbidden."""
    return np.where(rows[..., -1] > 0, rows[..., -2] if has_factors else 0.0, -np.inf)


class Tally:
    """Points of a Sobol sequence under fixed random shifts, whose scatter is the error."""

    def __init__(self, screen: Caller, has_factors: bool) -> None:
        self._screen, self._has_factors = screen, has_factors
        self.count, self.hits, self.log_top = 0, 0, -math.inf
        self._best = np.empty(0)  # the point with the top weight
        self._sums = np.zeros(_REPLICATES)  # relative to the top weight
        self._doublings = self._double()

    def _add(self, replicate: int, u: np.ndarray) -> None:
        try:
            rows = self._screen(u)
        except ValueError as fault:
            subject = "the prior has" if self._has_factors else "the constraints allow"
            raise PriorError(f"{subject} a point that is not valid, {fault}") from None
        logs = rows[rows[:, -1] > 0, -2] if self._has_factors else np.zeros(np.count_nonzero(rows))
        if (top := logs.max(initial=-np.inf)) == np.inf:
            raise PriorError("a factor is infinite on part of the prior, which then cannot be normalised.")
        if top > self.log_top:
            self._sums, self.log_top = self._sums * math.exp(self.log_top - top), float(top)
            self._best = u[log_weights(rows, self._has_factors).argmax()]
        logs = logs[logs > -np.inf]
        self._sums[replicate] += np.exp(logs - self.log_top).sum() if self._has_factors else len(logs)
        self.count, self.hits = self.count + len(u), self.hits + len(logs)

    def _double(self) -> Iterator[None]:
        from scipy.stats import qmc

        width, rng = self._screen.program.inputs, np.random.default_rng(0)
        sobol = qmc.Sobol(width, rng=rng) if 0 < width <= qmc.Sobol.MAXDIM else None
        shifts = rng.integers(2**30, size=(_REPLICATES, width), dtype=np.int32)
        rows = min(_FIRST_POINTS, 2 ** int(math.log2(max(_VALUES_AT_ONCE / max(width, 1), 1))))
        goal = rows * _REPLICATES
        while True:
            while self.count < goal:
                points = ((sobol.random(rows) if sobol else rng.random((rows, width))) * 2**30).astype(
                    np.int32
                )
                for replicate, shift in enumerate(shifts):
                    self._add(replicate, ((points ^ shift) + 0.5) * 2.0**-30)
            goal *= 2
            if goal > _MOST_POINTS * _REPLICATES or goal * width > _MOST_VALUES:
                return
            yield

    def _may_miss_a_tail(self) -> bool:
        """Whether a rare part of the prior has such a weight that it may matter, though it was hardly met."""
        from scipy.special import log_ndtr, ndtr, ndtri

        from priorjit.smc.lines import best_along_axes

        def log_weight(z: np.ndarray) -> np.ndarray:
            return log_weights(self._screen(ndtr(z.T), strict=False), has_factors=True)

        if not 0 < len(self._best) <= MOST_DIMENSIONS:
            return False
        found, places = best_along_axes(log_weight, ndtri(self._best))
        excess, log_mean = log_weight(found) - self.log_top, math.log(self._sums.sum() / self.count)
        most_share = excess + log_ndtr(-np.abs(places)) - log_mean
        return bool(np.any((excess > 1) & (most_share > math.log(_TARGET_ERROR))))

    def survey(self) -> Survey:
        """Counts until it is clear whether counting will do."""
        for _ in self._doublings:
            is_hopeless = not self.hits and self.count * LEAST_COUNTED > _HOPELESS
            most_weight = 2 * self._sums.sum() * _FIRST_COUNT / self.count  # that the first count may reach
            is_uneven = self._has_factors and most_weight * _HEAVIEST_POINT < 1
            if is_hopeless or (self.hits >= _ENOUGH_HITS and (is_uneven or self.count >= _FIRST_COUNT)):
                break
        is_found = self.hits >= max(1, LEAST_COUNTED * self.count)
        is_even = not self._has_factors or self._sums.sum() * _HEAVIEST_POINT >= 1
        is_counted = is_found and is_even and not (self._has_factors and self._may_miss_a_tail())
        return Survey(is_found, is_counted, self.log_top)

    def _error(self) -> float:
        return float(self._sums.std(ddof=1) / math.sqrt(_REPLICATES) / self._sums.mean())

    def mass(self) -> Mass:
        for _ in self._doublings:
            if self.hits and self.count >= _FIRST_COUNT and self._error() < _TARGET_ERROR:
                break
        log_mass, total = self.log_top + math.log(self._sums.sum() / self.count), self._sums.sum()
        return Mass(log_mass, max(self._error(), 1 / total), math.log(self.hits / self.count))
