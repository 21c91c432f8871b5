"""Integrals over short stretches, which carry a tail's mass from one point to the next.

A stretch that is clear of the density's peaks, kinks and bounds takes a pair of Gauss rules, of 16 nodes in
all. Any other takes the rule of `quadrature`, of about a hundred for each piece.
"""

from __future__ import annotations

import functools
from math import inf, nan

import numpy as np
from numba import types

from priorjit.numerics.quadrature import at_point, in_pieces
from priorjit.numerics.roots import first_guess, newton
from priorjit.simd.binades import constant_table
from priorjit.simd.closures import closure, evaluate
from priorjit.simd.elementary import exp, log, log1p, relative_exp, times
from priorjit.simd.inlining import called
from priorjit.simd.lanes import (
    FLOATS,
    Function,
    Real,
    any_lane,
    inlined,
    maximum,
    minimum,
    primitive,
    where,
    widened,
)
from priorjit.simd.nodes import first_nodes, in_lanes, nodes_a_turn, sum_of_nodes
from priorjit.simd.records import RECORD, gather_record

_COARSE, _FINE, _ROUGH_CELLS = 6, 10, 24
_AGREED = 1e-8  # the finer rule is then good to about this to the power 10 / 6
_UNSETTLED = 1e-7
_LONGEST = 100.0  # step that is carried, over the spread and over its distance from a mark
_MARGIN = 0.25  # of a stretch's length, that must be clear on each side of it too
_MOST_CANCELLED, _FAR_SHORT = 3.0, -7.0  # logs of a tail over its target


@functools.cache
def _gauss_rules() -> np.ndarray:
    """For each node on [0, 1], its place and its weights in the fine rule and in the difference of both."""
    (x, w), (y, v) = map(np.polynomial.legendre.leggauss, (_FINE, _COARSE))
    return np.r_[np.c_[np.r_[x, y] + 1, np.r_[w, 0 * v], np.r_[w, -v]].ravel() / 2, np.zeros(RECORD)]


@primitive(lambda k: gather_record(_gauss_rules(), 3 * k), lambda k: types.UniTuple(FLOATS(k), RECORD))
def _gauss_node(k: Real) -> Real:
    return gather_record.__wrapped__(constant_table(k, "gauss_rules", _gauss_rules), 3.0 * k)  # type: ignore[attr-defined]


@inlined
def _by_gauss(integrand: Function, a: Real, b: Real, log_unit: Real) -> tuple[Real, Real, Real]:
    """The log integral, the mean score, and whether both rules agree to within a share of exp(log_unit)."""
    k = first_nodes(a)
    total = scored = gap = scored_gap = scored_size = widened(0.0, a, k)
    log_height = log_unit - log(b - a)
    while any_lane(k < _FINE + _COARSE):
        place, weight, difference = _gauss_node(k)[:3]
        log_density, score = evaluate(integrand, a + (b - a) * place)
        height = relative_exp(log_density - log_height)
        moment = times(height, score)
        total, gap = total + weight * height, gap + difference * height
        scored, scored_gap = scored + weight * moment, scored_gap + difference * moment
        scored_size, k = scored_size + weight * abs(moment), k + nodes_a_turn(a)
    mass = sum_of_nodes(total, a)
    agree = (abs(sum_of_nodes(gap, a)) <= _AGREED * mass) & (mass < 1e200)
    agree = agree & (abs(sum_of_nodes(scored_gap, a)) <= _AGREED * sum_of_nodes(scored_size, a))
    return log_unit + log(mass), times(sum_of_nodes(scored, a), 1.0 / mass), agree


@called
def increment(functions: Real, limits: Real, a: Real, b: Real, log_unit: Real) -> tuple[Real, Real, Real]:
    """The log integral from a to b, the mean score, and whether it is unsettled.

    `log_unit` is the rough size of what it will be added to, or infinity if that is unknown.
    """
    (integrand, next_point), (low, high, spread) = functions, limits
    margin = _MARGIN * (b - a)
    log_mass, mean = widened(-inf, a), widened(0.0, a)
    is_done = (a < b) & (a - margin > low) & (b + margin < high) & (abs(log_unit) < inf)
    if any_lane(is_done):
        is_done = is_done & (evaluate(next_point, where(is_done, a - margin, high))[0] > b + margin)
    if any_lane(is_done):
        log_mass, mean, agree = _by_gauss(integrand, a, b, log_unit)
        is_done = is_done & agree
    found = in_pieces(integrand, next_point, where(is_done, b, a), b, spread)
    return where(is_done, log_mass, found[0]), where(is_done, mean, found[1]), found[2] > _UNSETTLED


@inlined
def next_remembered(x: Real, operands: Real) -> tuple[Real, Real]:
    points, next_point = operands
    following = widened(inf, x)
    for point in points:
        following = where(point > x, minimum(following, point), following)
    if any_lane((following == inf) & (points[-1] < inf)):
        following = where(following < inf, following, evaluate(next_point, x)[0])
    return following, following


@inlined
def first_points(next_point: Function, low: Real, high: Real) -> Real:
    """The operands of a `next_point` that remembers, since finding a point may take a scan."""
    points = (low, low, low, low, low, low, low, low)
    for _ in range(8):
        point = widened(inf, low)
        if any_lane(points[-1] < high):
            point = evaluate(next_point, minimum(points[-1], high))[0]
        points = points[1:] + (where(point < high, point, inf),)
    return points, next_point


@inlined
def _carried_tail(given: Real, x: Real, memory: Real) -> tuple[Real, Real, Real]:
    """The log tail and density at x. `memory` is the last x, its tail, and the largest term in that."""
    (functions, limits, side, target, offset), (last, log_last, log_largest) = given, memory
    is_carried = (log_last > target + _FAR_SHORT) & (log_largest < target + _MOST_CANCELLED)
    is_carried = is_carried & (abs(x - last) < _LONGEST * limits[2])
    # A pole just beyond an end of the stretch would slow the rule, where one on its end does not.
    a, b, margin = minimum(last, x), maximum(last, x), abs(x - last) / _LONGEST
    is_carried = is_carried & (a - margin > limits[0]) & (b + margin < limits[1])
    is_carried = (
        is_carried
        & (evaluate(functions[1], a - margin)[0] >= a)
        & (evaluate(functions[1], b)[0] > b + margin)
    )
    start = where(is_carried, last, where(side < 0.0, limits[0], limits[1]))
    log_unit = where(is_carried, log_last - offset, inf)
    log_mass = increment(functions, limits, minimum(start, x), maximum(start, x), log_unit)[0] + offset
    change = where((x - last) * side < 0.0, 1.0, -1.0) * exp(log_mass - log_last)
    log_tail = where(is_carried, log_last + log1p(maximum(change, -1.0)), log_mass)
    log_largest = where(is_carried, maximum(log_largest, log_tail), log_tail)
    return log_tail, at_point(functions[0], x)[0] + offset, (x, log_tail, log_largest)


@called
def _rough_quantile(density: Function, low: Real, high: Real, side: Real, mass: Real, offset: Real) -> Real:
    """By the midpoint rule from one end, or NaN where that misses much of the mass."""
    end, width = where(side < 0.0, low, high), -side * (high - low) / _ROUGH_CELLS
    total, x = widened(0.0, low), widened(nan, low)
    for k in range(_ROUGH_CELLS if any_lane(high - low < inf) else 0):
        more = abs(width) * exp(at_point(density, end + (k + 0.5) * width)[0] + offset)
        x = where((total < mass) & (total + more >= mass), end + (k + (mass - total) / more) * width, x)
        total = total + more
    return where((abs(total - 1.0) < 0.3) & (mass > 1e-3), x, nan)


@inlined
def solve_integral(
    integrand: Function, next_point: Function, operands: Real, p: Real, q: Real, limits: Real, offset: Real
) -> Real:
    """As `solve_tail`, for a log tail that is `offset` plus the log integral of a density."""
    like = widened(0.0, p, q, limits, offset, operands)
    low, high, centre = widened(limits[0], like), widened(limits[1], like), widened(limits[2], like)
    spread, finest = widened(limits[3], like), widened(limits[4], like)
    density, scan = closure(integrand, operands, in_lanes(like)), closure(next_point, operands, like)
    functions = density, closure(next_remembered, first_points(scan, low, high), like)
    side, target = widened(where(p < q, -1.0, 1.0), like), widened(log(minimum(p, q)), like)
    given = functions, (low, high, spread), side, target, widened(offset, like)
    start = _rough_quantile(density, low, high, side, widened(minimum(p, q), like), widened(offset, like))
    start = where(start <= inf, start, first_guess(widened(p, like), q, low, high, centre, spread))
    return newton(_carried_tail, given, target, side, (low, high), (centre, spread, finest), start)
