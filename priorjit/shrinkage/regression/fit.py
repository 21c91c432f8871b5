"""Sparse linear regression: variational empirical Bayes, and then draws from the exact posterior."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from priorjit.runtime.progress import progress_bar
from priorjit.shrinkage import checks, labels
from priorjit.shrinkage.base import Prior
from priorjit.shrinkage.normal_means import ConvergenceWarning
from priorjit.shrinkage.normal_means.estimation import fit_prior
from priorjit.shrinkage.normal_means.grids import warn_if_narrow, with_grid
from priorjit.shrinkage.priors import Ash, checked_prior
from priorjit.shrinkage.regression import designs, sampling, starts
from priorjit.shrinkage.regression.ascent import Climber, default_grid
from priorjit.shrinkage.regression.covariates import Covariates, read_covariates
from priorjit.shrinkage.regression.credible_sets import credible_sets
from priorjit.shrinkage.regression.objective import Objective, State, squared
from priorjit.shrinkage.regression.result import RegressionFit, column_names
from priorjit.shrinkage.regression.sampled_posterior import SampledPosterior

_METHODS = ("auto", "variational", "coordinate", "gradient")
_NULL_WEIGHT = 10
_MOST_SWEEPS = 10_000
_RIVAL_PASSES = 200  # for each of the highest peaks, before one is chosen
_FINISHING_WORK = 1e8  # passes times the design's cost, beyond which only the highest peak is finished
_MOST_WRITTEN_OUT = 2**25  # entries of a LinearOperator, for sampling


class _Problem:
    """The caller's data. `left` is what the intercept and the covariates leave of `y`."""

    def __init__(self, X: Any, y: Any, covariates: Any = None, wants_columns: bool = False) -> None:
        values, self.y = designs.matrix(X, "F"), checks.vector("y", labels.aligned_rows("y", y, "X", X))
        if values.shape[0] != len(self.y):
            raise ValueError(f"`X` has {values.shape[0]} rows, but `y` has {len(self.y)}")
        if len(self.y) < 2:
            raise ValueError(f"a regression needs at least 2 samples, but has {len(self.y)}")
        leader = X if labels.is_pandas(X) else y
        self._covariates = Covariates(read_covariates(covariates, leader, len(self.y)))
        basis = self._covariates.basis
        if len(self.y) < basis.shape[1] + 2:
            raise ValueError(f"{basis.shape[1]} covariates leave nothing of {len(self.y)} samples to regress")
        if wants_columns and hasattr(values, "matvec") and math.prod(values.shape) <= _MOST_WRITTEN_OUT:
            values = designs.written_out(values)
        self.design = designs.design_of(values, basis)
        self.left = self.design.projected(self.y)
        self.names, self.covariate_names = column_names(X), column_names(covariates)
        is_explained = np.abs(self.left).max() <= 1e-14 * np.abs(self.y).max() * basis.shape[1]
        self.is_exact = self.y.min() == self.y.max() or is_explained

    def whole(self, part: Any) -> np.ndarray:
        """Values for the varying columns, with zeros for the others."""
        values = np.zeros(len(self.design.means))
        values[self.design.columns] = part
        return values

    def unshrunk(
        self, coef: np.ndarray, variance: float, sd: np.ndarray, draws: Any = None
    ) -> dict[str, Any]:
        """The intercept and the covariates' coefficients that go with `coef`, as fields of a fit."""
        design, to_coef = self.design, self._covariates.to_coef
        weights = to_coef @ (design.basis.T @ (self.y - self.y.mean()) - coef @ design.loadings)
        intercept = float(self.y.mean() - design.means @ coef - self._covariates.means @ weights)
        if not len(weights):
            return {"intercept": intercept}
        shifts = design.loadings @ to_coef.T  # of the covariates' coefficients, for each unit of a column's
        through_coef = sd**2 @ shifts**2 if draws is None else np.var(draws @ shifts, axis=0)
        spread = np.sqrt(variance * np.sum(to_coef**2, axis=1) + through_coef)
        return {"intercept": intercept, "covariate_coef": weights, "covariate_sd": spread}

    def fit(self, at: State, converged: bool, passes: int) -> RegressionFit:
        coef, sd = self.whole(at.coef), self.whole(at.sd)
        return RegressionFit(
            coef=coef,
            coef_sd=sd,
            residual_var=at.sigma**2,
            elbo=at.elbo,
            prior=at.prior.copy()._public(),
            converged=converged,
            theta=self.whole(at.theta),
            theta_se=self.whole(at.errors),
            passes=passes,
            feature_names=self.names,
            covariate_names=self.covariate_names,
            **self.unshrunk(coef, at.sigma**2, sd),
        )


def _empty_fit(problem: _Problem, prior: Prior) -> RegressionFit:
    """For a `y` that leaves nothing to explain, or an `X` with nothing to explain it by."""
    prior = prior._on_grid(np.zeros(1)) if isinstance(prior, Ash) and prior.sk is None else prior
    rows, zeros = len(problem.y) - problem.design.covariates, np.zeros(len(problem.design.columns))
    variance = 0.0 if problem.is_exact else squared(problem.left) / rows
    elbo = -rows / 2 * (1 + math.log(2 * math.pi * variance)) if variance else math.inf
    at = State(prior, math.sqrt(variance), zeros, zeros, zeros, zeros, problem.left, elbo, elbo)
    return replace(problem.fit(at, True, 0), _credible_sets=[])


def _cold_climbers(objective: Objective, prior: Prior, method: str, grows: bool) -> list[Climber]:
    is_guide = isinstance(prior, Ash) and prior._is_centred_normal()
    guide = prior if isinstance(prior, Ash) and is_guide else Ash(default_grid(objective, is_scaled=True))
    peaks = starts.peaks(objective, guide, method, grows or guide is not prior)
    peaks = peaks[: 3 if 100 * objective.design.cost < _FINISHING_WORK else 1]
    if is_guide:
        return peaks
    # An Ash adapts to any data, so it finds the peaks for a prior whose start may be far off.
    climbers = []
    for at in (peak.state for peak in peaks):
        placed = with_grid(prior, at.theta, at.errors) if isinstance(prior, Ash) else prior
        fitted, _ = fit_prior(placed, at.theta, at.errors, 1e-2, objective.null_weight)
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
    prior = with_grid(prior, coef, sigma / design.norms) if isinstance(prior, Ash) else prior
    climber = Climber(objective, method, grows)
    if is_fit and method == "gradient":
        return climber.resume(objective.state(prior, sigma, start.theta[design.columns]))
    return climber.begin(prior, sigma, coef)


def _highest_peak(objective: Objective, prior: Prior, method: str, start: Any, max_passes: int) -> Climber:
    grows = isinstance(prior, Ash) and prior.sk is None and prior._is_centred_normal()
    if isinstance(prior, Ash) and grows:
        prior = prior._on_grid(default_grid(objective, prior.is_scaled))
    if start is None:
        climbers = _cold_climbers(objective, prior, method, grows)
    else:
        climbers = [_warm_climber(objective, prior, method, grows, start)]
    for climber in climbers if len(climbers) > 1 else ():
        climber.finish(min(max_passes, _RIVAL_PASSES))
    best = max(climbers, key=lambda climber: round(climber.state.height - objective.null_elbo, 5))
    best.finish(max_passes)
    return best


def _with_draws(
    problem: _Problem, fit: RegressionFit, sampled: sampling.Sampled, coverage: float, min_correlation: float
) -> RegressionFit:
    design, variance = problem.design, sampled.residual_var
    assert isinstance(design, designs.Columns)
    posterior = SampledPosterior(sampled, design.columns, len(design.means), problem.names)
    sets = credible_sets(design, sampled.draws, math.sqrt(variance), coverage, min_correlation, problem.names)
    return replace(
        fit,
        coef=posterior.mean,
        coef_sd=posterior.sd,
        residual_var=variance,
        prior=posterior.prior,
        converged=fit.converged and sampled.converged,
        variational=fit,
        _sampled=posterior,
        _credible_sets=sets,
        **problem.unshrunk(posterior.mean, variance, posterior.sd, posterior.draws),
    )


def _obstacle_to_sampling(design: designs.Design, prior: Prior) -> str | None:
    if isinstance(design, designs.OperatorDesign):
        return f"a LinearOperator of more than {_MOST_WRITTEN_OUT:,} entries is not sampled"
    if not prior._family().functions.HAS_TAILS:
        return "this prior cannot be sampled without its posterior's CDF (ShrinkagePrior's `cdf=`)"
    return None


def fit_regression(
    X: Any,
    y: Any,
    g: Any = None,
    *,
    covariates: Any = None,
    method: str = "auto",
    null_weight: float | None = None,
    coverage: float = 0.95,
    min_correlation: float = 0.5,
    seed: Any = 0,
    sweeps: int = 300,
    max_sweeps: int | None = None,
    start: Any = None,
    max_passes: int = 10_000,
    progress: bool | None = None,
) -> RegressionFit:
    """Fit y = intercept + X b + noise with each coefficient drawn from the prior `g`, which is learnt too.

    `X` is an array, a DataFrame, a sparse matrix or a LinearOperator; it is centred, and not rescaled.
    `g` defaults to a scaled Ash on a grid chosen from the data, and is left as it was.
    `covariates` are further columns, which are not shrunk.
    `method` "auto" samples the posterior, from the variational fit. That fit alone is quicker, and too sure
    of itself: "coordinate" ascent finds it, or "gradient" (L-BFGS-B), or "variational", which uses both.
    `null_weight` favours the prior's point mass. It is 10 for "auto", and for the others 1, as in the peers.
    `coverage` and `min_correlation` are those of the credible sets.
    The chain keeps `sweeps`, or more if it is still noisy, up to `max_sweeps` (by default 10,000, or `sweeps`
    if that is more). It repeats exactly for a given `seed`.
    `start` is an earlier fit or a vector of coefficients, and replaces the search over starts.
    `max_passes` limits the passes over X in the final climb. `progress` turns the bar on or off.
    """
    if method not in _METHODS:
        raise ValueError(f"`method` must be one of {_METHODS}, not {method!r}")
    samples = method == "auto"
    null_weight = checks.null_weight((_NULL_WEIGHT if samples else 1) if null_weight is None else null_weight)
    coverage = checks.level("coverage", coverage)
    min_correlation = checks.number("min_correlation", min_correlation, 0, 1, "from 0 to 1")
    sweeps = checks.count("sweeps", sweeps)
    max_sweeps = max(sweeps, _MOST_SWEEPS) if max_sweeps is None else checks.count("max_sweeps", max_sweeps)
    max_passes, rng = checks.count("max_passes", max_passes), np.random.default_rng(seed)
    if isinstance(start, RegressionFit):
        start = start.variational or start
    prior = checked_prior(start.prior if g is None and isinstance(start, RegressionFit) else g)
    prior._require_mode()
    problem = _Problem(X, y, covariates, samples)
    design, route = problem.design, "auto" if method == "variational" else method
    if isinstance(design, designs.OperatorDesign):
        if method == "coordinate":
            raise ValueError(
                'coordinate ascent needs the columns of `X`; a LinearOperator takes method="gradient"'
            )
        route = "gradient"
    if problem.is_exact or not len(design.columns):
        return _empty_fit(problem, prior)
    if samples and (obstacle := _obstacle_to_sampling(design, prior)):
        message = f"{obstacle}, so the fit is variational, and too sure where columns are correlated"
        warnings.warn(f'{message}; pass method="variational" to accept that', stacklevel=2)
        samples = False

    with progress_bar("fit_regression", progress) as bar:
        # The chain applies the penalty itself, so its start has the plain maximum of the ELBO.
        objective = Objective(design, problem.left, bar.update, 1 if samples else null_weight)
        best = _highest_peak(objective, prior, route, start, max_passes)
        fit, at = problem.fit(best.state, best.converged, objective.passes), best.state
        if isinstance(at.prior, Ash) and not best.grows:
            warn_if_narrow(at.prior, at.theta, at.errors)
        if not fit.converged:
            message = f"the regression had not converged after {fit.passes} passes; raise `max_passes`"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        if not samples:
            return fit
        sampled = sampling.sample(objective, at, null_weight, sweeps, max_sweeps, rng)
    if not sampled.converged:
        message = f"the regression's chain was still noisy after {sampled.sweeps} sweeps; raise `max_sweeps`"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return _with_draws(problem, fit, sampled, coverage, min_correlation)


@dataclass(frozen=True)
class RegressionObjective:
    """GradVI's objective h, which is minimised; the ELBO; and the gradients of h."""

    h: float
    elbo: float
    grad_theta: np.ndarray
    grad_wmod: np.ndarray
    grad_residual_var: float


def regression_objective(X: Any, y: Any, g: Any, theta: Any, residual_var: float) -> RegressionObjective:
    """The gradient form at the pseudo-observations `theta`, for an optimiser of your own."""
    problem = _Problem(X, y)
    design, theta = problem.design, checks.vector("theta", theta)
    if len(theta) != len(design.means):
        raise ValueError(f"`theta` has {len(theta)} entries, but `X` has {len(design.means)} columns")
    variance = checks.number("residual_var", residual_var, 1e-300, 1e300, "a positive variance")
    objective = Objective(design, problem.left)
    at = objective.state(checked_prior(g), math.sqrt(variance), theta[design.columns])
    slopes = objective.gradient(at)
    grad_theta = problem.whole(slopes.theta)
    h = -at.elbo - float(np.log(design.norms).sum())
    return RegressionObjective(h, at.elbo, grad_theta, slopes.wmod, float(slopes.log_sigma / (2 * variance)))
