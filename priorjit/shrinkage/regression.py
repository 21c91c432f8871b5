"""Sparse linear regression by variational empirical Bayes."""

from __future__ import annotations

import functools
import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from priorjit.shrinkage import checks, designs, starts
from priorjit.shrinkage.ascent import Climber, default_grid
from priorjit.shrinkage.base import BoundedPrior, Prior
from priorjit.shrinkage.normal_means import ConvergenceWarning, fit_parameters
from priorjit.shrinkage.objective import Objective, squared
from priorjit.shrinkage.posteriors import Posterior
from priorjit.shrinkage.priors import Ash, checked_prior
from priorjit.shrinkage.progress import progress_bar
from priorjit.shrinkage.storage import Stored

_METHODS = ("auto", "coordinate", "gradient")
_RIVAL_PASSES = 200  # for each of the highest peaks, before one is chosen
_FINISHING_WORK = 1e8  # passes times the design's cost, beyond which only the highest peak is finished


@dataclass(repr=False, eq=False)
class RegressionFit(Stored):
    """`coef` and `coef_sd` are posterior means and standard deviations.

    Each coefficient's posterior is that of a normal mean estimated as `theta`, with standard error
    `theta_se`. A constant column has coefficient 0. `feature_names` are a DataFrame's columns.
    """

    coef: np.ndarray
    coef_sd: np.ndarray
    intercept: float
    residual_var: float
    elbo: float
    prior: Prior
    converged: bool
    theta: np.ndarray
    theta_se: np.ndarray
    passes: int
    feature_names: tuple[str, ...] | None
    _stored = tuple(__annotations__)

    @functools.cached_property
    def posterior(self) -> Posterior:
        """The coefficients' posterior, with `lfdr` and `interval`. Correlated columns make it too sure."""
        return Posterior(self.theta, self.theta_se, self.prior)

    @property
    def lfsr(self) -> np.ndarray:
        return self.posterior.lfsr

    def predict(self, X: Any) -> np.ndarray:
        """A DataFrame's columns are matched by name, if the fit's had names."""
        names = _feature_names(X)
        if names and self.feature_names and names != self.feature_names:
            if missing := [name for name in self.feature_names if name not in names]:
                raise ValueError(f"`X` lacks the column {missing[0]!r}, which the fit was given")
            X = X[list(self.feature_names)]
        X = designs.matrix(X)
        if X.shape[1] != len(self.coef):
            raise ValueError(f"`X` has {X.shape[1]} columns, but the fit has {len(self.coef)}")
        return self.intercept + X @ self.coef

    def __repr__(self) -> str:
        state = "converged" if self.converged else "NOT converged"
        return (
            f"<RegressionFit of {len(self.coef)} coefficients, {state}: ELBO {self.elbo:.2f}, {self.prior!r}>"
        )


def _feature_names(X: Any) -> tuple[str, ...] | None:
    names = tuple(getattr(X, "columns", ()))
    return (
        names
        if names and all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
        else None
    )


def _problem(X: Any, y: Any) -> tuple[designs.Design, np.ndarray]:
    X, y = designs.matrix(X), checks.vector("y", y)
    if X.shape[0] != len(y):
        raise ValueError(f"`X` has {X.shape[0]} rows, but `y` has {len(y)}")
    if len(y) < 2:
        raise ValueError(f"a regression needs at least 2 samples, but has {len(y)}")
    return designs.design_of(X), y


def _cold_climbers(objective: Objective, prior: Prior, method: str, grows: bool) -> list[Climber]:
    guide = prior if isinstance(prior, Ash) else Ash(default_grid(objective, is_scaled=True))
    peaks = starts.peaks(objective, guide, method, grows or guide is not prior)
    peaks = peaks[: 3 if 100 * objective.design.cost < _FINISHING_WORK else 1]
    if not isinstance(prior, BoundedPrior):
        return peaks
    # An Ash adapts to any data, so it finds the peaks for a prior whose start may be far off.
    climbers = []
    for at in (peak.state for peak in peaks):
        fitted, _ = fit_parameters(prior, at.theta, at.errors, 1e-2)
        climbers.append(Climber(objective, method, False).begin(fitted, at.sigma, at.coef))
    return climbers


def _warm_climber(objective: Objective, prior: Prior, method: str, grows: bool, start: Any) -> Climber:
    design, is_fit = objective.design, isinstance(start, RegressionFit)
    coef = checks.vector("start", start.coef if is_fit else start)
    if len(coef) != len(design.means):
        raise ValueError(f"`start` has {len(coef)} coefficients, but `X` has {len(design.means)} columns")
    coef = coef[design.columns]
    spread = math.sqrt(squared(objective.y - design.times(coef)) / len(objective.y))
    # A start that fits these data worse than it says has the wrong sigma for them.
    sigma = max(spread, math.sqrt(start.residual_var) if is_fit else 0.0, objective.least_sigma)
    climber = Climber(objective, method, grows)
    if is_fit and method == "gradient":
        return climber.resume(objective.state(prior, sigma, start.theta[design.columns]))
    return climber.begin(prior, sigma, coef)


def fit_regression(
    X: Any,
    y: Any,
    g: Prior | None = None,
    *,
    method: str = "auto",
    start: Any = None,
    max_passes: int = 10_000,
    progress: bool | None = None,
) -> RegressionFit:
    """Fit y = intercept + X b + noise with each coefficient drawn from the prior `g`, which is learnt too.

    `X` is an array, a DataFrame, a sparse matrix or a LinearOperator; it is centred, and not rescaled.
    `g` defaults to a scaled Ash on a grid chosen from the data, and is left as it was.
    `method` is "coordinate", "gradient" (L-BFGS-B), or "auto", which combines them.
    `start` is an earlier fit or a vector of coefficients, and replaces the search over starts.
    `max_passes` limits the passes over X in the final climb. `progress` turns the bar on or off.
    """
    if method not in _METHODS:
        raise ValueError(f"`method` must be one of {_METHODS}, not {method!r}")
    max_passes = int(checks.number("max_passes", max_passes, 1, 1e18, "1 or more"))
    prior = checked_prior(start.prior if g is None and isinstance(start, RegressionFit) else g)
    design, y = _problem(X, y)
    if isinstance(design, designs.Operator):
        if method == "coordinate":
            raise ValueError(
                'coordinate ascent needs the columns of `X`; a LinearOperator takes method="gradient"'
            )
        method = "gradient"
    grows = isinstance(prior, Ash) and prior.sk is None
    coef, coef_sd, theta, theta_se = np.zeros((4, len(design.means)))
    if y.min() == y.max() or not len(design.columns):
        prior = prior._on_grid(np.zeros(1)) if isinstance(prior, Ash) and grows else prior
        variance = 0.0 if y.min() == y.max() else float(y.var())
        elbo = -len(y) / 2 * (1 + math.log(2 * math.pi * variance)) if variance else math.inf
        converged, passes = True, 0
    else:
        with progress_bar("fit_regression", progress) as bar:
            objective = Objective(design, y - y.mean(), bar.update)
            if isinstance(prior, Ash) and grows:
                prior = prior._on_grid(default_grid(objective, prior.is_scaled))
            if start is None:
                climbers = _cold_climbers(objective, prior, method, grows)
            else:
                climbers = [_warm_climber(objective, prior, method, grows, start)]
            for climber in climbers if len(climbers) > 1 else ():
                climber.finish(min(max_passes, _RIVAL_PASSES))
            best = max(climbers, key=lambda climber: round(climber.state.elbo - objective.null_elbo, 5))
            best.finish(max_passes)
        at, converged, passes = best.state, best.converged, objective.passes
        for whole, part in [(coef, at.coef), (coef_sd, at.sd), (theta, at.theta), (theta_se, at.errors)]:
            whole[design.columns] = part
        prior, variance, elbo = at.prior.copy(), at.sigma**2, at.elbo
    if not converged:
        message = f"the regression had not converged after {passes} passes; raise `max_passes`"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    intercept, names = float(y.mean() - design.means @ coef), _feature_names(X)
    return RegressionFit(
        coef, coef_sd, intercept, variance, elbo, prior, converged, theta, theta_se, passes, names
    )


@dataclass(frozen=True)
class RegressionObjective:
    """GradVI's objective h, which is minimised; the ELBO; and the gradients of h."""

    h: float
    elbo: float
    grad_theta: np.ndarray
    grad_wmod: np.ndarray
    grad_residual_var: float


def regression_objective(X: Any, y: Any, g: Prior, theta: Any, residual_var: float) -> RegressionObjective:
    """The gradient form at the pseudo-observations `theta`, for an optimiser of your own."""
    design, y = _problem(X, y)
    theta = checks.vector("theta", theta)
    if len(theta) != len(design.means):
        raise ValueError(f"`theta` has {len(theta)} entries, but `X` has {len(design.means)} columns")
    variance = checks.number("residual_var", residual_var, 1e-300, 1e300, "a positive variance")
    objective = Objective(design, y - y.mean())
    at = objective.state(checked_prior(g), math.sqrt(variance), theta[design.columns])
    slopes, grad_theta = objective.gradient(at), np.zeros(len(theta))
    grad_theta[design.columns] = slopes.theta
    h = -at.elbo - float(np.log(design.norms).sum())
    return RegressionObjective(h, at.elbo, grad_theta, slopes.wmod, float(slopes.log_sigma / (2 * variance)))
