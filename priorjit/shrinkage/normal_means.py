"""Empirical Bayes for normal means: learn the prior from the estimates, then shrink each."""

from __future__ import annotations

import math
import warnings
from typing import Any

import numpy as np

from priorjit.shrinkage import checks, search, weights
from priorjit.shrinkage.base import BoundedPrior, Prior
from priorjit.shrinkage.posteriors import Posterior
from priorjit.shrinkage.priors import Ash, checked_prior

_PILOT_ROWS = 20_000


class ConvergenceWarning(UserWarning):
    """A fit stopped before it reached its optimum."""


class NormalMeansFit(Posterior):
    """The posterior under the fitted `prior`.

    `gap` is how much the objective could still gain: a bound for an Ash, and otherwise Newton's estimate.
    """

    _stored = (*Posterior._stored, "converged", "gap")

    def __init__(self, x: Any, s: Any, prior: Prior, converged: bool, gap: float) -> None:
        super().__init__(x, s, prior)
        self.converged, self.gap = converged, gap

    def __repr__(self) -> str:
        state = "converged" if self.converged else "NOT converged"
        return f"<NormalMeansFit of {self.mean.size} effects, {state}: {self.prior!r}>"


def default_grid(x: np.ndarray, s: np.ndarray) -> np.ndarray:
    """ashr's: 0, then steps of √2 from a tenth of the least error to twice the largest effect."""
    low, size = s.min() / 10, np.abs(x)
    high = 2 * float(np.max(np.sqrt(np.maximum(size - s, 0.0)) * np.sqrt(size + s))) or 8 * low
    steps = max(math.ceil(2 * math.log2(high / low) - 1e-9), 0)
    return np.append(0.0, high * math.sqrt(2) ** np.arange(-steps, 1))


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


def fit_parameters(prior: BoundedPrior, x: np.ndarray, s: np.ndarray, gap: float) -> tuple[Prior, float]:
    pilot = _pilot(x, s)
    peaks = [search.climb(prior, wmod, *pilot, 1e-2)[0] for wmod in search.starts(prior, *pilot)]
    best = max((search.evaluate(prior, peak.wmod, x, s) for peak in peaks), key=lambda at: at.loglik)
    best, gain = search.climb(prior, best.wmod, x, s, gap)
    return prior._at(best.wmod), gain


def fit_normal_means(x: Any, s: Any, g: Prior | None = None, null_weight: float = 10) -> NormalMeansFit:
    """Fit the prior `g` to estimates `x` with standard errors `s` by maximum marginal likelihood.

    `g` defaults to an Ash on ashr's grid, and is left as it was. For an Ash that starts with a point mass,
    the objective gains (null_weight - 1) log w[0], which keeps the lfdr and lfsr conservative;
    1 is plain maximum likelihood. Rows whose `s` is 0 or inf stay out of the fit.
    """
    prior = checked_prior(g)
    null_weight = checks.number("null_weight", null_weight, 1, 1e15, "1 or more")
    x, s, shape = checks.estimates(x, s)
    checks.estimates_are_valid(x, s)
    counted = (s > 0) & (s < np.inf)
    if not counted.any():
        raise ValueError("no row has a positive and finite `s`, so there is nothing to learn the prior from")
    rows = (x, s) if counted.all() else (x[counted], s[counted])
    tolerance = 1e-7 + 1e-12 * len(x)  # the second term is the rounding in a sum over the rows
    if isinstance(prior, Ash):
        if prior.sk is None:
            prior = prior._on_grid(default_grid(*rows))
        pseudocounts = np.zeros(prior.k)
        pseudocounts[0] = (null_weight - 1) * (prior._sk[0] == 0)
        prior, gap = _fit_weights(prior, *rows, pseudocounts, tolerance)
    else:
        assert isinstance(prior, BoundedPrior)
        prior, gap = fit_parameters(prior, *rows, tolerance)
    fit = NormalMeansFit(x.reshape(shape), s.reshape(shape), prior, gap <= tolerance, gap)
    if not fit.converged:
        warnings.warn(f"the fit stopped about {gap:.2g} below the maximum", ConvergenceWarning, stacklevel=2)
    return fit
