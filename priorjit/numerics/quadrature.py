"""Integrals of a density whose arguments change from row to row."""

from __future__ import annotations

import math
from math import inf, nan

import numpy as np

from priorjit.simd.closures import closure, evaluate
from priorjit.simd.elementary import HUGE, exp, log, log1mexp, times
from priorjit.simd.inlining import called
from priorjit.simd.lanes import Function, Real, any_lane, clip, inlined, maximum, minimum, where, widened

FARTHEST = 1e150  # a square still fits; beyond it a density is taken as a power law
_NEAREST = 1e-300
_REACH = 24  # half steps; enough for a singularity x^(a - 1) down to a = 3e-4
_NEGLIGIBLE, _SETTLED, _FINEST_LEVEL = -42.0, 1e-7, 9
_MOST_PIECES = 300  # an oscillating density has turning points without end
_NODES, _WEIGHTS = (tuple(map(float, part)) for part in np.polynomial.legendre.leggauss(6))


@inlined
def _with_term(sums: Real, kept: Real, weight: Real, score: Real) -> tuple[Real, Real, Real]:
    """The sums of the weights, of the weighted scores, and of the weights whose score has overflowed."""
    total, scored, unscored = sums
    is_finite = abs(score) < inf
    scored = scored * kept + where(is_finite, weight * score, 0.0)
    return total * kept + weight, scored, unscored * kept + where(is_finite, 0.0, weight)


@inlined
def _mean(sums: Real) -> Real:
    total, scored, unscored = sums
    return where(unscored > 1e-12 * total, nan, times(scored, 1.0 / total))


@inlined
def _end_of(end: Real, other: Real) -> tuple[Real, Real, Real, Real]:
    """Where distances start for this half of a piece, their direction, and their least and most."""
    finite = abs(end) < inf
    direction = where((end < other) ^ finite, -1.0, 1.0)
    nearest = minimum(maximum(1e-15 * abs(end), _NEAREST), abs(end - other) / 64.0)
    return where(finite, end, other), direction, where(finite, nearest, 0.0), where(finite, inf, FARTHEST)


@inlined
def _powers_at(integrand: Function, end: Real) -> tuple[Real, Real]:
    """The slopes of the log density and of the score against log distance, where floats give out."""
    origin, direction, nearest, farthest = end
    distance = where(farthest < inf, farthest / 16.0, nearest)
    run = rise = score_rise = 0.0
    for _ in range(2):
        x = origin + direction * distance
        log_density, score = evaluate(integrand, x)
        run, rise, score_rise = log(abs(x - origin)) - run, log_density - rise, score - score_rise
        distance = 16.0 * distance
    power, drift = rise / run, score_rise / run
    power = where(power <= inf, clip(power, -50.0, 50.0), where(farthest < inf, -50.0, 0.0))
    return power, where(abs(drift) < 1e4, drift, 0.0)


@inlined
def _piece(integrand: Function, low: Real, high: Real, spread: Real) -> tuple[Real, Real, Real]:
    """The log integral, the mean score and the relative error, by the tanh-sinh rule with its step halved."""
    wanted, bounded = low < high, high - low < inf
    log_size = log(where(bounded, high - low, spread))
    zero = widened(0.0, low)
    top, sums, settled_at, broken = zero - HUGE, (zero, zero, zero), zero + inf, wanted & ~wanted
    ends = (_end_of(low, high), _end_of(high, low))
    powers = (_powers_at(integrand, ends[0]), _powers_at(integrand, ends[1]))
    needed, step = (0, 0), 0.5
    for level in range(_FINEST_LEVEL + 1):
        for half in range(2):
            origin, direction, nearest, farthest = ends[half]
            nodes = range(half, _REACH + 1, 1) if level == 0 else range(1, (needed[half] + 1) << level, 2)
            for node in nodes:
                w, log_rate = 2.0 * math.sinh(node * step), math.log(2.0 * math.cosh(node * step))
                squeeze = where(bounded, math.log1p(math.exp(-w)), 0.0)
                log_distance = log_size + where(farthest < inf, w, -w - squeeze)
                x = origin + direction * clip(exp(log_distance), nearest, farthest)
                log_density, score = evaluate(integrand, x)
                # x is rounded, or held inside the floats: carry its values to the node itself.
                shift = log_distance - log(abs(x - origin))
                term = log_density + times(powers[half][0], shift) + log_distance - squeeze + log_rate
                broken = broken | (wanted & ~(log_density <= inf) & (w < where(bounded, 20.0, 4.5)))
                term = where(wanted & (term < inf), term, -inf)
                if level == 0 and any_lane(term > top + _NEGLIGIBLE):
                    needed = (needed[0], node) if half else (node, needed[1])
                    broken = broken | ((term > top + _NEGLIGIBLE) & (node == _REACH) & (term > -1e12))
                higher = maximum(top, term)
                kept, weight = exp(top - higher), exp(term - higher)
                score = score + times(powers[half][1], shift)
                top, sums = higher, _with_term(sums, kept, weight, score)
        result = top + log(sums[0] * step)
        error = abs(result - settled_at)
        if level > 1 and not any_lane(error > _SETTLED):
            break
        settled_at, step = result, 0.5 * step
    return where(broken, nan, result), _mean(sums), error


@called
def _pieces(
    integrand: Function, next_point: Function, low: Real, high: Real, spread: Real
) -> tuple[Real, Real, Real]:
    top, count = widened(-HUGE, low), 0
    doubt = widened(0.0, low)
    sums = doubt, doubt, doubt
    while any_lane(low < high):
        end = minimum(high, evaluate(next_point, low)[0]) if count < _MOST_PIECES else high
        log_piece, mean, error = _piece(integrand, low, end, spread)
        higher = maximum(top, log_piece)
        kept, weight = exp(top - higher), exp(log_piece - higher)
        sums = _with_term(sums, kept, weight, mean)
        top, doubt, low, count = higher, doubt * kept + times(weight, error), end, count + 1
    return top + log(sums[0]), _mean(sums), doubt / sums[0]


@inlined
def _integrate(
    integrand: Function, next_point: Function, operands: Real, low: Real, high: Real, spread: Real
) -> tuple[Real, Real, Real]:
    low = widened(low, high, spread, operands)
    functions = closure(integrand, operands, low), closure(next_point, operands, low)
    return _pieces(functions[0], functions[1], low, widened(high, low), widened(spread, low))


@inlined
def log_integral(
    integrand: Function,
    next_point: Function,
    operands: Real,
    low: Real,
    high: Real,
    spread: Real,
    known: Real,
    tolerance: float,
) -> Real:
    """`known` where that is not NaN, and elsewhere the log of the integral.

    `integrand(x, operands)` gives the log density and a score. `next_point(x, operands)` gives first the
    next peak or kink above x, or infinity; there is at least one. An integral is NaN if it is improper,
    or has not settled to within `tolerance`.
    """
    found, _, error = _integrate(
        integrand, next_point, operands, where(known <= inf, high, low), high, spread
    )
    return where(known <= inf, known, where(error > tolerance, nan, found))


@inlined
def mean_under(
    integrand: Function, next_point: Function, operands: Real, low: Real, high: Real, spread: Real
) -> Real:
    """The mean of the score under the density between the bounds."""
    return _integrate(integrand, next_point, operands, low, high, spread)[1]


@inlined
def log_mass_between(log_density: Function, operands: Real, a: Real, b: Real, at_a: Real, at_b: Real) -> Real:
    """The log of the mass between a and b, from the log of the same tail at each.

    Where the two nearly cancel, a Gauss rule supplies the lost digits, if it agrees with the rest.
    """
    larger = maximum(at_a, at_b)
    gap = where(at_a == at_b, 0.0, abs(at_a - at_b))
    result = larger + log1mexp(-gap)
    error = 2e-15 * (1.0 + abs(larger)) / gap
    doubtful = (error > 2e-13) & (gap < 1.0) & (larger > -inf) & (abs(b - a) < inf)
    if any_lane(doubtful):
        half, total, first = 0.5 * (b - a), 0.0, -inf
        for k in range(len(_NODES)):
            value = log_density(a + half * (1.0 + _NODES[k]), operands)
            first = where(first > -inf, first, value)
            total = total + _WEIGHTS[k] * where(value > -inf, exp(value - first), 0.0)
        gauss = first + log(total * abs(half))
        result = where(
            doubtful & ((abs(gauss - result) <= error) | ((error > 0.1) & (gauss < inf))), gauss, result
        )
    return result
