"""The sequences of targets along which populations are led: by a rising power, or by a rising floor."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from priorjit.smc.chains import FADED, WHOLLY_FADED, Evaluate, Target
from priorjit.smc.mixture import StudentMixture, log_sum
from priorjit.smc.populations import POPULATIONS, Lost, Populations, TooFew, Weighted
from priorjit.smc.scouts import PeakSearch, may_hide_a_spike

LEAST_MASS = 1e-60  # that a condition may allow
_EFFECTIVE_SHARE = 0.6  # of the particles, that a step in the power leaves
_SURVIVING_SHARE = 0.3  # that a step in the floor leaves
_MOST_STAGES, _RUNAWAY = 1000, 100_000
_ROUNDING = 1e-13  # relative; a region thinner than this is an accident of it
_DEPTH, _DEPTH_A_DIMENSION = 6, 2.5  # nats of volume beyond the mass; enough to meet a spike a tenth as wide
_MINOR, _NEGLIGIBLE = math.log(0.1), math.log(1e-3)  # the live particles' mass, beside the shells'
_TEMPERED_PASSES, _IMPORTANCE_PASSES = 3, 3
_SHORTFALL = 2.5  # standard errors


def _next_floor(scores: np.ndarray) -> float:
    """One that the surviving share of the scores reach, but at least not the lowest."""
    ranked = np.sort(scores)
    return max(ranked[int(len(ranked) * (1 - _SURVIVING_SHARE))], np.nextafter(ranked[0], np.inf))


def confine(populations: Populations, evaluate: Evaluate) -> None:
    """To where the score is 0. Elsewhere it is negative, and says how far there is to go."""
    target = Target(evaluate)
    if populations.restrict(target):
        populations.move()
    while target.floor < 0:
        if populations.mass().log < math.log(LEAST_MASS):
            raise Lost("the mass is too small")
        target = target._replace(floor=min(_next_floor(populations.particles.score), 0.0))
        if populations.restrict(target):
            populations.move()
    z = populations.chart.to_normal(populations.particles.points)
    nudges = _ROUNDING * (1 + np.abs(z)) * populations.rng.standard_normal(z.shape)
    if np.mean(evaluate(z + nudges)[1] < 0) > 0.5:
        raise Lost("the region has no volume")


def _next_step(scores: np.ndarray, most: float) -> float:
    """The rise in the power that leaves the wanted effective share of the particles."""
    drops = np.maximum(scores - scores.max(), -1e300)

    def surplus(log_step: float) -> float:
        weights = np.exp(np.maximum(math.exp(log_step) * drops, -50))
        return weights.sum() ** 2 / (weights @ weights) / len(weights) - _EFFECTIVE_SHARE

    if surplus(math.log(most)) >= -0.05:
        return most
    return math.exp(brentq(surplus, math.log(-0.1 / drops.min()), math.log(most), xtol=0.02))


def _temper(populations: Populations, target: Target) -> None:
    for _ in range(_MOST_STAGES):
        scores = populations.particles.score
        step = _next_step(scores, 1 - target.power)
        populations.reweigh(step * scores)
        is_last = target.power + step > 1 - 1e-12
        populations.target = target = target._replace(power=1.0 if is_last else target.power + step)
        populations.move()
        if np.abs(populations.particles.points).max() > _RUNAWAY:
            raise Lost(f"the particles ran off to normal scores beyond {_RUNAWAY:,}")
        if is_last:
            return
    raise Lost(f"{_MOST_STAGES} stages reached only the power {target.power:.3g}")


def _log_mass(part: Weighted) -> float:
    return log_sum(part.log_masses) - math.log(POPULATIONS) if len(part.owners) else -math.inf


def _climb(populations: Populations, target: Target) -> Weighted:
    """Raises the floor as nested sampling does, and gives the shells of points that it leaves behind.

    It is slower than tempering, but holds however the volume falls with the score.
    """
    shells, variances, passed = list[Weighted](), [populations.least_variance], -math.inf
    spare = _DEPTH + _DEPTH_A_DIMENSION * populations.axes.ndim
    for _ in range(_MOST_STAGES):
        points, _, scores = populations.particles
        live = populations.weighted(scores)
        live = live._replace(particles=live.particles._replace(points=populations.chart.to_normal(points)))
        if _log_mass(live) < passed:
            spare += math.log(_SURVIVING_SHARE)
        if spare < 0 and _log_mass(live) < passed + _NEGLIGIBLE:
            break
        try:
            populations.restrict(target := target._replace(floor=_next_floor(scores)))
        except TooFew:
            populations.met_plateau = _log_mass(live) > passed + _MINOR
            break
        shells.append(live.take(np.flatnonzero(scores < target.floor)))
        passed = np.logaddexp(passed, _log_mass(shells[-1]))
        variances.append(populations.least_variance)
        populations.move(WHOLLY_FADED if _log_mass(live) > passed + _MINOR else 2 * FADED)
    else:
        raise Lost(f"the mass was still growing after {_MOST_STAGES} stages")
    masses = np.array([_log_mass(shell) for shell in [*shells, live]])
    later = np.cumsum(np.exp(masses - log_sum(masses))[::-1])[::-1]
    populations.least_variance = float(np.diff(variances, prepend=0) @ later**2)
    return Weighted.joined([*shells, live])


def _weigh_by_climbing(populations: Populations, climbers: Populations, target: Target) -> None:
    shells = _climb(climbers, target)
    points = populations.chart.from_normal(shells.particles.points)
    populations.resample(shells._replace(particles=shells.particles._replace(points=points)))
    populations.move(most_runs=4)  # only to part the copies of a point
    populations.least_variance, populations.correlation = climbers.least_variance, climbers.correlation
    populations.met_plateau = climbers.met_plateau


class _Recount(NamedTuple):
    """Of the mass, by importance sampling from the `peaks` that a search has found."""

    search: PeakSearch
    peaks: StudentMixture
    finds_more: bool


def _recount(populations: Populations, start: Populations, posterior: Target) -> _Recount:
    search = PeakSearch(populations, posterior)
    peaks = search.covering(start.chart.to_normal(start.particles.points))
    found, mass = search.mass(peaks), populations.whole_mass()
    return _Recount(search, peaks, found.log - mass.log > _SHORTFALL * math.hypot(found.error, mass.error))


def multiply(populations: Populations, evaluate: Evaluate) -> None:
    """Multiplies the target by exp(score). If it then finds mass that it missed, it goes over that again."""
    target, posterior = Target(evaluate), Target(evaluate, power=1.0)
    populations.peaks, populations.met_plateau = None, False
    if populations.restrict(target):
        populations.move()
    start = populations.fork()

    for number in range(_TEMPERED_PASSES):
        _temper(populations, target)
        if may_hide_a_spike(populations, posterior):
            _weigh_by_climbing(populations, start.fork(), target)
        recount = _recount(populations, start, posterior)
        if not recount.finds_more:
            return
        if number + 1 < _TEMPERED_PASSES:
            chart = populations.chart
            populations.return_to(start)
            populations.change_chart(chart)
            populations.peaks = recount.peaks

    # Tempering steps over a peak that gains its mass all at once, and importance sampling does not.
    for _ in range(_IMPORTANCE_PASSES):
        populations.peaks = recount.peaks
        populations.replace(*recount.search.importance_sample(recount.peaks))
        populations.move()
        recount = _recount(populations, start, posterior)
        if not recount.finds_more:
            return
    populations.missed_mass = True
