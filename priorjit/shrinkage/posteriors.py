"""What a prior and the estimates say about each effect."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from priorjit.kernel.mixture.jobs import UNINFORMATIVE
from priorjit.shrinkage import checks, labels, moderation
from priorjit.shrinkage.base import Prior
from priorjit.shrinkage.priors import checked_prior
from priorjit.shrinkage.student import Noise, posterior_noise, student_noise
from priorjit.shrinkage.summaries import Summaries

_CHUNK = 2**16  # rows whose quantiles are sought together
_ALMOST_ZERO = 1e-200  # posterior standard deviations: enough to step off the point mass


class Estimates(NamedTuple):
    """The caller's rows as vectors. With `df`, `s` is the adjusted error and `given_s` the caller's."""

    x: np.ndarray
    s: np.ndarray
    shape: tuple[int, ...]
    axes: tuple[Any, ...] | None = None
    given_s: np.ndarray | None = None
    moderated_s: np.ndarray | None = None
    moderated_df: np.ndarray | None = None


def read_estimates(x: Any, s: Any, df: Any, prior: Prior) -> Estimates:
    values, errors, shape = checks.estimates(x, s)
    axes = labels.axes_of(x, s)
    if df is None:
        return Estimates(values, errors, shape, axes)
    df = labels.aligned("df", df, *(("x", x) if labels.is_pandas(x) else ("s", s)))
    if prior._has_location():
        null = 0.0 if prior._has_mass_at_zero() else np.nanmedian(values)
    else:
        null = prior._null_place()
    adjusted, *moderated = moderation.adjusted_errors(
        values - null, errors, checks.for_each_row("df", df, shape)
    )
    return Estimates(values, adjusted, shape, axes, errors.copy(), *moderated)


class Posterior(Summaries):
    """Summaries with the shape of `x`. The mean is ready at once, and the others on first use."""

    _defaults = dict.fromkeys(["_missing", "_axes", "_given_s", "_student"])
    _stored: tuple[str, ...] = ("prior", "_x", "_s", "mean", *_defaults)

    def __init__(self, rows: Estimates, prior: Prior) -> None:
        self._prior, self._axes, self._given_s = prior, rows.axes, rows.given_s
        self._student: Any = None if rows.moderated_df is None else (rows.moderated_s, rows.moderated_df)
        prior._check_limit(rows.s)
        # Copies of the data, since later summaries must not see the caller's changes.
        (mean, self._x, self._s), self._missing = prior._each_row("kept_mean", rows.x, rows.s)
        self.mean = mean.reshape(rows.shape)

    def _shaped(self, values: np.ndarray) -> np.ndarray:
        """The last axis gets the shape of `x`, and NaN in the missing rows."""
        if self._missing is not None:
            values = np.where(self._missing, np.nan, values)
        return values if self.mean.ndim == 1 else values.reshape((*values.shape[:-1], *self.mean.shape))

    def _rows(self, job: str, *extra: np.ndarray) -> np.ndarray:
        return self._shaped(self._prior._run(job, self._x, self._s, *extra).rows)

    @functools.cached_property
    def _moments(self) -> tuple[np.ndarray, float]:
        outcome = self._prior._run("moments", self._x, self._s)
        return self._shaped(outcome.rows[1].copy()), outcome.loglik

    @property
    def sd(self) -> np.ndarray:
        """Each effect's posterior standard deviation."""
        return self._moments[0]

    @property
    def s(self) -> np.ndarray:
        """The standard errors in use: the caller's, or with `df` the adjusted ones."""
        return self._shaped(self._s.copy())

    @property
    def loglik(self) -> float:
        """The log marginal likelihood, summed over the rows whose `s` is neither 0 nor inf."""
        return self._moments[1]

    def _null(self) -> np.ndarray:
        return self._rows("null")[0]

    @functools.cached_property
    def lfsr(self) -> np.ndarray:  # type: ignore[override]
        """The local false sign rate: the smaller of P(effect <= 0) and P(effect >= 0)."""
        self._require_tails("the lfsr")
        return np.minimum(*self._rows("tails", np.zeros(len(self._x))))

    def _signs(self) -> np.ndarray:
        step = np.full(len(self._x), max(_ALMOST_ZERO * self._prior._table()[0], 5e-324))
        return np.array([self._rows("tails", -step)[0], self._rows("tails", step)[1]])

    def cdf(self, threshold: Any) -> np.ndarray:
        """P(effect <= threshold), for one threshold or one for each row."""
        self._require_tails("the CDF")
        threshold = checks.thresholds(threshold, self.mean, self._axes)
        is_infinite = np.isinf(threshold)
        below = self._prior._run("tails", self._x, self._s, np.where(is_infinite, 0.0, threshold)).rows[0]
        return self._shaped(np.where(is_infinite, threshold > 0, below))

    def sample(self, n: int, seed: Any = None) -> np.ndarray:
        """`n` draws of every effect, along a new first axis."""
        self._require_tails("a draw")
        family, table, rng = self._prior._family(), self._prior._table(), np.random.default_rng(seed)
        kernel, work = family.kernel("draws"), family.work_space(table)
        out, is_exact = np.empty((checks.count("n", n, 0), len(self._x))), self._s == 0
        is_counted = ~is_exact & (self._s < np.inf)
        x, s = np.where(is_counted, self._x, 0.0), np.where(is_counted, self._s, UNINFORMATIVE * table[0])
        for draw in out:
            kernel(x, s, table, work, rng.random((2, len(x))), draw)
        out[:, is_exact] = self._x[is_exact]
        out += 0.0  # not -0.0
        return self._shaped(out)

    def table(self) -> Any:
        """A DataFrame with ashr's columns, and the labels of `x`."""
        errors = self._s if self._given_s is None else self._given_s
        given = {"betahat": self._shaped(self._x), "sebetahat": self._shaped(errors)}
        return labels.frame(given | self._columns(), self._axes, self.mean.shape)

    def plot(self) -> Any:
        """A matplotlib figure of the shrinkage, and of the clearest effects with their intervals."""
        from priorjit.shrinkage import plots

        return plots.normal_means(self)

    def _require_tails(self, what: str) -> None:
        if not self._prior._family().functions.HAS_TAILS:
            raise ValueError(
                f"{what} cannot be had from this prior's marginal alone: give ShrinkagePrior the posterior's "
                "CDF, as `cdf=` or as each component's third item, with its symbol as `b=`"
            )

    def interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper ends of equal-tailed credible intervals."""
        low, high = self._shaped(self._interval_at(np.arange(len(self._x)), checks.level("level", level)))
        return low, high

    def _interval_at(self, chosen: np.ndarray, level: float) -> np.ndarray:
        return self._ends(self._prior, chosen, level)

    def _ends(self, prior: Prior, chosen: np.ndarray, level: float) -> np.ndarray:
        """Adjusted errors get only the tail beyond 0 right, so with `df` this uses Student's t itself."""
        self._require_tails("an interval")
        ends = np.empty((2, len(chosen)))
        for first in range(0, len(chosen), _CHUNK):
            part = slice(first, first + _CHUNK)
            rows = chosen[part]
            x, s = self._x[rows], self._s[rows]
            noise = Noise(s[None], np.ones((1, len(s))))
            if self._student is not None:
                moderated, df = (values[rows] for values in self._student)
                scale = np.where((s > 0) & (s < np.inf), moderated, s)
                noise = posterior_noise(prior, x, student_noise(scale, df))[0]
            ends[:, part] = [_quantiles(prior, x, noise, (1 - level) / 2, side) for side in (0, 1)]
        return ends

    def __repr__(self) -> str:
        return f"<Posterior of {self.mean.size} effects under {self._prior!r}>"


def _quantiles(prior: Prior, x: np.ndarray, noise: Noise, tail: float, side: int) -> np.ndarray:
    """The values with probability `tail` below them (side 0) or above them (side 1)."""
    from scipy.optimize.elementwise import find_root

    means, sds = np.stack([prior._run("moments", x, s).rows for s in noise.errors], axis=1)
    mean = means[0] + np.sum(noise.shares * (means - means[0]), axis=0)
    sd = np.hypot.reduce(np.sqrt(noise.shares) * np.hypot(sds, means - mean), axis=0)
    sign = (1.0, -1.0)[side]  # mirroring the upper tail makes it a lower one

    def excess(distance: Any, rows: Any) -> np.ndarray:
        rows = np.ravel(rows).astype(np.intp)
        estimates, end, beyond = x[rows], sign * np.ravel(distance) * sd[rows], 0.0
        for s, share in zip(*noise, strict=True):
            beyond += share[rows] * prior._run("tails", estimates, s[rows], end).rows[side]
        return np.log(beyond / tail + 1e-3) - np.log1p(1e-3)  # nearer to a straight line than `beyond`

    spread = np.flatnonzero(sd > 0)
    centre = sign * mean[spread] / sd[spread]
    # Cantelli's inequality brackets the quantile, and the jump at zero narrows that or settles it.
    low, high = centre - 1.01 / np.sqrt(tail), centre + 1.5
    is_negative, is_positive = excess(-_ALMOST_ZERO, spread) >= 0, excess(_ALMOST_ZERO, spread) < 0
    low[is_positive] = np.maximum(low[is_positive], _ALMOST_ZERO)
    high[is_negative] = np.minimum(high[is_negative], -_ALMOST_ZERO)
    distance, moving = np.zeros(len(spread)), (is_negative | is_positive) & (low < high)
    if moving.any():
        bracket, known = (low[moving], high[moving]), (spread[moving],)
        distance[moving] = find_root(
            excess, bracket, args=known, tolerances={"xatol": 1e-12, "fatol": 1e-12}
        ).x
    # Where the whole posterior is narrower than a float's spacing, there is no bracket.
    distance = np.where(np.isnan(distance) | (low >= high) & (is_negative | is_positive), centre, distance)
    mean[spread] = sign * distance * sd[spread] + 0.0
    return mean


def posterior(x: Any, s: Any, g: Any, *, df: Any = None) -> Posterior:
    """The posterior of each effect b, for x ~ N(b, s²) and b ~ `g`. `s` holds standard errors.

    A row with s = inf gets the prior, and one with s = 0 is known exactly; one with a NaN is missing.
    `df` gives the degrees of freedom of standard errors that are themselves estimates.
    """
    prior = checked_prior(g)
    return Posterior(read_estimates(x, s, df, prior), prior)
