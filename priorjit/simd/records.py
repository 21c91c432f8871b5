"""Numbers from a table, at another position for each lane."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from priorjit.simd.elementary import polynomial
from priorjit.simd.lanes import FLOATS, Real, multiply_add, primitive
from priorjit.simd.memory import FOUR, PAIR, address, load
from priorjit.simd.tracing import (
    FLOAT,
    INTEGER,
    WIDTH,
    Traced,
    each_lane,
    halved,
    interleaved,
    joined,
    unzipped,
)

RECORD = 8  # numbers in a table's record: a polynomial of degree 7


def _unchanging(table: Traced, position: Real, kind: ir.Type = FLOAT) -> Traced:
    """A load that the optimiser may move out of a loop, or repeat rather than keep."""
    number = load(table, position, kind)
    number.value.set_metadata("invariant.load", table.builder.module.add_metadata([]))
    return number


@intrinsic
def constant(typing: Any, table: types.CPointer, position: types.Integer) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _unchanging(Traced(builder, values[0]), Traced(builder, values[1])).value

    return types.float64(table, types.intp), emit


@intrinsic
def integer(typing: Any, table: types.CPointer, position: types.Integer) -> Any:
    """The same for a whole number, which a table holds by its bits."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _unchanging(Traced(builder, values[0]), Traced(builder, values[1]), INTEGER).value

    return types.intp(table, types.intp), emit


def whole(position: Traced) -> Traced:
    """The nearest integer."""
    return (position + 2.0**52).bits() & (2**32 - 1)


@primitive(lambda table, position: table[np.asarray(position).astype(np.intp)])
def gather(table: Real, position: Real) -> Real:
    """`table[position]`, for a position that is a whole float and in range."""
    return each_lane(lambda lane: _unchanging(table, lane), whole(position))


def _starts(table: Traced, position: Traced) -> list[Traced]:
    return [table.wrap(address(table, lane)) for lane in position.lanes()]


def read_record(table: Traced, position: Traced) -> tuple[Traced, ...]:
    """The numbers from an integer position on, loaded in pairs. Those that go unused cost nothing."""
    if not position.is_vector:
        return tuple(_unchanging(table, position + k) for k in range(RECORD))
    starts = _starts(table, position)
    return tuple(v for k in range(0, RECORD, 2) for v in unzipped([load(start, k, PAIR) for start in starts]))


@primitive(
    lambda table, position: tuple(gather(table, position + k) for k in range(RECORD)),
    lambda table, position: types.UniTuple(FLOATS(position), RECORD),
)
def gather_record(table: Real, position: Real) -> Real:
    return read_record(table, whole(position))


def read_polynomial(table: Traced, position: Traced, s: Traced) -> Traced:
    """The record at an integer position, as a polynomial in s.

    Each record is folded in half twice as it lies, so that two numbers and not eight are moved into lanes.
    """
    square = s * s
    fourth = square * square
    if not position.is_vector:
        c = read_record(table, position)
        folded = [multiply_add(c[k + 4], fourth, c[k]) for k in range(4)]
        even, odd = (multiply_add(folded[k + 2], square, folded[k]) for k in (0, 1))
        return multiply_add(odd, s, even)
    fourth, square = fourth.spread(), square.spread()
    starts, pairs = _starts(table, position), []

    def folded_once(lane: int) -> Traced:
        """This lane's record and the next of its parity, side by side."""
        low, high = (joined([load(starts[lane + step], k, FOUR) for step in (0, 2)]) for k in (0, 4))
        return multiply_add(high, fourth.shuffle(fourth, [lane] * 4 + [lane + 2] * 4), low)

    for parity in (0, 1):
        low, high = halved([folded_once(lane) for lane in range(parity, WIDTH, 4)])
        pairs.append(multiply_add(high, square.shuffle(square, [k & ~1 | parity for k in range(WIDTH)]), low))
    even, odd = interleaved(*pairs)
    return multiply_add(odd, s, even)


@primitive(lambda table, position, s: polynomial(s, gather_record(table, position)))
def record_value(table: Real, position: Real, s: Real) -> Real:
    return read_polynomial(table, whole(position), s)
