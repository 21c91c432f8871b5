"""Empirical Bayes for normal means: learn the prior from the estimates, then shrink each."""

from __future__ import annotations

import functools
import warnings
from typing import Any

import numpy as np

from priorjit.shrinkage import checks
from priorjit.shrinkage.base import Prior
from priorjit.shrinkage.normal_means.estimation import fit_prior
from priorjit.shrinkage.normal_means.grids import default_grid, warn_if_narrow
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
    _since_format_2: tuple[str, ...] = (*Posterior._since_format_2, "null_weight")

    def __init__(
        self, rows: Estimates, prior: Prior, converged: bool, gap: float, null_weight: float
    ) -> None:
        super().__init__(rows, prior)
        self.converged, self.gap, self.null_weight = converged, gap, null_weight

    @functools.cached_property
    def _dense_rival(self) -> Prior | None:
        is_plain = (self.null_weight or 1) == 1 and self._student is None
        if is_plain or not self.prior._has_mass_at_zero():
            return None
        counted = (self._s > 0) & (self._s < np.inf)
        x, s = self._x[counted], self._s[counted]
        if self._student is None:
            return dense_rival(x, s)
        return dense_rival(x, *(values[counted] for values in self._student))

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
