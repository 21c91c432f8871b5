"""One sweep of a Gibbs sampler over a trend's knots, in time linear in the number of points.

Each coefficient has a site, N(centre, variance): the component of the prior that it now comes from,
or the normal that acts most like it. With the coefficients integrated out by a Kalman filter, what
the data say about one of them is a normal mean with a standard error, and the prior's generated
kernel draws its component (as in Gerlach, Carter and Kohn, 2000). The noise has variance 1 here.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from priorjit.shrinkage.trend import kalman
from priorjit.shrinkage.trend.kalman import GAP, SPAN, Equations, compiled, inlined, kick_at
from priorjit.simd.elementary import exp, log

# The rows of a sweep's report.
ESTIMATE, ERROR, CURVE, VARIANCE, COEF, ENTROPY, SPARE = range(7)
_NO_EVIDENCE = 1e-40


@inlined
def _next_knot(sites: Any, t: int, least: float) -> int:
    while t < len(sites) - 1 and sites[t, 1] <= least:
        t += 1
    return t


@compiled
def _filtered(known: Equations, y: Any, steps: Any, sites: Any, low: int, high: int) -> Equations:
    for t in range(low, high):
        known = kalman.advanced(known, steps, sites, t, y[t])
    return known


@compiled
def _move_knots(
    y: Any, steps: Any, low: int, least: float, uniforms: Any, sites: Any, messages: Any, report: Any
) -> None:
    """Draw each knot's place between its neighbours. Removing and adding alone would seldom move one."""
    odds = report[SPARE]
    for t in range(len(y)):
        report[ENTROPY, t] = 0.0
    known = _filtered(kalman.no_points(steps), y, steps, sites, np.intp(0), low)
    knot = _next_knot(sites, low, least)
    while knot < len(y):
        high = _next_knot(sites, knot + 1, least)
        centre, variance = sites[knot, 0], sites[knot, 1]
        sites[knot, 0] = sites[knot, 1] = 0.0
        kalman.send_back(y, steps, sites, messages, low, knot + 1)
        ahead, best = known, -math.inf
        for t in range(low, high):
            score, precision, _, _, _ = kalman.joined(ahead, kalman.load(messages, t), kick_at(steps, t))
            spread, miss = 1.0 + variance * precision, score - precision * centre
            odds[t] = 0.5 * (centre * (score + miss) + variance * miss * miss / spread - log(spread))
            best = max(best, odds[t])
            ahead = kalman.advanced(ahead, steps, sites, t, y[t])
        total = surprise = 0.0
        for t in range(low, high):
            if odds[t] > best - 30.0:
                share = exp(odds[t] - best)
                total, surprise = total + share, surprise + share * (best - odds[t])
            odds[t] = total
        place = low
        while place < high - 1 and odds[place] <= uniforms[knot] * total:
            place += 1
        sites[knot, 0], sites[knot, 1] = sites[place, 0], sites[place, 1]
        sites[place, 0], sites[place, 1] = centre, variance
        report[ENTROPY, place] = log(total) + surprise / total
        known, low, knot = _filtered(known, y, steps, sites, low, place + 1), place + 1, high


@compiled
def _smooth(steps: Any, sites: Any, messages: Any, report: Any) -> None:
    """The mean curve and coefficients, given the sites."""
    z0, z1, z2 = kalman.joined(kalman.no_points(steps), kalman.load(messages, 0), kick_at(steps, 0))[4]
    for t in range(len(sites) - 1):
        coef, variance = sites[t, 0], sites[t, 1]
        if variance != 0.0:
            coef = kalman.best_coefficient(
                (z0, z1, z2), kalman.load(messages, t), kick_at(steps, t), coef, variance
            )
        kick = kick_at(steps, t)
        z0, z1, z2 = z0 + coef * kick[0], z1 + coef * kick[1], z2 + coef * kick[2]
        report[CURVE, t], report[COEF, t] = z0, coef
        z1 += steps[t + 1, SPAN] * z2
        z0 += steps[t + 1, GAP] * z1


@inlined
def fit_given_sites(y: Any, steps: Any, sites: Any, messages: Any, report: Any) -> float:
    """Report the curve, its variance, and as ERROR the precision of each coefficient. The result is the
    part of -2 log likelihood that does not depend on y."""
    kalman.send_back(y, steps, sites, messages, np.intp(0), len(y))
    _smooth(steps, sites, messages, report)
    known, total = kalman.no_points(steps), log(messages[0, 0]) + log(messages[0, 1]) + log(messages[0, 2])
    for t in range(len(y)):
        message, kick = kalman.load(messages, t), kick_at(steps, t)
        total += log(1.0 + sites[t, 1] * kalman.precision_ahead(message, kick))
        _, precision, variance, following, _ = kalman.joined(known, message, kick)
        report[ERROR, t] = precision
        report[VARIANCE, t] = variance + following**2 * sites[t, 1] / (1.0 + sites[t, 1] * precision)
        known = kalman.advanced(known, steps, sites, t, y[t])
    return total


@inlined
def _site(score: float, precision: float, mean: float, variance: float) -> tuple[float, float]:
    """The normal prior that turns the evidence into this posterior."""
    if variance <= 0.0:
        return mean, 0.0
    # An exponential tail would give a flat site; the tail's own scale serves the other knots better.
    tail = min((mean / variance - score) ** 2, 1.0 / (mean * mean + variance))
    own = max(1.0 / variance - precision, tail, 1e-14 * precision)
    return (mean * (precision + own) - score) / own, 1.0 / own


@inlined
def knot_sweep(
    draw: Any,
    y: Any,
    steps: Any,
    first: int,
    least: float,
    table: Any,
    work: Any,
    uniforms: Any,
    sites: Any,
    messages: Any,
    report: Any,
) -> None:
    """Move the knots (sites with a variance above `least`), report the curve, and redraw every site."""
    kalman.send_back(y, steps, sites, messages, first, len(y))
    _move_knots(y, steps, first, least, uniforms[0], sites, messages, report)
    kalman.send_back(y, steps, sites, messages, np.intp(0), len(y))
    _smooth(steps, sites, messages, report)
    known = kalman.no_points(steps)
    for t in range(len(y)):
        score, precision, variance, following, _ = kalman.joined(
            known, kalman.load(messages, t), kick_at(steps, t)
        )
        if t >= first:
            if precision < _NO_EVIDENCE:  # beyond the last observation, or before the first
                score, precision = 0.0, _NO_EVIDENCE
            estimate, error = score / precision, 1.0 / math.sqrt(precision)
            mean, spread = draw(estimate, error, table, work, uniforms[1, t])
            sites[t, 0], sites[t, 1] = _site(score, precision, mean, spread)
            report[ESTIMATE, t], report[ERROR, t] = estimate, error
            variance += following * following * spread
        report[VARIANCE, t] = variance
        known = kalman.advanced(known, steps, sites, t, y[t])
