"""Climbing the ELBO from one start, by coordinate ascent, by its gradient, or by both in turn."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from priorjit.shrinkage.base import BoundedPrior, Prior
from priorjit.shrinkage.normal_means import search, weights
from priorjit.shrinkage.priors import Ash
from priorjit.shrinkage.regression.designs import Columns
from priorjit.shrinkage.regression.objective import Objective, State, squared, under_noise

TOLERANCE = 1e-8  # of the ELBO: what a converged fit could still gain from any one block of variables
_SWEEPS, _STEPS = 30, 100  # in each turn of coordinate ascent, and of L-BFGS-B
_LEAST_STEP_SIZE = 1e-3
_MOST_SIZES = 200  # to which a grid may grow


def default_grid(objective: Objective, is_scaled: bool) -> np.ndarray:
    """mr.ash's grid. `widened` adds to it where the data call for more."""
    typical = math.sqrt(len(objective.y) / np.median(objective.design.norms**2))
    return (2 ** (np.arange(20) / 20) - 1) * typical * (1.0 if is_scaled else objective.spread)


def widened(prior: Ash, at: State) -> Ash:
    """The same distribution, on a grid that runs from below the errors to above the effects."""
    sds, size = prior._sizes(), np.abs(at.theta)
    largest = (np.sqrt(np.maximum(size - 2 * at.errors, 0.0)) * np.sqrt(size)).max()
    fewer, more = (
        min(max(math.ceil(2 * math.log2(max(ratio, 1.0))), 0), (_MOST_SIZES - len(sds)) // 2)
        for ratio in (2 * sds[1] / at.errors.min(), largest / sds[-1])
    )
    if not fewer and not more:
        return prior
    sk, root = prior._sk, math.sqrt(2)
    places = [1] * fewer + [prior.k] * more
    added = np.append(sk[1] * root ** np.arange(-fewer, 0), sk[-1] * root ** np.arange(1, more + 1))
    padded = {name: np.insert(getattr(prior, name), places, 0.0) for name in ("_w", "_w_init")}
    return prior._replaced(_sk=np.insert(sk, places, added), **padded)


def _prior_step(prior: Prior, at: State, null_weight: float) -> tuple[Callable[[float], Prior], float]:
    """The next prior as a function of the step size, and the gain that a whole step promises.

    Size 1 is Newton's step for the normal means at `theta`. It overshoots when the columns are
    correlated, since all the coefficients answer it at once; EM, at 0, is safe but crawls.
    """
    if isinstance(prior, Ash):
        pseudocounts = prior._pseudocounts(null_weight) if null_weight > 1 else None
        rows = [weights.Stratum(at.theta, at.errors)], pseudocounts
        w, slopes = prior._w, weights.slopes(prior, *rows)
        newton = weights.newton_target(w, slopes, weights.information(prior, *rows))
        em = w * slopes.gradient / (w @ slopes.gradient)
        promise = float((slopes.gradient - slopes.rows) @ (newton - w))
        most = 1.0 if promise < 0.5 else 0.9  # a component once dropped is slow to return
        return lambda size: prior._replaced(_w=em + min(size, most) * (newton - em)), promise
    assert isinstance(prior, BoundedPrior)
    likelihood = search.MarginalLikelihood(prior, at.theta, at.errors, null_weight)
    wmod = prior.wmod
    step, promise = likelihood.newton_step(wmod)
    return lambda size: prior._at(wmod + size * step), promise


class Climber:
    """One start's way up. `method` is "coordinate", "gradient" or "auto"; `grows` lets the grid widen."""

    def __init__(
        self, objective: Objective, method: str, grows: bool, order: np.ndarray | None = None
    ) -> None:
        self.objective, self.method, self.grows = objective, method, grows
        self.order = np.arange(len(objective.design.norms)) if order is None else order
        self.step_size, self.converged = 0.01, False
        self.state: State

    def begin(self, prior: Prior, sigma: float, coef: np.ndarray) -> Climber:
        design = self.objective.design
        residual = self.objective.y - design.times(coef)
        if self.method == "gradient":
            # Only the coefficients that stand out follow the residual: all at once would overshoot.
            theta = np.where(np.abs(coef) * design.norms > sigma, coef, 0.0)
            theta += (theta != 0) * design.transposed_times(residual) / design.norms**2
            self.state = self._relaxed(prior, sigma, theta, coef, residual)
        else:
            self.state = self._relaxed(prior, sigma, coef, coef, residual)
        return self

    def resume(self, state: State) -> Climber:
        self.state = state
        return self

    def _relaxed(
        self, prior: Prior, sigma: float, theta: np.ndarray, coef: np.ndarray, residual: np.ndarray
    ) -> State:
        """Better coefficients for a given prior and sigma."""
        objective, design = self.objective, self.objective.design
        if self.method == "gradient":
            return objective.descend(objective.state(prior, sigma, theta), 5, theta_only=True)
        assert isinstance(design, Columns)
        theta, _, residual = design.sweep(under_noise(prior, sigma), sigma, self.order, coef, residual)
        return objective.state(prior, sigma, theta, residual)

    def _widened(self, at: State) -> Prior:
        return widened(at.prior, at) if self.grows and isinstance(at.prior, Ash) else at.prior

    def alternate(self, rounds: int, least_gain: float) -> None:
        """Update the prior, sigma and the coefficients in turn, until a round gains too little."""
        for _ in range(rounds):
            at = self.state
            step, _ = _prior_step(self._widened(at), at, self.objective.null_weight)
            sigma = self.objective.best_sigma(at)
            while True:
                self.state = self._relaxed(step(self.step_size), sigma, at.theta, at.coef, at.residual)
                if self.state.height >= at.height - TOLERANCE / 10 or self.step_size <= _LEAST_STEP_SIZE:
                    break
                self.step_size = max(self.step_size / 8, _LEAST_STEP_SIZE)
            self.step_size = min(self.step_size * 1.5, 1.0)
            if abs(self.state.height - at.height) < least_gain:
                return

    def slack(self) -> float:
        """What the coefficients, the prior and sigma could each gain with the others held."""
        at, objective = self.state, self.objective
        in_coef = squared(objective.imbalance(at) * at.sd / at.errors) / 2
        in_sigma = objective.rows * math.log(objective.best_sigma(at) / at.sigma) ** 2
        return in_coef + in_sigma + _prior_step(self._widened(at), at, objective.null_weight)[1]

    def finish(self, most_passes: int) -> None:
        objective = self.objective
        last = objective.passes + most_passes
        tolerance = TOLERANCE * max(len(self.state.theta) + len(objective.y), 100) / 100
        height = -math.inf
        while objective.passes < last and not self.converged:
            if self.method != "gradient" or self.slack() < 1e-2:
                self.alternate(3 if self.method == "gradient" else _SWEEPS, tolerance / 100)
            # On a ridge the slack falls very slowly; there, settle for a whole turn that gains nothing.
            is_level, height = abs(self.state.height - height) < 1e-4, self.state.height
            self.converged = bool(self.slack() < (max(tolerance, 1e-5) if is_level else tolerance))
            if not self.converged and self.method != "coordinate":
                self.state = objective.descend(self.state, _STEPS)
                if self.method == "gradient":
                    self.alternate(1, 0.0)
