"""Loops over the parts of a multivariate normal mixture, as `tables.layout.normal_parts` lays them out.

A part turns the coordinates into independent standard residuals, one row of a triangle for each. What a
residual adds to the part's log density comes from the generator: `term(residual, operands)` gives it with
its slope.

Every column of a joint law has the same operands, so that one step serves them all: `earlier` holds the
coordinates before `column` and then padding, and `own` is the column's.
"""

from __future__ import annotations

from math import inf, nan, pi, sqrt
from typing import Any

from priorjit.numerics.normal import erfcx, normal_quantile
from priorjit.simd.elementary import HUGE, TINY, log, relative_exp
from priorjit.simd.inlining import called
from priorjit.simd.lanes import (
    Function,
    Real,
    any_lane,
    clip,
    inlined,
    lane_sum,
    maximum,
    minimum,
    multiply_add,
    where,
    widened,
)
from priorjit.simd.memory import advanced, release, scratch, stacked, unstacked

_LAST_STEP = 1e-8  # a relative miss of the tail, from which Newton's step leaves its square
_LOST = 40.0  # a term this far below the largest, in its log, is lost in rounding
_NORMAL_PEAK = 1 / sqrt(2 * pi)


@inlined
def _part(table: Any, at: float, number: int) -> Any:
    """It holds its log weight. Then each row has the log of its last factor, an offset, and its factors."""
    header = advanced(table, int(at))
    return advanced(header, 2 + number * int(header[1]))


@inlined
def _affine(row: Any, y: Any, count: int) -> Real:
    total, k = widened(row[1], y[0]), 0
    while k < count:
        total, k = multiply_add(row[2 + k], y[k], total), k + 1
    return total


@inlined
def _leading(term: Function, operands: Real, part: Any, y: Any, rows: int) -> tuple[Real, Any]:
    """The part's log weight times its density of the first coordinates, and its next row."""
    value, row, k = widened(part[0], y[0]), advanced(part, 1), 0
    while k < rows:
        k += 1
        value += row[0] + term(_affine(row, y, k), operands)[0]
        row = advanced(row, 2 + k)
    return value, row


@called
def _log_sum(
    term: Function, last: Function, operands: Real, table: Any, at: float, y: Any, rows: int, scaled: float
) -> Real:
    top, total = widened(-HUGE, y[0]), widened(0.0, y[0])
    is_point = lane_sum(total + 1.0) == 1.0
    for number in range(int(table[int(at)])):
        value, row = _leading(term, operands, _part(table, at, number), y, rows - 1)
        value += scaled * row[0] + last(_affine(row, y, rows), operands)[0]
        if is_point and any_lane(value < top - _LOST):
            continue  # a batch would seldom skip one, and would pay for the branch
        ratio = relative_exp(-abs(value - top))
        total = where(value > top, multiply_add(total, ratio, 1.0), total + ratio)
        top = maximum(top, value)
    return top + log(total)


@inlined
def log_part_sum(
    term: Function,
    last: Function,
    operands: Real,
    table: Any,
    at: float,
    column: float,
    rows: float,
    scaled: float,
    earlier: Real,
    own: Real,
) -> Real:
    """The log of the sum over the parts, of their first `rows` rows.

    The last of those takes `last` for `term`. `scaled` is 1 if that is a density, and 0 if it is a mass.
    """
    y = stacked(earlier, widened(own, earlier))
    y[int(column)] = own
    return _log_sum(term, last, operands, table, at, y, int(rows), scaled)


@called
def _add_slopes(
    term: Function,
    last: Function,
    operands: Real,
    table: Any,
    at: float,
    y: Any,
    rows: int,
    scaled: float,
    log_sum: Real,
    out: Any,
) -> None:
    for number in range(int(table[int(at)])):
        part = _part(table, at, number)
        value, row = _leading(term, operands, part, y, rows - 1)
        final, final_slope = last(_affine(row, y, rows), operands)
        share, row = relative_exp(value + scaled * row[0] + final - log_sum), advanced(part, 1)
        for count in range(1, rows + 1):
            slope = final_slope if count == rows else term(_affine(row, y, count), operands)[1]
            slope, k = where(share > 0.0, share * slope, 0.0), 0
            while k < count:
                out[k], k = multiply_add(slope, row[2 + k], out[k]), k + 1
            row = advanced(row, 2 + count)


@inlined
def part_sum_slopes(
    term: Function,
    last: Function,
    operands: Real,
    table: Any,
    at: float,
    column: float,
    rows: float,
    scaled: float,
    earlier: Real,
    own: Real,
    log_sum: Real,
) -> Real:
    """The slopes of `log_part_sum` by each of `earlier` and by `own`: each row, transposed."""
    own = widened(own, earlier)
    y, out = stacked(earlier, own), stacked(earlier, own)
    y[int(column)] = own
    for k in range(len(earlier) + 1):
        out[k] = 0.0
    _add_slopes(term, last, operands, table, at, y, int(rows), scaled, log_sum, out)
    own_slope = out[int(column)]
    out[int(column)] = 0.0
    return unstacked(out, earlier, own_slope)


@inlined
def _lower_quantile(parts: Any, count: int, mass: Real) -> Real:
    """For parts of a weight, a centre and a precision, by Newton's method on the probit of the CDF.

    That is straight for one part, and nearly so for parts that overlap. A bracket guards it between others.
    """
    target = normal_quantile(mass - 0.5, mass)
    zero = widened(0.0, mass)
    x, below, above = zero, zero + inf, zero - inf
    for k in range(count):
        alone = parts[3 * k + 1] + target / parts[3 * k + 2]
        x = multiply_add(parts[3 * k], alone, x)
        counts = parts[3 * k] > 1e-17 * mass
        below, above = (
            where(counts, minimum(below, alone), below),
            where(counts, maximum(above, alone), above),
        )
    x, previous, active = clip(x, below, above), zero + inf, below < above
    for _ in range(200):
        if not any_lane(active):
            break
        cdf, density = zero, zero
        for k in range(count):
            residual = (x - parts[3 * k + 1]) * parts[3 * k + 2]
            bell = parts[3 * k] * relative_exp(-0.5 * residual * residual)
            tail = 0.5 * bell * erfcx(sqrt(0.5) * abs(residual))
            cdf += where(residual < 0.0, tail, parts[3 * k] - tail)
            density = multiply_add(bell, parts[3 * k + 2], density)
        below, above = where(cdf < mass, x, below), where(cdf < mass, above, x)
        probit = normal_quantile(cdf - 0.5, clip(minimum(cdf, 1.0 - cdf), TINY, 0.5))
        miss = abs(probit - target)
        close = abs(cdf - mass) < _LAST_STEP * mass
        rise = where(
            close, (mass - cdf) / _NORMAL_PEAK, (target - probit) * relative_exp(-0.5 * probit * probit)
        )
        newton, middle = x + rise / density, 0.5 * (below + above)
        inside = (newton >= below) & (newton <= above)
        useful = inside & (miss < 0.7 * previous)
        following = where(useful | (close & inside), newton, where(close, x, middle))
        x, previous = where(active, following, x), where(useful, miss, inf)
        active = active & ~close & (middle > below) & (middle < above)
    return where(mass <= 1.0, x, nan)


@called
def _quantile(
    term: Function, operands: Real, table: Any, at: float, y: Any, column: int, p: Real, q: Real
) -> Real:
    count = int(table[int(at)])
    parts, memory = scratch(p, 3 * count)
    mirror = where(p <= q, 1.0, -1.0)  # so that the smaller tail, which is exact, is the lower
    top, total = widened(-HUGE, p), widened(0.0, p)
    for k in range(count):
        value, row = _leading(term, operands, _part(table, at, k), y, column)
        precision = row[2 + column]
        parts[3 * k] = value
        parts[3 * k + 1] = _affine(row, y, column) * mirror * (-1.0 / precision)
        parts[3 * k + 2] = precision
        top = maximum(top, value)
    for k in range(count):
        parts[3 * k] = relative_exp(parts[3 * k] - top)
        total += parts[3 * k]
    total = 1.0 / total
    for k in range(count):
        parts[3 * k] *= total
    x = _lower_quantile(parts, count, maximum(minimum(p, q), 1e-280))
    release(memory)
    return mirror * x


@inlined
def conditional_quantile(
    term: Function, operands: Real, table: Any, at: float, column: float, earlier: Real, p: Real, q: Real
) -> Real:
    """The quantile of a coordinate, given the earlier ones."""
    p = widened(p, q, earlier)
    return _quantile(term, operands, table, at, stacked(earlier, p), int(column), p, widened(q, p))
