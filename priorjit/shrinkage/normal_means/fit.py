"""Empirical Bayes for normal means: learn the prior from the estimates, then shrink each."""

from __future__ import annotations

import functools
import warnings
from typing import Any

import numpy as np

from priorjit.shrinkage import checks
from priorjit.shrinkage.base import Prior
from priorjit.shrinkage.normal_means.estimation import fit_prior
from priorjit.shrinkage.normal_means.grids import warn_if_narrow, with_grid
from priorjit.shrinkage.normal_means.modes import best_mode
from priorjit.shrinkage.normal_means.rival import dense_rival
from priorjit.shrinkage.posteriors import Estimates, Posterior, read_estimates
from priorjit.shrinkage.priors import Ash, checked_prior


class ConvergenceWarning(UserWarning):
    """A fit stopped before it reached its optimum."""


class NormalMeansFit(Posterior):
    """The posterior under the fitted `prior`.

    `gap` is how much the objective could still gain: a bound for an Ash, and otherwise Newton's estimate.
    """

    _stored = (*Posterior._stored, "converged", "gap", "null_weight")
    _defaults = Posterior._defaults | {"null_weight": None}

    def __init__(
        self, rows: Estimates, prior: Prior, converged: bool, gap: float, null_weight: float
    ) -> None:
        super().__init__(rows, prior)
        self.converged, self.gap, self.null_weight = converged, gap, null_weight

    @functools.cached_property
    def _dense_rival(self) -> Prior | None:
        is_plain = (self.null_weight or 1) == 1 and self._student is None
        if is_plain or self._prior._log_null_mass() is None:
            return None
        counted = (self._s > 0) & (self._s < np.inf)
        x, s = self._x[counted], self._s[counted]
        if self._student is None:
            return dense_rival(x, s, self._prior._null_place())
        s, df = (values[counted] for values in self._student)
        return dense_rival(x, s, self._prior._null_place(), df)

    def interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper ends of equal-tailed credible intervals.

        Favouring the point mass is safe for discoveries, but where every effect is small it shrinks most
        intervals to [0, 0]. So they are widened to cover effects as large as the data leave possible.
        """
        return super().interval(level)

    def _interval_at(self, chosen: np.ndarray, level: float) -> np.ndarray:
        ends = super()._interval_at(chosen, level)
        if self._dense_rival is None:
            return ends
        reach = self._prior._reach(float(np.median(self._s[(self._s > 0) & (self._s < np.inf)])))
        dense = np.clip(self._ends(self._dense_rival, chosen, level), *reach)
        return np.array([np.minimum(ends[0], dense[0]), np.maximum(ends[1], dense[1])])

    def __repr__(self) -> str:
        state = "converged" if self.converged else "NOT converged"
        return f"<NormalMeansFit of {self.mean.size} effects, {state}: {self._prior!r}>"


def fit_normal_means(
    x: Any, s: Any, g: Any = None, null_weight: float = 10, *, df: Any = None
) -> NormalMeansFit:
    """Fit the prior `g` to estimates `x` with standard errors `s` by maximum marginal likelihood.

    `g` is a shrinkage prior, or any compiled prior of one column, whose `Hyper`s are then fitted.
    It defaults to an Ash on ashr's grid, and is left as it was.

    If it has a point mass, the objective
    gains (null_weight - 1) times the logarithm of that mass, which keeps noise from being called real;
    1 is plain maximum likelihood. Give `df`, the degrees of freedom of `s`, if `s` was estimated from a
    few replicates. Rows with a NaN, and those whose `s` is 0 or inf, stay out of the fit.
    """
    prior, null_weight = checked_prior(g), checks.null_weight(null_weight)
    given = read_estimates(x, s, df, prior)
    rows = checks.informative_rows(given.x, given.s)
    tolerance = 1e-7 + 1e-12 * len(given.x)  # the second term is the rounding in a sum over the rows
    if isinstance(prior, Ash):
        if prior.mode == "estimate":
            prior.mode = best_mode(prior, *rows, null_weight)
        if prior._sk is not None:
            warn_if_narrow(prior, *rows)
        prior = with_grid(prior, *rows)
    prior, gap = fit_prior(prior, *rows, tolerance, null_weight)
    fit = NormalMeansFit(given, prior, gap <= tolerance, gap, null_weight)
    if gap == np.inf:
        raise ValueError(
            "the likelihood has no slope at any start: does the prior call a function with no gradient?"
        )
    if not fit.converged:
        warnings.warn(f"the fit stopped about {gap:.2g} below the maximum", ConvergenceWarning, stacklevel=2)
    return fit
