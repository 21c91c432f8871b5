"""Calling a function of one row from a kernel that holds one row or eight."""

from __future__ import annotations

from typing import Any

from numba import types
from numba.extending import intrinsic

from priorjit.simd.lanes import LANES, Function, Real, inlined
from priorjit.simd.memory import FLOAT_POINTER, advanced
from priorjit.simd.tracing import FLOAT, INTEGER, WIDTH


@intrinsic
def as_floats(typing: Any, start: types.CPointer) -> Any:
    """The same memory read as floats, and how many of those each value holds."""
    result = types.Tuple([FLOAT_POINTER, types.intp])

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats = builder.bitcast(values[0], FLOAT.as_pointer())
        return context.make_tuple(builder, result, [floats, INTEGER(WIDTH if start.dtype == LANES else 1)])

    return result(start), emit


@inlined
def row_by_row(function: Function, first: Real, second: Real, third: Real, shared: Any, results: Any) -> Any:
    """Fill and return `results`, from the tuple of floats that `function` gives for each row."""
    results[0], results[1], results[2] = first, second, third
    cells, width = as_floats(results)
    for lane in range(width):
        own = advanced(cells, lane)
        values = function(own[0], own[width], own[2 * width], shared)
        for index in range(len(values)):
            own[index * width] = values[index]
    return results
