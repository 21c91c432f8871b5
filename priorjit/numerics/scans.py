"""Scans of a user's formula, for what its quadrature must know and SymPy could not solve for."""

from __future__ import annotations

import math
from math import inf

from priorjit.simd.elementary import exp, halfway, times
from priorjit.simd.inlining import called
from priorjit.simd.lanes import Function, Real, any_lane, inlined, maximum, minimum, where, widened

_SIGN_NODES = 32
_APART = 1e-12  # relative; nearer points than this are one point


@inlined
def _origin(low: Real, high: Real) -> Real:
    return where(low > -inf, low, where(high < inf, high, 0.0))


@called
def bulk_distance(log_density: Function, operands: Real, low: Real, high: Real) -> Real:
    """The scale of a density: a quarter of its range, or else where most mass lies in log distance."""
    spread = widened(0.25 * high - 0.25 * low, operands)
    if not any_lane(spread >= inf):
        return spread
    origin, best, top = _origin(low, high), widened(0.0, spread), widened(-inf, spread)
    count, step = 12, 24.0
    for _ in range(3):
        middle = best
        for k in range(-count, count + 1):
            log_distance = middle + k * step
            for direction in (-1.0, 1.0):
                x = origin + direction * exp(log_distance)
                inside = (x > low) & (x < high)
                if any_lane(inside):
                    mass = log_density(x, operands) + log_distance
                    is_best = inside & (mass > top) & (mass < inf)
                    best, top = where(is_best, log_distance, best), where(is_best, mass, top)
        count, step = 3, 0.25 * step
    return where(spread < inf, spread, exp(best))


@called
def negative_share(height: Function, operands: Real, low: Real, high: Real, spread: Real) -> Real:
    """Roughly, how much of the area under |height| lies where it is negative."""
    origin, bounded = _origin(low, high), high - low < inf
    negative = total = widened(0.0, low, high, spread, operands)
    for k in range(_SIGN_NODES):
        angle = math.pi * (k + 0.5) / _SIGN_NODES
        share, distance = math.sin(0.5 * angle) ** 2, spread * math.tan(0.5 * angle) ** 2
        weight = where(bounded, math.sin(angle), distance / math.sin(angle))
        for direction in (1.0, -1.0):
            x = origin + direction * where(bounded, share * (high - low), distance)
            inside = (x > low) & (x < high)
            if any_lane(inside):
                area = weight * height(x, operands)
                area = where(inside & (abs(area) < inf), area, 0.0)
                negative, total = negative + maximum(-area, 0.0), total + abs(area)
    return times(negative, 1.0 / total)


@called
def next_change(signs: Function, operands: Real, x: Real, end: Real, limits: Real) -> Real:
    """The first place between x and `end` where `signs` changes, or else `end`.

    A sign changes over a wide stretch however narrow the peak at its root, so a coarse grid finds it.
    """
    low, high, spread = limits
    origin, reach = _origin(low, high), 1e12 * spread
    last = where(end < inf, end - _APART * abs(end), origin + reach)
    start = where(x > -inf, x + maximum(_APART * abs(x), 1e-30 * spread), origin - reach)
    below = above = widened(start, last, operands)
    before, searching = signs(below, operands), below < last
    found = searching & ~searching
    while any_lane(searching):
        step = minimum(0.3 * maximum(abs(above - origin), 1e-9 * spread), (high - low) / 128.0)
        below = where(searching, above, below)
        above = where(searching, minimum(above + maximum(step, 4e-16 * abs(above)), last), above)
        found = found | (searching & (signs(above, operands) != before))
        searching = searching & ~found & (above < last)
    middle = halfway(below, above)
    while any_lane(found & (middle > below) & (middle < above)):
        same = signs(middle, operands) == before
        below, above = where(same, middle, below), where(same, above, middle)
        middle = halfway(below, above)
    return where(found, above, end)
