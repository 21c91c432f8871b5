"""Integrals of a density whose arguments change from row to row."""

from __future__ import annotations

from math import inf, nan

import numpy as np

from priorjit.simd.closures import closure, evaluate
from priorjit.simd.elementary import HUGE, exp, log, log1mexp, relative_exp, times
from priorjit.simd.inlining import called
from priorjit.simd.lanes import (
    Function,
    Real,
    any_lane,
    clip,
    inlined,
    lane_least,
    maximum,
    minimum,
    where,
    widened,
)
from priorjit.simd.nodes import first_nodes, greatest_of_nodes, in_lanes, nodes_a_turn, sum_of_nodes

FARTHEST = 1e150  # a square still fits; beyond it a density is taken as a power law
_NEAREST = 1e-300
_REACH = 12.0  # enough for a singularity x^(a - 1) down to a = 3e-4
_NEGLIGIBLE, _SETTLED, _FINEST_LEVEL = -42.0, 1e-7, 10
# Halving the step squares the error, but not in a piece that takes this many levels.
_SLOW_FROM, _SLOWLY_SETTLED = 4, 1e-9
_LAST_EXPONENT, _HEADROOM = 700.0, 5.0
_MOST_PIECES = 300  # an oscillating density has turning points without end
_NODES, _WEIGHTS = (tuple(map(float, part)) for part in np.polynomial.legendre.leggauss(6))


@inlined
def _with_term(sums: Real, weight: Real, score: Real) -> tuple[Real, Real, Real]:
    """The sums of the weights, of the weighted scores, and of the weights whose score has overflowed."""
    total, scored, unscored = sums
    is_finite = abs(score) < inf
    return (
        total + weight,
        scored + where(is_finite, weight * score, 0.0),
        unscored + where(is_finite, 0.0, weight),
    )


@inlined
def _scaled(sums: Real, factor: Real) -> tuple[Real, Real, Real]:
    return sums[0] * factor, sums[1] * factor, sums[2] * factor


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
def at_point(integrand: Function, x: Real) -> tuple[Real, Real]:
    """An integrand always takes lanes."""
    log_density, score = evaluate(integrand, in_lanes(x))
    return greatest_of_nodes(log_density, x), greatest_of_nodes(score, x)


@inlined
def _powers_at(integrand: Function, end: Real) -> tuple[Real, Real, Real, Real]:
    """Against log distance, where floats give out: the slopes of the log density, the score and its log.

    The score has one of those two. The fourth number is the relative error that the rounding of x makes
    there, if the density falls steeply.
    """
    origin, direction, nearest, farthest = end
    distance = where(farthest < inf, farthest / 16.0, nearest)
    near, far = origin + direction * distance, origin + 16.0 * direction * distance
    (first, first_score), (last, last_score) = at_point(integrand, near), at_point(integrand, far)
    run, rise = log(abs(far - origin) / abs(near - origin)), last - first
    power, drift = rise / run, (last_score - first_score) / run
    is_straight = (rise < -_SETTLED) & (farthest == inf)
    if any_lane(is_straight):  # a power law has made half its fall by here, and a straight line a fifth
        middle = at_point(integrand, origin + 4.0 * direction * distance)[0]
        is_straight = is_straight & (abs(middle - first - 0.2 * rise) < -0.1 * rise)
    power = where(power <= inf, clip(power, -50.0, 50.0), where(farthest < inf, -50.0, 0.0))
    # The score by a bound that the density vanishes on is a power, as 1 / distance.
    score_power = log(last_score / where(first_score == 0.0, nan, first_score)) / run
    score_power = where((abs(drift) >= 1e4) & (farthest == inf) & (score_power < -0.1), score_power, 0.0)
    score_power = where(power + score_power > -0.99, score_power, 0.0)
    drift = where((abs(drift) < 1e4) & ~is_straight, drift, 0.0)
    return where(is_straight, 0.0, power), drift, score_power, where(is_straight, -rise / 30.0, 0.0)


@inlined
def _node(growth: Real, bounded: Real, outward: Real) -> tuple[Real, Real, Real, Real]:
    """For exp(t): 2 sinh t, its slope, the squeeze of a bounded piece, and the distance over the length."""
    w = growth - 1.0 / growth
    decay = relative_exp(-minimum(w, _LAST_EXPONENT))
    squeeze = where(bounded, 1.0 / (1.0 + decay), 1.0)
    return w, growth + 1.0 / growth, squeeze, where(outward, 1.0 / decay, decay * squeeze)


@inlined
def _half(
    integrand: Function, end: Real, powers: Real, size: Real, nodes: Real, top: Real, sums: Real
) -> tuple[Real, Real, float, Real]:
    """Adds the terms from the middle of a piece toward one end, as multiples of exp(top).

    It gives the new top and sums, the place of the last node that matters, and 1 if the density is at fault.
    """
    (origin, direction, nearest, farthest), (length, log_length, wanted, bounded) = end, size
    start, stride, last = nodes
    t, leap = start + stride * first_nodes(top), stride * nodes_a_turn(top)
    growth, ratio, outward = exp(t), exp(leap), farthest < inf
    needed = broken = widened(0.0, t, top)
    previous, node = needed - inf, _node(growth, bounded, outward)
    while any_lane(t <= last):
        # A turn ahead, so that the density does not wait for it.
        (w, rate, squeeze, share), node = node, _node(growth * ratio, bounded, outward)
        distance = length * share
        x = origin + direction * clip(distance, nearest, farthest)
        log_density, score = evaluate(integrand, x)
        # x is rounded, or held inside the floats: carry its values to the node itself.
        log_scale, shift = log_length + where(outward, w, -w), distance / abs(x - origin) - 1.0
        counts, is_moved = wanted & (t <= last), ~(abs(shift) < 1e-7) | (w > _LAST_EXPONENT)
        if any_lane(is_moved & counts):
            shift = log_scale - log(abs(x - origin) / squeeze)
            score = score * relative_exp(times(powers[2], shift))
        term = log_density + times(powers[0], shift) + log_scale
        broken = where(counts & ~(log_density <= inf) & (w < where(bounded, 20.0, 4.5)), 1.0, broken)
        term = where(counts & (term < inf), term, -inf)
        if any_lane(term > top + _HEADROOM):
            higher = maximum(top, greatest_of_nodes(term, top))
            top, sums = higher, _scaled(sums, exp(top - higher))
        weight = relative_exp(term - top) * (rate * squeeze * squeeze)
        sums = _with_term(sums, weight, score + times(powers[1], shift))
        matters = term + t > top + _NEGLIGIBLE
        broken = where(matters & (t > _REACH - 0.01) & (term > -1e12), 1.0, broken)
        matters = matters | (abs(weight * score) > 1e-16 * abs(sums[1]))
        needed = where(matters, t, needed)
        is_held = (distance < nearest) | (distance > farthest)  # from here on the terms are a power law
        if not any_lane(counts & (matters | ~is_held | (term > previous))):
            break
        t, growth, previous = t + leap, growth * ratio, term
    return top, sums, -lane_least(-needed), greatest_of_nodes(broken, top)


@inlined
def _piece(integrand: Function, low: Real, high: Real, spread: Real) -> tuple[Real, Real, Real]:
    """The log integral, the mean score and the relative error, by the tanh-sinh rule with its step halved."""
    bounded = high - low < inf
    length = where(bounded, high - low, spread)
    size = length, log(length), low < high, bounded
    zero = widened(0.0, low)
    top, sums, settled_at, broken = (
        zero - HUGE,
        (in_lanes(zero), in_lanes(zero), in_lanes(zero)),
        zero + inf,
        zero,
    )
    ends = (_end_of(low, high), _end_of(high, low))
    powers = (_powers_at(integrand, ends[0]), _powers_at(integrand, ends[1]))
    reach, step = (0.0, 0.0), 0.5
    for level in range(_FINEST_LEVEL + 1):
        for half in range(2):
            nodes = (half * step, step, _REACH) if level == 0 else (step, 2.0 * step, reach[half])
            top, sums, needed, fault = _half(integrand, ends[half], powers[half], size, nodes, top, sums)
            broken = maximum(broken, fault)
            if level == 0:
                reach = (reach[0], needed + step) if half else (needed + step, reach[1])
        result = top + log(sum_of_nodes(sums[0], low) * step)
        error = maximum(abs(result - settled_at) - powers[0][3] - powers[1][3], 0.0)
        if level > 1 and not any_lane(error > (_SETTLED if level < _SLOW_FROM else _SLOWLY_SETTLED)):
            break
        settled_at, step = result, 0.5 * step
    mean = _mean((sum_of_nodes(sums[0], low), sum_of_nodes(sums[1], low), sum_of_nodes(sums[2], low)))
    return where(broken > 0.0, nan, result), mean, error


@called
def in_pieces(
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
        sums = _with_term(_scaled(sums, kept), weight, mean)
        top, doubt, low, count = higher, doubt * kept + times(weight, error), end, count + 1
    return top + log(sums[0]), _mean(sums), doubt / sums[0]


@inlined
def _integrate(
    integrand: Function, next_point: Function, operands: Real, low: Real, high: Real, spread: Real
) -> tuple[Real, Real, Real]:
    low = widened(low, high, spread, operands)
    density = closure(integrand, operands, in_lanes(low))
    return in_pieces(
        density, closure(next_point, operands, low), low, widened(high, low), widened(spread, low)
    )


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
