"""Maximum likelihood for a prior with a few bounded parameters, where there may be several peaks."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from priorjit.shrinkage.base import BoundedPrior, Prior
from priorjit.shrinkage.kernels import NotFiniteError

_LONGEST_STEP = 2.0  # in `wmod`
_MOST_STEPS = 300
_DIFFERENCE = 1e-5


class Point(NamedTuple):
    wmod: np.ndarray
    loglik: float
    gradient: np.ndarray


def evaluate(prior: Prior, wmod: np.ndarray, x: np.ndarray, s: np.ndarray) -> Point:
    """The log-likelihood is -inf where the formulas overflow."""
    trial = prior._at(wmod)
    try:
        outcome = trial._run("gradient", x, s)
    except NotFiniteError:
        return Point(wmod, -np.inf, np.zeros(len(wmod)))
    gradient = trial._free_gradient(outcome)
    is_finite = np.isfinite(gradient).all()
    return Point(wmod, outcome.loglik, gradient) if is_finite else Point(wmod, -np.inf, np.zeros(len(wmod)))


def newton_step(prior: Prior, at: Point, x: np.ndarray, s: np.ndarray) -> np.ndarray:
    """An uphill step in `wmod`: Newton's, with each curvature taken as downward and each move limited."""
    nudged = [evaluate(prior, at.wmod + move, x, s).gradient for move in _DIFFERENCE * np.eye(len(at.wmod))]
    hessian = (np.array(nudged).reshape(len(at.wmod), len(at.wmod)) - at.gradient) / _DIFFERENCE
    curvatures, axes = np.linalg.eigh(hessian + hessian.T)
    along = axes.T @ at.gradient
    return axes @ (along / np.maximum(abs(curvatures) / 2, abs(along) / _LONGEST_STEP + 1e-300))


def climb(prior: Prior, wmod: np.ndarray, x: np.ndarray, s: np.ndarray, gap: float) -> tuple[Point, float]:
    """The nearest peak, and what Newton's method still expects to gain there."""
    at, gain = evaluate(prior, wmod, x, s), np.inf
    for _ in range(_MOST_STEPS if at.loglik > -np.inf else 0):
        step = newton_step(prior, at, x, s)
        gain, rounding = float(step @ at.gradient), 1e-14 * (abs(at.loglik) + len(x))
        trials = (evaluate(prior, at.wmod + step / 2**halvings, x, s) for halvings in range(20))
        better = next((trial for trial in trials if trial.loglik >= at.loglik - rounding), None)
        at = better or at
        if better is None or gain <= gap:
            break
    return at, gain


def starts(prior: BoundedPrior, x: np.ndarray, s: np.ndarray) -> list[np.ndarray]:
    """Values of `wmod` worth climbing from, whatever the units of the data and of the given start."""
    is_limited = np.isfinite(prior._limits)
    proportions, scales = is_limited.all(axis=0), np.flatnonzero(is_limited[0] != is_limited[1])
    given = np.clip(prior.wmod, np.where(proportions, -12, -np.inf), np.where(proportions, 12, np.inf))
    # A scale may be a variance or a precision, so its logarithm can lie twice as far either way.
    reach = 2 * np.abs(np.log([s.min(), max(s.max(), np.abs(x).max())])).max() + 8
    found = [given]
    for logit in (0.0, -5.0, 5.0) if proportions.any() else (0.0,):
        wmod = np.where(proportions, logit, given)
        for index in [*scales] * min(len(scales), 2):
            trials = np.tile(wmod, (int(reach) + 1, 1))
            trials[:, index] = np.linspace(-reach, reach, len(trials))
            wmod = max(
                (evaluate(prior, trial, x, s) for trial in [wmod, *trials]), key=lambda at: at.loglik
            ).wmod
        found.append(wmod)
    return found
