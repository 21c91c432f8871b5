"""Empirical Bayes for normal means: learn the prior from the estimates, then shrink each."""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from priorjit.shrinkage import checks, search, weights
from priorjit.shrinkage.base import BoundedPrior, Prior
from priorjit.shrinkage.posteriors import Estimates, Posterior, read_estimates
from priorjit.shrinkage.priors import Ash, checked_prior
from priorjit.shrinkage.student import StudentLikelihood

_PILOT_ROWS = 20_000
_WEAK_EFFECT = 0.25  # standard errors: where the search for the rival prior begins
_PLAUSIBLE = 1.35  # the log-likelihood that a rival prior may lose: a one-sided test at 5%
_CLEAR_GAIN = 6.0  # of log-likelihood; chance gives a wider grid as much about once in a thousand fits


class ConvergenceWarning(UserWarning):
    """A fit stopped before it reached its optimum."""


class GridWarning(UserWarning):
    """The data hold larger effects than the grid that the caller chose allows."""


class NormalMeansFit(Posterior):
    """The posterior under the fitted `prior`.

    `gap` is how much the objective could still gain: a bound for an Ash, and otherwise Newton's estimate.
    """

    _stored = (*Posterior._stored, "converged", "gap", "null_weight")
    _since_format_2: tuple[str, ...] = (*Posterior._since_format_2, "null_weight")

    def __init__(
        self, rows: Estimates, prior: Prior, converged: bool, gap: float, null_weight: float
    ) -> None:
        super().__init__(rows, prior)
        self.converged, self.gap, self.null_weight = converged, gap, null_weight

    @functools.cached_property
    def _dense_rival(self) -> Prior | None:
        """A prior with no point mass and no narrow part, as far as the data allow one."""
        is_plain = (self.null_weight or 1) == 1 and self._student is None
        if is_plain or not self.prior._has_mass_at_zero():
            return None
        counted = (self._s > 0) & (self._s < np.inf)
        x, s = self._x[counted], self._s[counted]
        if self._student is not None:
            s, df = (values[counted] for values in self._student)
            return _widest_plausible(StudentLikelihood(x, s, df).fit, x, s)

        def fit(grid: np.ndarray) -> tuple[Prior, float]:
            prior = fit_prior(Ash(grid), x, s, 1e-3)[0]
            return prior, weights.slopes(prior, x, s).value

        return _widest_plausible(fit, x, s)

    def interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper ends of equal-tailed credible intervals.

        Favouring the point mass is safe for discoveries, but where every effect is small it shrinks most
        intervals to [0, 0]. So they are widened to cover effects as large as the data leave possible.
        """
        low, high = super().interval(level)
        if self._dense_rival is None:
            return low, high
        reach = self.prior._reach(float(np.median(self._s[(self._s > 0) & (self._s < np.inf)])))
        dense = self._shaped(np.clip(self._ends(self._dense_rival, level), *reach))
        return np.minimum(low, dense[0]), np.maximum(high, dense[1])

    def __repr__(self) -> str:
        state = "converged" if self.converged else "NOT converged"
        return f"<NormalMeansFit of {self.mean.size} effects, {state}: {self.prior!r}>"


def default_grid(x: np.ndarray, s: np.ndarray) -> np.ndarray:
    """ashr's: 0, then steps of √2 from a tenth of the least error to twice the largest effect."""
    low, size = s.min() / 10, np.abs(x)
    high = 2 * float(np.max(np.sqrt(np.maximum(size - s, 0.0)) * np.sqrt(size + s))) or 8 * low
    steps = max(math.ceil(2 * math.log2(high / low) - 1e-9), 0)
    return np.append(0.0, high * math.sqrt(2) ** np.arange(-steps, 1))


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


def _pilot(x: np.ndarray, s: np.ndarray, size: int = _PILOT_ROWS) -> tuple[np.ndarray, np.ndarray]:
    """A sample to find a start on. It has the most extreme row, which a wide component must serve."""
    if len(x) <= 2 * size:
        return x, s
    rows = np.append(np.random.default_rng(0).integers(len(x), size=size), np.argmax(np.abs(x) / s))
    return x[rows], s[rows]


def _fit_weights(
    prior: Prior, x: np.ndarray, s: np.ndarray, pseudocounts: Any, gap: float
) -> tuple[Prior, float]:
    # The problem is concave, so the start is ours to choose, and it must leave no component out.
    start = np.full(prior.k, 1 / prior.k)
    if len(x) > _PILOT_ROWS:
        sample = _pilot(x, s, len(x) // 8)
        rough, _ = _fit_weights(prior, *sample, pseudocounts / 8, 1.0)
        start = (len(sample[0]) * rough._w + start) / (len(sample[0]) + 1)
    return weights.maximise(prior._replaced(_w=start), x, s, pseudocounts, gap)


def _fit_parameters(
    prior: BoundedPrior, x: np.ndarray, s: np.ndarray, gap: float, null_weight: float
) -> tuple[Prior, float]:
    whole, rows = search.Likelihood(prior, x, s, null_weight), _pilot(x, s)
    pilot = search.Likelihood(prior, *rows, 1 + (null_weight - 1) * len(rows[0]) / len(x))
    peaks = [pilot.climb(wmod, 1e-2)[0] for wmod in pilot.starts()]
    best = max((whole.at(peak.wmod) for peak in peaks), key=lambda at: at.value)
    best, gain = whole.climb(best.wmod, gap)
    return prior._at(best.wmod), gain


def fit_prior(
    prior: Prior, x: np.ndarray, s: np.ndarray, gap: float, null_weight: float = 1
) -> tuple[Prior, float]:
    """The prior with the highest penalised likelihood, to within `gap`; and the gap that was reached."""
    if isinstance(prior, Ash):
        return _fit_weights(prior, x, s, prior._pseudocounts(null_weight), gap)
    assert isinstance(prior, BoundedPrior)
    return _fit_parameters(prior, x, s, gap, null_weight)


def warn_if_narrow(prior: Prior, x: np.ndarray, s: np.ndarray, stacklevel: int = 3) -> None:
    """Warn if components wider than all of the prior's would explain the rows much better."""
    assert isinstance(prior, Ash)
    sds = prior._fixed()
    if np.abs(x).max() <= sds.max():
        return
    wider = default_grid(x, s)
    wider = wider[wider > 1.2 * sds.max()]
    if not len(wider):
        return
    extended = Ash()._on_grid(np.append(sds, wider))
    given, best = (fit_prior(each, x, s, 0.1)[0] for each in (prior, extended))
    gain = weights.slopes(best, x, s).value - weights.slopes(given, x, s).value
    if gain > _CLEAR_GAIN:
        counts = len(x) * best._w[len(sds) :]
        needed = wider[counts >= min(0.5, counts.max())].max() / (prior.sigma or 1.0)
        warnings.warn(
            f"the grid `sk` ends at {prior._sk.max():.3g}, which is too narrow for these data, so large "
            f"effects are shrunk too far; extend it to {needed:.3g}, or leave `sk` out",
            GridWarning,
            stacklevel=stacklevel,
        )


def fit_normal_means(
    x: Any, s: Any, g: Prior | None = None, null_weight: float = 10, *, df: Any = None
) -> NormalMeansFit:
    """Fit the prior `g` to estimates `x` with standard errors `s` by maximum marginal likelihood.

    `g` defaults to an Ash on ashr's grid, and is left as it was. If it has a point mass, the objective
    gains (null_weight - 1) times the logarithm of that mass, which keeps noise from being called real;
    1 is plain maximum likelihood. Give `df`, the degrees of freedom of `s`, if `s` was estimated from a
    few replicates. Rows with a NaN, and those whose `s` is 0 or inf, stay out of the fit.
    """
    prior, null_weight = checked_prior(g), checks.null_weight(null_weight)
    given = read_estimates(x, s, df, prior)
    x, s, _ = checks.without_missing(given.x, given.s)
    counted = (s > 0) & (s < np.inf)
    if not counted.any():
        raise ValueError("no row has a positive and finite `s`, so there is nothing to learn the prior from")
    rows = (x, s) if counted.all() else (x[counted], s[counted])
    tolerance = 1e-7 + 1e-12 * len(x)  # the second term is the rounding in a sum over the rows
    if isinstance(prior, Ash):
        if prior.sk is None:
            prior = prior._on_grid(default_grid(*rows))
        else:
            warn_if_narrow(prior, *rows)
    prior, gap = fit_prior(prior, *rows, tolerance, null_weight)
    fit = NormalMeansFit(given, prior, gap <= tolerance, gap, null_weight)
    if not fit.converged:
        warnings.warn(f"the fit stopped about {gap:.2g} below the maximum", ConvergenceWarning, stacklevel=2)
    return fit
