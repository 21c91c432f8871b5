"""A dot product of neighbouring slots with `count` weights from `at` on in a table, and its transpose."""

from __future__ import annotations

from math import inf
from typing import Any

from numba import types
from numba.extending import overload

from priorjit.simd.elementary import times
from priorjit.simd.lanes import LANES, Real, any_lane, inlined, multiply_add, primitive
from priorjit.simd.memory import advanced, zero_lanes
from priorjit.simd.rows import load_some
from priorjit.simd.tracing import WIDTH


@inlined
def _four_of_each_eight(values: Any, weights: Any, k: int, end: int) -> Real:
    a = b = c = d = zero_lanes()
    while k < end:
        a, b = multiply_add(values[k], weights[k], a), multiply_add(values[k + 1], weights[k + 1], b)
        c, d = multiply_add(values[k + 2], weights[k + 2], c), multiply_add(values[k + 3], weights[k + 3], d)
        k += WIDTH
    return (a + b) + (c + d)


@inlined
def _whole_groups_of_lanes(values: Any, weights: Any, end: int) -> Real:
    """In two passes, since eight sums of lanes would not fit in the registers."""
    return _four_of_each_eight(values, weights, 0, end) + _four_of_each_eight(values, weights, 4, end)


@primitive(returns=lambda lanes: types.float64)
def _in_pairs(lanes: Real) -> Real:
    sums = lanes.lanes()
    while len(sums) > 1:
        sums = [a + b for a, b in zip(sums[::2], sums[1::2], strict=True)]
    return sums[0]


@inlined
def _whole_groups_of_floats(values: Any, weights: Any, end: int) -> Real:
    """A point has no rows to fill the lanes, so its terms do."""
    total, k = zero_lanes(), 0
    while k < end:
        total = multiply_add(load_some(values, k, WIDTH, 0.0), load_some(weights, k, WIDTH, 0.0), total)
        k += WIDTH
    return _in_pairs(total)


def _whole_groups(values: Any, weights: Any, end: int) -> Any:
    """The sum up to a multiple of eight. A point and a batch add in one order, and so round alike."""


@overload(_whole_groups, inline="always")
def _by_type(values, weights, end):  # type: ignore[no-untyped-def]
    chosen = _whole_groups_of_lanes if values.dtype == LANES else _whole_groups_of_floats
    return lambda values, weights, end: chosen(values, weights, end)


@inlined
def dot(values: Any, table: Any, at: float, count: float) -> Real:
    weights, end = advanced(table, int(at)), int(count)
    k = end & -WIDTH
    total = _whole_groups(values, weights, k)
    while k < end:
        total, k = multiply_add(values[k], weights[k], total), k + 1
    return total


@inlined
def dot_transposed(adjoints: Any, table: Any, at: float, count: float, adjoint: Real) -> None:
    weights = advanced(table, int(at))
    if any_lane(~(abs(adjoint) < inf)):  # a weight of 0 must still pass nothing on
        for k in range(int(count)):
            adjoints[k] = adjoints[k] + times(weights[k], adjoint)
        return
    for k in range(int(count)):
        adjoints[k] = multiply_add(adjoint, weights[k], adjoints[k])
