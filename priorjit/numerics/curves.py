"""Reading a curve that is straight between its knots, as `tables.layout.curve` lays it out."""

from __future__ import annotations

from math import inf

from priorjit.numerics.lookup import locate
from priorjit.simd.elementary import times
from priorjit.simd.lanes import Real, inlined, where
from priorjit.simd.records import RECORD, gather, gather_record


@inlined
def curve_piece(table: Real, at: Real, x: Real) -> Real:
    """The number of x's piece. The first and the last are the flat ones beyond the ends."""
    return locate(table, at + RECORD, x)


@inlined
def _record(table: Real, at: Real, x: Real) -> Real:
    """The start of x's piece, the value and the slope there, and the value at its end."""
    return gather_record(table, at + gather(table, at + 1.0) + 4.0 * curve_piece(table, at, x))


@inlined
def curve_value(table: Real, at: Real, inverse_at: Real, x: Real) -> Real:
    """The inverse is this function with its two positions swapped."""
    start, first, slope, last = _record(table, at, x)[:4]
    value = first + times(slope, x - start)
    return where(x <= inf, where((value > last) ^ (slope < 0.0), last, value), x)  # rounding may overshoot


@inlined
def curve_slope(table: Real, at: Real, x: Real) -> Real:
    return _record(table, at, x)[2]


@inlined
def grid_entry(table: Real, at: Real, place: Real) -> Real:
    """For a place that is in range, or NaN."""
    return gather(table, at + where(place > 0.0, place, 0.0))
