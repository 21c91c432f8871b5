"""The sum of a plate, and its product with a constant matrix. A point and a batch add in one order."""

from __future__ import annotations

from math import inf
from typing import Any

from priorjit.simd.elementary import times
from priorjit.simd.inlining import called
from priorjit.simd.lanes import Real, any_lane, inlined, multiply_add
from priorjit.simd.memory import advanced, zero_lanes
from priorjit.simd.plates import load, plate_step, plate_sum, store
from priorjit.simd.tracing import WIDTH

PANEL = 4 * WIDTH  # rows of a matrix
FULL, LOWER, UPPER = 0, 1, 2


@inlined
def _every_eighth(values: Any, first: int, end: int, zero: Real) -> Real:
    total = zero_lanes()
    for start in range(first, end, WIDTH):
        total += load(values, start, (0, WIDTH, zero))
    return total


@inlined
def _four_sums(values: Any, first: int, end: int, zero: Real) -> Real:
    a, b = _every_eighth(values, first, end, zero), _every_eighth(values, first + 1, end, zero)
    c, d = _every_eighth(values, first + 2, end, zero), _every_eighth(values, first + 3, end, zero)
    return (a + b) + (c + d)


@called
def sum_of(values: Any, count: int, zero: Real) -> Real:
    """Eight interleaved sums, which are the lanes of a point, and then the rest."""
    end = count & -WIDTH
    if plate_step(zero) == WIDTH:
        lanes = _every_eighth(values, 0, end, zero)
    else:
        lanes = _four_sums(values, 0, end, zero) + _four_sums(values, 4, end, zero)
    total = plate_sum(lanes, zero)
    for k in range(end, count):
        total += values[k]
    return total


@inlined
def add_to_each(values: Any, count: int, term: Real, zero: Real) -> None:
    for start in range(0, count, plate_step(zero)):
        turn = start, count, zero
        store(values, 0, load(values, 0, turn) + term, turn)


@inlined
def _put(out: Any, start: int, rows: int, total: Real, adds: bool, zero: Real) -> None:
    if start < rows:
        turn = start, rows, zero
        store(out, 0, load(out, 0, turn) + total if adds else total, turn)


@inlined
def _with_column(sums: Any, weights: Any, x: Real, zero: Real) -> Any:
    step, turn = plate_step(zero), (0, WIDTH, zero)
    a, b = load(weights, 0, turn), load(weights, step, turn)
    c, d = load(weights, 2 * step, turn), load(weights, 3 * step, turn)
    return (
        multiply_add(a, x, sums[0]),
        multiply_add(b, x, sums[1]),
        multiply_add(c, x, sums[2]),
        multiply_add(d, x, sums[3]),
    )


@called
def panel_product(
    out: Any, panels: Any, vector: Any, rows: int, columns: int, part: int, adds: bool, zero: Real
) -> None:
    """Four turns and two columns at a time, for eight sums in flight. `kernel.packing` has the layout."""
    step = plate_step(zero)
    for start in range(0, rows, 4 * step):
        panel = advanced(panels, (start & -PANEL) * columns + start % PANEL)
        even = odd = zero_lanes(), zero_lanes(), zero_lanes(), zero_lanes()
        k, end = start if part == UPPER else 0, min(start + 4 * step, columns) if part == LOWER else columns
        while k + 1 < end:
            even = _with_column(even, advanced(panel, k * PANEL), vector[k], zero)
            odd = _with_column(odd, advanced(panel, (k + 1) * PANEL), vector[k + 1], zero)
            k += 2
        if k < end:
            even = _with_column(even, advanced(panel, k * PANEL), vector[k], zero)
        _put(out, start, rows, even[0] + odd[0], adds, zero)
        _put(out, start + step, rows, even[1] + odd[1], adds, zero)
        _put(out, start + 2 * step, rows, even[2] + odd[2], adds, zero)
        _put(out, start + 3 * step, rows, even[3] + odd[3], adds, zero)


@called
def add_adjoints(
    out: Any, panels: Any, adjoints: Any, rows: int, columns: int, part: int, zero: Real
) -> None:
    """The product with the transposed matrix, in which a weight of 0 passes on nothing, not even infinity."""
    if not any_lane(~(abs(sum_of(adjoints, columns, zero)) < inf)):
        panel_product(out, panels, adjoints, rows, columns, part, True, zero)
        return
    for row in range(rows):
        weights = advanced(panels, (row & -PANEL) * columns + row % PANEL)
        for k in range(columns):
            out[row] += times(weights[k * PANEL], adjoints[k])
