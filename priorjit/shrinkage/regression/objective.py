"""The ELBO of a linear model with a factorised posterior, and its gradient form.

Each coefficient's best posterior is that of a normal mean, observed as `theta` with standard error
sigma / norm. So the ELBO is a function of `theta`, the prior and sigma, made of the prior's kernels.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from priorjit.runtime.mixture_kernels import NotFiniteError, elbo_slopes
from priorjit.shrinkage.base import Prior
from priorjit.shrinkage.priors import Ash
from priorjit.shrinkage.regression.designs import Design


@dataclass(frozen=True)
class State:
    """`coef` and `sd` are the posterior's at `theta`, and `residual` is what `coef` leaves of y."""

    prior: Prior
    sigma: float
    theta: np.ndarray
    errors: np.ndarray
    coef: np.ndarray
    sd: np.ndarray
    residual: np.ndarray
    elbo: float
    height: float  # the ELBO with the penalty for the point mass: what a fit maximises


class Gradient(NamedTuple):
    """Of minus the height."""

    theta: np.ndarray
    wmod: np.ndarray
    log_sigma: float


def squared(vector: np.ndarray) -> float:
    # For a long vector, BLAS would wake its threads.
    return float(vector.dot(vector) if len(vector) < 4096 else np.einsum("i,i", vector, vector))


def under_noise(prior: Prior, sigma: float) -> Prior:
    return prior._replaced(sigma=sigma) if prior.is_scaled else prior


class Objective:
    """`y` is centred. `tick` is told of passes over the design."""

    def __init__(
        self,
        design: Design,
        y: np.ndarray,
        tick: Callable[[int], object] = lambda _: None,
        null_weight: float = 1,
    ) -> None:
        self.design, self.y, self._tick, self.null_weight = design, y, tick, null_weight
        self.rows = len(y) - design.covariates  # as in the peers, the intercept costs none
        self.spread = math.sqrt(squared(y) / self.rows)
        self.least_sigma = 1e-6 * self.spread  # an exact fit would take it to 0
        self.null_elbo = -self.rows * (0.5 + math.log(math.sqrt(2 * math.pi) * self.spread))
        self.passes = 0

    def count_pass(self, count: int = 1) -> None:
        self.passes += count
        self._tick(count)

    def state(
        self, prior: Prior, sigma: float, theta: np.ndarray, residual: np.ndarray | None = None
    ) -> State:
        self.count_pass()
        prior, errors = under_noise(prior, sigma), sigma / self.design.norms
        outcome = prior._run("moments", theta, errors)
        coef, sd = outcome.rows
        if residual is None:
            residual = self.y - self.design.times(coef)
        # Minus the divergence from the prior, less the posterior variance's part in the expected error.
        penalty = outcome.loglik + np.log(errors).sum() + len(theta) * math.log(2 * math.pi) / 2
        penalty += squared((theta - coef) / errors) / 2
        fit = -squared(residual / sigma) / 2 - self.rows * math.log(math.sqrt(2 * math.pi) * sigma)
        elbo = float(fit + penalty)
        height = elbo + prior._penalty(self.null_weight)[0]
        return State(prior, sigma, theta, errors, coef, sd, residual, elbo, height)

    def _in_errors(self, at: State) -> tuple[np.ndarray, ...]:
        """The arguments of the derived slopes: see `derive.convolution.elbo`."""
        pull = self.design.transposed_times(at.residual / at.sigma) / self.design.norms
        return at.coef / at.errors, at.sd / at.errors, (at.theta - at.coef) / at.errors, pull

    def imbalance(self, at: State) -> np.ndarray:
        """How many standard errors `theta` is from the value that the residual calls for."""
        return elbo_slopes().in_mean(*self._in_errors(at))

    def gradient(self, at: State) -> Gradient:
        slopes, values = elbo_slopes(), self._in_errors(at)
        outcome = at.prior._run("pullback", at.theta, at.errors, slopes.in_mean(*values) / at.errors)
        log_sigma = slopes.of_likelihood(self.rows, squared(at.residual / at.sigma))
        if at.prior.is_scaled:
            log_sigma += slopes.in_log_sigma_if_scaled(*values).sum()
        else:
            log_sigma += slopes.in_log_sigma(*values).sum() + outcome.error_score
        in_prior = at.prior._free_gradient(outcome, -at.prior._penalty(self.null_weight)[1])
        return Gradient(slopes.in_estimate(*values) / at.errors, in_prior, log_sigma)

    def best_sigma(self, at: State) -> float:
        """Coordinate ascent's update for the residual standard deviation."""
        if at.prior.is_scaled:
            explained = float(np.sum(at.coef / at.errors * ((at.theta - at.coef) / at.errors)))
        else:
            explained = squared(at.sd / at.errors)
        ratio = (squared(at.residual / at.sigma) + explained) / self.rows
        return max(at.sigma * math.sqrt(max(ratio, 0.0)), self.least_sigma)

    def descend(self, start: State, steps: int, theta_only: bool = False) -> State:
        """Up to `steps` iterations of L-BFGS-B, on variables scaled to a curvature near 1."""
        from scipy.optimize import minimize

        prior, count = start.prior, len(start.theta)
        if isinstance(prior, Ash):
            prior = prior._replaced(smbase=math.e)
            wmod, information = np.log(np.maximum(prior._w, 1e-200)), count * prior._w * (1 - prior._w)
        else:
            wmod, information = prior.wmod, np.full(prior.k, squared(start.sd / start.errors))
        origin = np.concatenate([start.theta, wmod, [math.log(start.sigma)]])
        units = np.concatenate(
            [
                start.errors / np.sqrt(np.minimum((start.sd / start.errors) ** 2, 1) + 0.03),
                (not theta_only) / np.sqrt(information + 1),
                [(not theta_only) / math.sqrt(2 * len(self.y))],
            ]
        )
        best = start

        def loss(move: np.ndarray) -> tuple[float, np.ndarray]:
            nonlocal best
            point = origin + move * units
            sigma = min(max(math.exp(min(point[-1], 700)), self.least_sigma), 1e3 * self.spread)
            try:
                at = self.state(prior._at(point[count:-1]), sigma, point[:count])
                slopes = self.gradient(at)
            except NotFiniteError:
                return 1e10, np.zeros(len(move))
            best = at if at.height > best.height else best
            log_sigma = slopes.log_sigma if sigma > self.least_sigma else min(slopes.log_sigma, 0.0)
            return start.height - at.height, np.concatenate([slopes.theta, slopes.wmod, [log_sigma]]) * units

        options = {"maxiter": steps, "maxfun": 2 * steps + 10, "ftol": 1e-11, "gtol": 1e-7}
        with np.errstate(all="ignore"):
            minimize(loss, np.zeros(len(origin)), jac=True, method="L-BFGS-B", options=options)
        if isinstance(start.prior, Ash):
            return replace(best, prior=best.prior._replaced(smbase=start.prior.smbase))
        return best
