"""A quadrature rule for one row's posterior: any prior density times a normal likelihood.

The range is cut wherever a peak, a kink or a pole may be. From each cut, Gauss panels run outward, first
in the distance and then in its logarithm, and each is split until its highest Legendre terms are
negligible. The lanes run along a panel's nodes, so that every row is refined only as far as it needs.
"""

from __future__ import annotations

import math
from math import inf, nan
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from priorjit.simd.elementary import exp, log, relative_exp
from priorjit.simd.lanes import Function, Real, clip, inlined, lane_least, lane_sum, minimum, where
from priorjit.simd.memory import advanced, pointer, scratch
from priorjit.simd.rows import load_some, store_some

# A block of the rule holds eight nodes, then their distances from the posterior mean, then their weights.
_OFFSETS, _WEIGHTS, _BLOCK = 8, 16, 24
_MOST_BLOCKS = 400
RULE_ROOM = _BLOCK * (_MOST_BLOCKS + 2)
_ABSCISSAE, _SHARES = legendre.leggauss(16)
_GAUSS = np.concatenate([(1 + _ABSCISSAE) / 2, _SHARES / 2, *legendre.legvander(_ABSCISSAE, 15).T[-2:]])
_TOLERANCE = 1e-8  # of those terms; a smooth panel's error is about its square
_ROUGH_SHARE = 2e-10  # of the whole integral: those terms in a panel with a kink or a pole
_NEGLIGIBLE = 1e-30
_REACH = 40.0  # standard errors beyond the outermost cut
_STEEPEST = 10.0  # how far the log likelihood may change across a cut's width
_GROWTH = 6.0  # of the distance, across a new panel
_MOST_PANELS, _MOST_PENDING, _MOST_TRISECTIONS = 2000, 60, 200


@inlined
def rule_block(rule: Any, block: int) -> tuple[Real, Real, Real]:
    at = block * _BLOCK
    return (
        load_some(rule, at, 8, 0.0),
        load_some(rule, at + _OFFSETS, 8, 0.0),
        load_some(rule, at + _WEIGHTS, 8, 0.0),
    )


@inlined
def _rescale(rule: Any, blocks: int, factor: float, shift: float) -> None:
    for block in range(blocks):
        _, offset, weight = rule_block(rule, block)
        store_some(rule, block * _BLOCK + _OFFSETS, 8, offset - shift)
        store_some(rule, block * _BLOCK + _WEIGHTS, 8, weight * factor)


@inlined
def _peak(
    log_density: Function, operands: Any, x: float, s: float, span: tuple[float, float, float]
) -> float:
    """A mode between the prior's centre and the estimate, by trisection. Either end serves if it is near."""
    centre, estimate, precision = span
    inner, outer = centre, estimate
    for _ in range(_MOST_TRISECTIONS):
        if not abs(outer - inner) > precision:
            break
        first, second = inner + (outer - inner) / 3.0, outer - (outer - inner) / 3.0
        rise = (second - first) / s * ((x - first) + (x - second)) / (2.0 * s)
        if log_density(second, operands) + rise > log_density(first, operands):
            inner = first
        else:
            outer = second
    peak = centre if inner == centre else outer
    # A heavy tail gives the posterior a second mode, at the estimate.
    rise = (estimate - peak) / s * ((x - peak) + (x - estimate)) / (2.0 * s)
    return estimate if log_density(estimate, operands) + rise > log_density(peak, operands) + 30.0 else peak


@inlined
def _insert(cuts: Any, count: int, value: float) -> int:
    """Into an increasing list, unless it is there or is not finite. The result is the new length."""
    for at in range(count):
        if cuts[at] == value:
            return count
    if not math.isfinite(value):
        return count
    at = count
    while at > 0 and cuts[at - 1] > value:
        cuts[at] = cuts[at - 1]
        at -= 1
    cuts[at] = value
    return count + 1


@inlined
def _panel(
    log_density: Function, operands: Any, row: Any, panel: Any, out: Any
) -> tuple[float, float, float]:
    """Write two blocks. The results are the log of their weights' unit, their sum and its error."""
    (x, s, low, high, anchor), (cut, direction, near, far) = row, panel
    gauss, highest, span = pointer(_GAUSS), -1e300, log(far / near)
    for half in range(2):
        level = load_some(gauss, 8 * half, 8, 0.0)
        if near > 0.0:
            distance, log_slope = near * exp(span * level), log(near * span) + span * level
        else:
            distance, log_slope = far * level, log(far) + 0.0 * level
        z, offset = cut + direction * distance, (cut - anchor) + direction * distance
        term = log_density(z, operands) + log_slope + offset / s * ((x - anchor) - 0.5 * offset) / s
        # A node may round onto a bound, where the formula is a pole or 0 / 0.
        term = where(((z <= low) | (z >= high)) & ~(term < inf), -inf, term)
        highest = max(highest, -lane_least(-term))
        store_some(out, half * _BLOCK, 8, z)
        store_some(out, half * _BLOCK + _OFFSETS, 8, offset)
        store_some(out, half * _BLOCK + _WEIGHTS, 8, term)
    total = even = odd = 0.0
    for half in range(2):
        weight = relative_exp(rule_block(out, half)[2] - highest) * load_some(gauss, 16 + 8 * half, 8, 0.0)
        store_some(out, half * _BLOCK + _WEIGHTS, 8, weight)
        total += lane_sum(weight)
        even += lane_sum(weight * load_some(gauss, 32 + 8 * half, 8, 0.0))
        odd += lane_sum(weight * load_some(gauss, 48 + 8 * half, 8, 0.0))
    return highest, total, abs(even) + abs(odd)


@inlined
def _extend(log_density: Function, operands: Any, row: Any, stretch: Any, rule: Any, state: Any) -> Any:
    """Add the panels from a cut out to a length. `state` is the count of blocks, the log of their weights'
    unit, their sum, and the count of panels that may still be tried."""
    (cut, direction, length, width), (blocks, top, total, budget) = stretch, state
    ends = scratch(0.0, 64)[0]  # of the panels that are pending, the nearest last
    near, pending, log_guess = 0.0, 0, -inf  # the guess is from a panel that was split
    while near < length and total == total:
        if pending == 0:
            far = max(_GROWTH * near, 2.0 * width)
            ends[0], pending = length if length < 1.5 * far else far, 1
        far, out, budget = ends[pending - 1], advanced(rule, blocks * _BLOCK), budget - 1
        unit, mass, error = _panel(log_density, operands, row, (cut, direction, near, far), out)
        higher = max(top, unit)
        kept, factor = exp(top - higher), exp(unit - higher)
        leverage = 1.0 + minimum(((abs(cut - row[4]) + far) / width) ** 2, 1e200)  # on the variance
        tolerance = _TOLERANCE + 1e-14 * abs(unit)
        whole = max(total * kept, 0.1 * exp(min(log_guess - higher, 700.0)))
        if error > tolerance * mass and error * factor * leverage > _ROUGH_SHARE * whole:
            log_guess = max(log_guess, unit + log(mass)) if near == 0.0 else log_guess
            # Towards a pole, each split goes down by as many orders as all before it.
            middle = math.sqrt(near) * math.sqrt(far) if near > 0.0 else far * clip(far / width, 1e-20, 0.2)
            ends[pending], pending = middle, pending + 1
            if budget < 0 or pending > _MOST_PENDING or not max(near, 1e-300) < middle < far:
                total = nan
            continue
        if not mass * factor * leverage <= _NEGLIGIBLE * total * kept:
            if kept < 1.0:
                _rescale(rule, blocks, kept, 0.0)
            _rescale(out, 2, factor, 0.0)
            blocks, top, total = blocks + 2, higher, total * kept + mass * factor
            total = total if blocks <= _MOST_BLOCKS else nan
        near, pending = far, pending - 1
    return blocks, top, total, budget


@inlined
def posterior_rule(
    log_density: Function, operands: Any, x: float, s: float, prior: Any, marks: Any, cuts: Any, rule: Any
) -> tuple[Any, float, float, float]:
    """Fill `rule`, with weights that sum to 1. `prior` is the bounds, a rough centre and a rough spread;
    `marks` are further cuts, and `cuts` has room for five more.

    The results are the count of blocks; the log of the integral of the density times exp(-(x - z)² / 2s²),
    or NaN if it did not settle; the posterior mean; and x less that mean.
    """
    low, high, centre, spread = prior
    centre, estimate = clip(centre, low, high), clip(x, low, high)
    anchor = _peak(log_density, operands, x, s, (centre, estimate, 0.5 * min(s, spread)))
    count = _insert(cuts, _insert(cuts, np.intp(0), anchor), centre)
    if abs(estimate - anchor) > s:
        count = _insert(cuts, count, estimate)
    for index in range(len(marks)):
        count = _insert(cuts, count, clip(marks[index], low, high))
    least, most = cuts[0], cuts[count - 1]
    count = _insert(cuts, count, max(low, least - _REACH * s - 1e-15 * abs(least)))
    count = _insert(cuts, count, min(high, most + _REACH * s + 1e-15 * abs(most)))

    row, state = (x, s, low, high, anchor), (np.intp(0), -1e300, 0.0 * s / spread, np.intp(_MOST_PANELS))
    for turn in range(2):  # the anchor's panels come first, since the others are judged by their sum
        for half in range(2 * (count - 1)):
            cut, direction = cuts[(half + 1) // 2], 1.0 - 2.0 * (half % 2)
            if (cut == anchor) == (turn == 0):
                length = 0.5 * cuts[half // 2 + 1] - 0.5 * cuts[half // 2]
                width = min(s, spread + abs(cut - centre))
                width = min(width, _STEEPEST * s * (s / abs(x - cut)))
                if (cut < least and cut > low) or (cut > most and cut < high):
                    width = length  # nothing happens at the end of the reach
                state = _extend(log_density, operands, row, (cut, direction, length, width), rule, state)
    blocks, top, total, _ = state
    shift = 0.0
    for block in range(blocks):
        _, offset, weight = rule_block(rule, block)
        shift += lane_sum(weight * offset) / total
    _rescale(rule, blocks, 1.0 / total, shift)
    return blocks, top + log(total) - 0.5 * ((x - anchor) / s) ** 2, anchor + shift, (x - anchor) - shift
