"""A dot product of neighbouring slots with `count` weights from `at` on in a table, and its transpose."""

from __future__ import annotations

from typing import Any

from numba.extending import overload

from priorjit.numerics.lanes import LANES, Real, inlined, lane_sum, multiply_add
from priorjit.numerics.memory import advanced, zero_lanes
from priorjit.numerics.rows import load_some
from priorjit.numerics.tracing import WIDTH


@inlined
def _whole_groups_of_lanes(values: Any, weights: Any, count: int) -> tuple[Real, int]:
    """Four sums, since each product must wait for the one before it in its sum."""
    a = b = c = d = zero_lanes()
    k = 0
    while k + 4 <= count:
        a, b = multiply_add(values[k], weights[k], a), multiply_add(values[k + 1], weights[k + 1], b)
        c, d = multiply_add(values[k + 2], weights[k + 2], c), multiply_add(values[k + 3], weights[k + 3], d)
        k += 4
    return (a + b) + (c + d), k


@inlined
def _whole_groups_of_floats(values: Any, weights: Any, count: int) -> tuple[Real, int]:
    """A point has no rows to fill the lanes, so its terms do."""
    total, k = zero_lanes(), 0
    while k + WIDTH <= count:
        total = multiply_add(load_some(values, k, WIDTH, 0.0), load_some(weights, k, WIDTH, 0.0), total)
        k += WIDTH
    return lane_sum(total), k


def _whole_groups(values: Any, weights: Any, count: int) -> Any:
    """The sum of most of the terms, and how many those are."""


@overload(_whole_groups, inline="always")
def _by_type(values, weights, count):  # type: ignore[no-untyped-def]
    chosen = _whole_groups_of_lanes if values.dtype == LANES else _whole_groups_of_floats
    return lambda values, weights, count: chosen(values, weights, count)


@inlined
def dot(values: Any, table: Any, at: float, count: float) -> Real:
    weights, end = advanced(table, int(at)), int(count)
    total, k = _whole_groups(values, weights, end)
    while k < end:
        total, k = multiply_add(values[k], weights[k], total), k + 1
    return total


@inlined
def dot_transposed(adjoints: Any, table: Any, at: float, count: float, adjoint: Real) -> None:
    weights = advanced(table, int(at))
    for k in range(int(count)):
        adjoints[k] = multiply_add(adjoint, weights[k], adjoints[k])
