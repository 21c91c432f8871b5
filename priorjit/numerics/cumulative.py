"""A density's integral from a fixed end to a bound that differs by row, as a table that a kernel fills.

The table holds the log of the integral, or the mean of a score under it, so both keep their relative accuracy
however small the mass. Its cells are picked by the leading bits of the distance from an origin, and each is a
polynomial. A cell that no polynomial fits is cut in eight. Where that does not help the lookup gives NaN, and
the caller integrates.
"""

from __future__ import annotations

import math
from math import inf, nan
from typing import NamedTuple

import numpy as np
from numba import types

from priorjit.numerics.increments import first_points, increment, next_remembered
from priorjit.simd.binades import NODES, constant_table
from priorjit.simd.closures import closure, evaluate
from priorjit.simd.elementary import exp, floor, log, logaddexp, times
from priorjit.simd.inlining import called
from priorjit.simd.lanes import (
    FLOATS,
    LANES,
    Function,
    Real,
    any_lane,
    clip,
    inlined,
    lane_least,
    maximum,
    minimum,
    primitive,
    where,
)
from priorjit.simd.memory import VECTOR, load, store
from priorjit.simd.nodes import in_lanes
from priorjit.simd.records import RECORD, gather, record_value, whole

_BITS, _BINADES, _BRANCHES, _MOST_CELLS = 3, 40, 8, 1024
# A header, a cell for all that is out of reach, the cells, and for each cell the state at its start.
_STATES = (2 + _MOST_CELLS) * RECORD
ROOM = _STATES + 4 * (2 + _MOST_CELLS)
_NEAREST, _FINEST = 2.0**-18, 2.0**-20  # the least distance over the origin, and width over the distance
# Cells just beside the origin, or far out in a tail, are left out while the log density leaps across them.
_SLIVER, _STEEPEST = 2.0**-10, 400.0
_NEGLIGIBLE = -45.0
# For the last Chebyshev coefficient. In a smooth cell the error is some thirty times less.
_TOLERANCE, _RELATIVE, _LOOSEST, _OF_SCORE = 1e-9, 4e-10, 2e-7, 3e-8


class _Job(NamedTuple):
    functions: Real  # the integrand, and its next point
    limits: Real  # both bounds, and the spread
    start: float  # of the integral: the origin, or an infinite bound
    origin: float
    reach: float  # from the origin to the end of the last cell, with its sign
    of_score: bool


def _constants() -> np.ndarray:
    """The nodes; then by node, its part in each coefficient of the powers, and of the Chebyshev series."""
    chebyshev = np.linalg.inv(np.polynomial.chebyshev.chebvander(2 * NODES - 1, RECORD - 1))
    return np.r_[NODES, np.linalg.inv(np.vander(NODES, increasing=True)).T.ravel(), chebyshev.T.ravel()]


def _vector(like: Real, number: int) -> Real:
    return load(constant_table(like, "cumulative", _constants), number * RECORD, VECTOR)


@primitive(returns=lambda like: LANES)
def _nodes(like: Real) -> Real:
    return _vector(like, 0)


@primitive(returns=lambda *_: types.float64)
def _fit(table: Real, position: Real, values: Real) -> Real:
    """Writes the polynomial through these values at the nodes, and gives an estimate of its error."""
    first, *rest = values.lanes()

    def weighted(start: int) -> Real:
        return sum((value - first) * _vector(first, start + k) for k, value in enumerate(rest, 1))

    store(weighted(1), table, whole(position))
    store(first, table, whole(position))
    series = weighted(1 + RECORD)
    return abs(series.lanes()[-1]) + abs(series.lanes()[-2]) / 30.0


@primitive(returns=lambda values: types.float64)
def _first(values: Real) -> Real:
    return values.lanes()[0]


@primitive(returns=lambda values: types.float64)
def _last(values: Real) -> Real:
    return values.lanes()[-1]


@primitive()
def _reversed(values: Real) -> Real:
    return values.shuffle(values, list(range(RECORD))[::-1])


@primitive(returns=lambda distance, first: types.UniTuple(FLOATS(distance), 2))
def _cell(distance: Real, first: Real) -> tuple[Real, Real]:
    """The number of a distance's cell, counted from that of `first`, and how far through the cell it is."""
    number, start = (((v.bits() >> (52 - _BITS)) | (1075 << 52)).from_bits() for v in (distance, first))
    return number - start, (((distance.bits() << _BITS) & (2**52 - 1)) | (1023 << 52)).from_bits() - 1.0


@inlined
def _set_constant(table: Real, position: int, value: float) -> None:
    for k in range(RECORD):
        table[position + k] = 0.0 if k else value


@inlined
def _integrals(job: _Job, a: Real, b: Real, log_unit: Real) -> tuple[Real, Real]:
    logs, means, is_unsettled = increment(job.functions, job.limits, minimum(a, b), maximum(a, b), log_unit)
    return where(is_unsettled, nan, logs), means


@inlined
def _carried(job: _Job, x: Real, heights: Real, log_before: float, mean_before: float) -> tuple[Real, Real]:
    """The log integral and the mean score at each x, from those at the first."""
    entry, log_width = in_lanes(_first(x)), log(abs(_last(x) - _first(x)))
    is_clear = not any_lane(evaluate(job.functions[1], minimum(entry, x))[0] <= maximum(entry, x))
    if is_clear and not any_lane(~(heights + log_width < log_before + _NEGLIGIBLE)):
        return in_lanes(log_before), in_lanes(mean_before)
    log_more, mean = _integrals(job, entry, x, maximum(heights + log_width, log_before))
    logs = logaddexp(log_more, log_before)
    means = times(exp(log_more - logs), mean) + times(exp(log_before - logs), mean_before)
    return logs, where(logs == -inf, 0.0, means)


@inlined
def _write(table: Real, position: int, of_score: bool, logs: Real, means: Real) -> bool:
    """Whether a polynomial fits."""
    if not any_lane(logs != -inf):
        _set_constant(table, position, 0.0 if of_score else -inf)
        return True
    values = means if of_score else logs
    if of_score:
        allowed = _OF_SCORE * -lane_least(-abs(means))
    else:
        allowed = min(_TOLERANCE + _RELATIVE * abs(_last(logs) - _first(logs)), _LOOSEST)
    return not any_lane(~(abs(logs) < inf)) and _fit(table, float(position), values) <= allowed < inf


@called
def _fill(table: Real, cell: int, job: _Job, near: float, width: float, before: Real) -> tuple[float, float]:
    """From the log integral and the mean score where the integral enters a cell, to those where it leaves."""
    position, is_inward = cell * RECORD, job.start != job.origin
    x = clip(job.origin + job.reach * (near + width * _nodes(near)), job.limits[0], job.limits[1])
    x = _reversed(x) if is_inward else x
    heights, (log_before, mean_before) = evaluate(job.functions[0], x)[0], before
    _set_constant(table, position, nan)
    if math.isnan(log_before):
        if (near < _SLIVER or is_inward) and _STEEPEST < _last(heights) - _first(heights) < inf:
            return before
        afresh = _integrals(job, in_lanes(job.start), in_lanes(_first(x)), in_lanes(inf))
        log_before, mean_before = _first(afresh[0]), _first(afresh[1])
    if not log_before < inf:
        return inf, nan  # improper or negative so far, and so for all that follows
    logs, means = _carried(job, x, heights, log_before, mean_before)
    after = inf if math.isnan(_last(logs)) else _last(logs), _last(means)
    if is_inward:
        logs, means = _reversed(logs), _reversed(means)
    if not _write(table, position, job.of_score, logs, means):
        _set_constant(table, position, nan)
        table[position + 2] = 1.0 if width > _FINEST * near else 0.0  # whether to cut it
        kept = _STATES + 4 * cell
        table[kept], table[kept + 1], table[kept + 2], table[kept + 3] = near, width, log_before, mean_before
    return after


@inlined
def _cut(table: Real, job: _Job, used: int) -> None:
    """The cells that fit no polynomial, the widest first, for as long as there is room."""
    cell = 2
    while cell < used <= 2 + _MOST_CELLS - _BRANCHES:
        position, kept = cell * RECORD, _STATES + 4 * cell
        if math.isnan(table[position]) and table[position + 2]:
            table[position + 1], width = float(used * RECORD), table[kept + 1] / _BRANCHES
            state = table[kept + 2], table[kept + 3]
            for turn in range(_BRANCHES):
                number = turn if job.start == job.origin else _BRANCHES - 1 - turn
                state = _fill(table, used + number, job, table[kept] + number * width, width, state)
            used += _BRANCHES
        cell += 1


@called
def _fill_all(table: Real, job: _Job) -> None:
    """Distances are shares of the reach, so the last cell ends at 1."""
    is_sound = 1e-290 < abs(job.reach) < 1e290
    least = max(2.0**-_BINADES, _NEAREST * abs(job.origin / job.reach)) if is_sound else 1.0
    binades = max(int(-log(least) / math.log(2.0) + 0.5), 0)
    count, first, is_outward = binades << _BITS, 0.5**binades, job.start == job.origin
    table[0], table[1], table[2] = job.origin, (1.0 - 2.0**-51) / job.reach, first
    table[3] = nan if not (is_outward and is_sound) else 0.0 if job.of_score else -inf  # behind the origin
    _set_constant(table, RECORD, nan)
    state = nan, nan
    for turn in range(count):
        number = turn if is_outward else count - 1 - turn
        width = first * 2.0 ** ((number >> _BITS) - _BITS)
        state = _fill(table, 2 + number, job, width * (2**_BITS + number % 2**_BITS), width, state)
    _cut(table, job, 2 + count)


@inlined
def cumulative_table(
    table: Real,
    integrand: Function,
    next_point: Function,
    operands: Real,
    start: float,
    end: float,
    spread: float,
    of_score: float,
) -> Real:
    """Fills ROOM floats with the integral from `start` to each point up to `end`, and returns them."""
    low, high, like = min(start, end), max(start, end), in_lanes(start)
    origin = start if abs(start) < inf else end if abs(end) < inf else 0.0
    scale = spread if spread < 1e100 else abs(origin) or 1.0  # a density that only grows has no spread
    reach = high - low if high - low < inf else 2.0 ** (_BINADES // 2) * scale
    reach = reach if (end if origin == start else start) > origin else -reach
    points = first_points(closure(next_point, operands, like), in_lanes(low), in_lanes(high))
    functions = closure(integrand, operands, like), closure(next_remembered, points, like)
    _fill_all(table, _Job(functions, (low, high, in_lanes(scale)), start, origin, reach, of_score > 0.0))
    return table


@called
def _in_cut_cells(table: Real, position: Real, s: Real, value: Real) -> Real:
    while True:
        finer = gather(table, position + 1.0)
        goes_on = (value != value) & (finer > 0.0)
        if not any_lane(goes_on):
            break
        branch = floor(s * _BRANCHES)
        position = where(goes_on, finer + RECORD * branch, position)
        s = where(goes_on, s * _BRANCHES - branch, s)
        value = record_value(table, position, s)
    return value


@inlined
def cumulative_value(table: Real, x: Real) -> Real:
    """The table's value at x, or NaN if it has none."""
    distance, first = (x - table[0]) * table[1], table[2]
    number, s = _cell(where((distance >= first) & (distance < 1.0), distance, 0.99 * first), first)
    position = RECORD * (number + 2.0)
    value = where(distance <= 0.0, table[3], record_value(table, position, s))
    if any_lane(value != value):
        return where(value != value, _in_cut_cells(table, position, s, value), value)
    return value
