"""Where a regression starts. Correlated columns give the ELBO many peaks, and no one start finds the best."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator

import numpy as np

from priorjit.shrinkage.priors import Ash
from priorjit.shrinkage.regression.ascent import Climber
from priorjit.shrinkage.regression.designs import Columns
from priorjit.shrinkage.regression.objective import Objective, squared

_MOST_PASSES = 800
_MOST_WORK = 6e8  # passes times the design's cost, beyond which only the first two starts are tried
_KEPT = 20


def _lasso(objective: Objective, design: Columns, strength: float) -> tuple[float, np.ndarray]:
    """A rough lasso fit and its residual spread, with a penalty that falls with that spread."""
    order, residual = np.arange(len(design.norms)), objective.y
    coef, spread = np.zeros(len(order)), objective.spread
    penalty = float(np.max(np.abs(design.transposed_times(residual)) / design.norms))
    for _ in range(20):
        objective.count_pass()
        penalty = max(0.8 * penalty, strength * math.sqrt(2 * math.log(len(order) + 1)) * spread)
        _, coef, residual = design.sweep(None, penalty, order, coef, residual)
        spread = max(math.sqrt(squared(residual) / len(residual)), objective.least_sigma)
    return spread, coef


def _sparse(prior: Ash, share: float) -> Ash:
    """The prior with about `share` of its mass outside its narrowest component."""
    w = np.full(prior.k, min(share, 0.5) / prior.k)
    w[np.argmin(prior._sk)] += 1 - w.sum()
    return prior._replaced(_w=w)


def _strongest_first(objective: Objective, residual: np.ndarray) -> np.ndarray:
    design = objective.design
    return np.argsort(-np.abs(design.transposed_times(residual)) / design.norms, kind="stable")


def _fresh(new: Callable[..., Climber], objective: Objective, prior: Ash) -> Iterator[Climber]:
    """Independent starts, those that win most often first."""
    design, spread, zero = objective.design, objective.spread, np.zeros(len(objective.design.norms))
    uses_columns = new().method != "gradient"

    def from_gradient(steps: int) -> Climber:
        at = objective.descend(objective.state(prior, spread / math.sqrt(10), zero), steps)
        return new().begin(at.prior, at.sigma, at.coef) if uses_columns else new().resume(at)

    if not uses_columns:
        yield new().begin(prior, spread, zero)
        yield from_gradient(100)
        yield new().begin(_sparse(prior, 10 / len(zero)), spread, zero)
        return
    assert isinstance(design, Columns)
    yield new().begin(prior, *_lasso(objective, design, 0.5))
    yield new(_strongest_first(objective, objective.y)).begin(prior, spread, zero)
    yield new().begin(prior, spread, zero)
    sigma, coef = _lasso(objective, design, 0.3)
    order = np.argsort(np.abs(coef) * design.norms, kind="stable")
    sparse = _sparse(prior, np.mean(coef != 0) + 1e-6)
    yield new(order[::-1].copy()).begin(sparse, sigma, coef)
    if new().method == "auto":
        yield from_gradient(60)
    yield new(order).begin(sparse, sigma, coef)


def _perturbed(new: Callable[..., Climber], best: Climber, rng: np.random.Generator) -> Climber:
    """A start near `best`: some clear effects are taken out, and their neighbours get the first chance."""
    at, objective = best.state, best.objective
    clear = np.flatnonzero(np.abs(at.coef) > at.errors / 2)
    dropped = rng.permutation(clear)[: rng.integers(1, len(clear) // 2 + 2)]
    coef = at.coef.copy()
    coef[dropped] = 0.0
    residual = objective.y - objective.design.times(coef)
    if best.method != "gradient" and rng.random() < 0.5:
        # The lasso shares the freed signal among all the candidates.
        assert isinstance(objective.design, Columns)
        free, part = rng.permutation(len(coef)), np.zeros(len(coef))
        for _ in range(3):
            _, part, residual = objective.design.sweep(None, 2 * at.sigma, free, part, residual)
        return new(free).begin(at.prior, at.sigma, coef + part)
    order = _strongest_first(objective, residual)
    is_dropped = np.isin(order, dropped)
    return new(np.append(order[~is_dropped], order[is_dropped])).begin(at.prior, at.sigma, coef)


def peaks(objective: Objective, prior: Ash, method: str, grows: bool) -> list[Climber]:
    """Climbers near different peaks, the highest first. The effort depends on size, never on the clock."""
    new = functools.partial(Climber, objective, method, grows)
    most = _MOST_PASSES * (3 if method == "gradient" else 1)  # its passes achieve less
    last = objective.passes + min(most, _MOST_WORK / objective.design.cost)
    found: list[Climber] = []

    def explore(climber: Climber, rounds: int) -> None:
        climber.alternate(rounds, 3e-3)
        found.append(climber)
        found.sort(key=lambda each: -round(each.state.height - objective.null_elbo, 6))

    def all_agree() -> bool:
        return found[0].state.height - found[-1].state.height < 0.02

    for climber in _fresh(new, objective, prior):
        explore(climber, 30)
        if len(found) >= 2 and (objective.passes > last or (len(found) >= 4 and all_agree())):
            break
    rng = np.random.default_rng(0)
    while objective.passes < last and not all_agree():
        explore(_perturbed(new, found[0], rng), 10)
        del found[_KEPT:-1]
    heights = [climber.state.height for climber in found]
    return [
        climber for climber, drop in zip(found, -np.diff(heights, prepend=np.inf), strict=True) if drop > 0.02
    ]
