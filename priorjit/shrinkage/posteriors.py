"""What a prior and the estimates say about each effect."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from priorjit.shrinkage import checks
from priorjit.shrinkage.base import Prior
from priorjit.shrinkage.priors import checked_prior
from priorjit.shrinkage.storage import Stored

_CHUNK = 2**16  # rows whose quantiles are sought together
_ALMOST_ZERO = 1e-200  # posterior standard deviations: enough to step off the point mass


class Posterior(Stored):
    """Summaries with the shape of `x`. The mean is ready at once, and the others on first use."""

    _stored: tuple[str, ...] = ("prior", "_x", "_s", "mean")

    def __init__(self, x: Any, s: Any, prior: Prior) -> None:
        x, s, shape = checks.estimates(x, s)
        self.prior = prior
        prior._check_limit(s)
        # Copies of the data, since later summaries must not see the caller's changes.
        mean, self._x, self._s = prior._run("kept_mean", x, s).rows
        self.mean = mean.reshape(shape)

    def _rows(self, job: str, *extra: np.ndarray) -> np.ndarray:
        rows = self.prior._run(job, self._x, self._s, *extra).rows
        return rows.reshape(len(rows), *self.mean.shape)

    @functools.cached_property
    def _moments(self) -> tuple[np.ndarray, float]:
        outcome = self.prior._run("moments", self._x, self._s)
        return outcome.rows[1].reshape(self.mean.shape).copy(), outcome.loglik

    @property
    def sd(self) -> np.ndarray:
        return self._moments[0]

    @property
    def loglik(self) -> float:
        """The log marginal likelihood, summed over the rows whose `s` is neither 0 nor inf."""
        return self._moments[1]

    @functools.cached_property
    def lfdr(self) -> np.ndarray:
        """The local false discovery rate: the probability that the effect is exactly 0."""
        return self._rows("null")[0]

    @functools.cached_property
    def lfsr(self) -> np.ndarray:
        """The local false sign rate: the smaller of P(effect <= 0) and P(effect >= 0)."""
        self._require_tails("the lfsr")
        return self._rows("tails", np.zeros(len(self._x))).min(axis=0)

    def _require_tails(self, what: str) -> None:
        if not self.prior._family().functions.HAS_TAILS:
            raise ValueError(
                f"{what} cannot be had from this prior's marginal alone: give ShrinkagePrior the posterior's "
                "CDF, as `cdf=` or as each component's third item, with its symbol as `b=`"
            )

    def interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper ends of equal-tailed credible intervals."""
        level = checks.number("level", level, 1e-300, 1 - 1e-16, "between 0 and 1")
        self._require_tails("an interval")
        ends = np.empty((2, len(self._x)))
        for side in (0, 1):
            for first in range(0, len(self._x), _CHUNK):
                rows = slice(first, first + _CHUNK)
                ends[side, rows] = _quantiles(self.prior, self._x[rows], self._s[rows], (1 - level) / 2, side)
        return ends[0].reshape(self.mean.shape), ends[1].reshape(self.mean.shape)

    def __repr__(self) -> str:
        return f"<Posterior of {self.mean.size} effects under {self.prior!r}>"


def _quantiles(prior: Prior, x: np.ndarray, s: np.ndarray, tail: float, side: int) -> np.ndarray:
    """The values with probability `tail` below them (side 0) or above them (side 1)."""
    from scipy.optimize.elementwise import find_root

    mean, sd = prior._run("moments", x, s).rows
    sign = (1.0, -1.0)[side]  # mirroring the upper tail makes it a lower one

    def excess(distance: Any, x: Any, s: Any, sd: Any) -> np.ndarray:
        beyond = prior._run("tails", np.ravel(x), np.ravel(s), np.ravel(sign * distance * sd)).rows[side]
        return np.log(beyond / tail + 1e-3) - np.log1p(1e-3)  # nearer to a straight line than `beyond`

    spread = sd > 0
    x, s, sd, centre = x[spread], s[spread], sd[spread], sign * mean[spread] / sd[spread]
    # Cantelli's inequality brackets the quantile, and the jump at zero narrows that or settles it.
    low, high = centre - 1.01 / np.sqrt(tail), centre + 1.5
    is_negative, is_positive = excess(-_ALMOST_ZERO, x, s, sd) >= 0, excess(_ALMOST_ZERO, x, s, sd) < 0
    low[is_positive] = np.maximum(low[is_positive], _ALMOST_ZERO)
    high[is_negative] = np.minimum(high[is_negative], -_ALMOST_ZERO)
    distance, moving = np.zeros(len(x)), (is_negative | is_positive) & (low < high)
    if moving.any():
        bracket, known = (low[moving], high[moving]), (x[moving], s[moving], sd[moving])
        distance[moving] = find_root(
            excess, bracket, args=known, tolerances={"xatol": 1e-12, "fatol": 1e-12}
        ).x
    # Where the whole posterior is narrower than a float's spacing, there is no bracket.
    distance = np.where(np.isnan(distance) | (low >= high) & (is_negative | is_positive), centre, distance)
    mean[spread] = sign * distance * sd + 0.0
    return mean


def posterior(x: Any, s: Any, g: Prior) -> Posterior:
    """The posterior of each effect b, for x ~ N(b, s²) and b ~ `g`. `s` holds standard errors.

    A row with s = inf gets the prior, and one with s = 0 is known exactly.
    """
    return Posterior(x, s, checked_prior(g))
