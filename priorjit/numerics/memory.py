"""Raw pointers, scratch space, and the moves between rows in memory and lanes in registers.

Pointers rather than arrays: they need no reference counts and compile several times faster.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from priorjit.numerics.lanes import FLOATS, LANES, Real, primitive
from priorjit.numerics.tracing import (
    FLOAT,
    INTEGER,
    WIDTH,
    Traced,
    each_lane,
    from_lanes,
    select,
    unzipped,
    zipped,
)

FLOAT_POINTER = types.CPointer(types.float64)
_VECTOR, _PAIR = ir.VectorType(FLOAT, WIDTH), ir.VectorType(FLOAT, 2)
_STACK_FLOATS = 8192
RECORD = 8  # numbers in a table's record: a polynomial of degree 7


@intrinsic
def pointer(typing: Any, array: types.Array) -> Any:
    """The start of a contiguous array, which the caller must keep alive."""
    if not isinstance(array, types.Array) or array.layout != "C" or array.dtype != types.float64:
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return FLOAT_POINTER(array), emit


@intrinsic
def advanced(typing: Any, start: types.CPointer, count: types.Integer) -> Any:
    return start(start, types.intp), lambda context, builder, _, values: builder.gep(values[0], values[1:])


@intrinsic
def as_integers(typing: Any, start: types.CPointer) -> Any:
    """The same memory read as int64, since one table holds both numbers and positions."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], INTEGER.as_pointer())

    return types.CPointer(types.int64)(start), emit


@intrinsic
def zero_lanes(typing: Any) -> Any:
    return LANES(), lambda *_: _VECTOR(None)


def _heap_function(builder: Any, name: str, result: Any, argument: Any) -> Any:
    return cgutils.get_or_insert_function(builder.module, ir.FunctionType(result, [argument]), name)


@intrinsic
def scratch(typing: Any, like: types.Type, count: types.Integer) -> Any:
    """Room for `count` values of the type of `like`, and a handle for `release`.

    It is on the stack unless it exceeds 64 KB, when the work dwarfs an allocation.
    """
    result = types.Tuple([types.CPointer(like), types.voidptr])

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        size = Traced(builder, values[1]) * (8 * WIDTH if like == LANES else 8) + 64
        with builder.goto_entry_block():  # alloca_once would zero it, which takes seconds to compile
            stack = builder.alloca(ir.ArrayType(FLOAT, _STACK_FLOATS))
        handle = cgutils.alloca_once_value(builder, cgutils.voidptr_t(None))
        large = size > 8 * _STACK_FLOATS
        with builder.if_then(large.value, likely=False):
            allocate = _heap_function(builder, "malloc", cgutils.voidptr_t, INTEGER)
            builder.store(builder.call(allocate, [size.value]), handle)
        heap = builder.load(handle)
        start = builder.select(large.value, heap, builder.bitcast(stack, cgutils.voidptr_t))
        padding = (0 - Traced(builder, builder.ptrtoint(start, INTEGER))) & 63
        start = builder.bitcast(builder.gep(start, [padding.value]), context.get_value_type(result[0]))
        return context.make_tuple(builder, result, [start, heap])

    return result(like, types.intp), emit


@intrinsic
def release(typing: Any, handle: types.RawPointer) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        with builder.if_then(cgutils.is_not_null(builder, values[0]), likely=False):
            builder.call(_heap_function(builder, "free", ir.VoidType(), cgutils.voidptr_t), values)
        return context.get_dummy_value()

    return types.none(handle), emit


def _address(start: Traced, offset: Any, kind: ir.Type = FLOAT) -> ir.Value:
    position = offset.value if isinstance(offset, Traced) else INTEGER(offset)
    return start.builder.bitcast(start.builder.gep(start.value, [position]), kind.as_pointer())


def _load(start: Traced, offset: Any, kind: ir.Type = FLOAT) -> Traced:
    return start.wrap(start.builder.load(_address(start, offset, kind), align=8))


def _store(value: Traced, start: Traced, offset: Any) -> None:
    start.builder.store(value.value, _address(start, offset, value.value.type), align=8)


def _row_starts(width: Traced, rows: Traced) -> list[Traced]:
    """Lanes past the last row repeat it, so that they hold valid numbers and need no mask."""
    last = (rows - 1) * width
    return [select(width * lane < last, width * lane, last) for lane in range(WIDTH)]


def _transfer(to_lanes: bool) -> Any:
    def typer(typing: Any, slots: Any, start: Any, width: Any, rows: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            lanes, memory, columns, count = (Traced(builder, value) for value in values)

            def move_column(starts: list[Traced]) -> None:
                if to_lanes:
                    _store(from_lanes([_load(memory, row) for row in starts]), lanes, 0)
                else:
                    for row, value in zip(starts, _load(lanes, 0, _VECTOR).lanes(), strict=True):
                        _store(value, memory, row)

            def move_pair(starts: list[Traced], column: Traced) -> None:
                if to_lanes:
                    for k, vector in enumerate(
                        unzipped([_load(memory, row + column, _PAIR) for row in starts])
                    ):
                        _store(vector, lanes, column + k)
                else:
                    pairs = zipped(_load(lanes, column, _VECTOR), _load(lanes, column + 1, _VECTOR))
                    for row, pair in zip(starts, pairs, strict=True):
                        _store(pair, memory, row + column)

            with builder.if_else((columns > 1).value) as (wide, narrow):
                with wide:
                    starts = _row_starts(columns, count)
                    with cgutils.for_range(builder, ((columns + 1) >> 1).value) as loop:
                        column = Traced(builder, loop.index) * 2
                        move_pair(starts, select(column > columns - 2, columns - 2, column))
                with narrow, builder.if_else((count >= WIDTH).value) as (full, partial):
                    with full:
                        source, target = (memory, lanes) if to_lanes else (lanes, memory)
                        _store(_load(source, 0, _VECTOR), target, 0)
                    with partial:
                        move_column(_row_starts(columns, count))
            return context.get_dummy_value()

        def emit_copy(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            target, source = values[:2] if to_lanes else values[1::-1]
            with cgutils.for_range(builder, values[2]) as loop:
                # Atomic only to keep LLVM from calling memcpy, which is slow on a few fresh values.
                value = builder.load_atomic(builder.gep(source, [loop.index]), "monotonic", 8)
                builder.store(value, builder.gep(target, [loop.index]))
            return context.get_dummy_value()

        return types.none(slots, start, types.intp, types.intp), emit if slots.dtype == LANES else emit_copy

    return intrinsic(typer)


# (slots, start, width, rows): between `width` slots and up to WIDTH of the `rows` rows at `start`.
# Slots that are plain floats take one row.
load_rows, store_rows = _transfer(to_lanes=True), _transfer(to_lanes=False)


@intrinsic
def load_lanes(typing: Any, start: types.CPointer, position: types.Integer) -> Any:
    """WIDTH consecutive floats."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _load(Traced(builder, values[0]), Traced(builder, values[1]), _VECTOR).value

    return LANES(start, types.intp), emit


@intrinsic
def store_lanes(typing: Any, start: types.CPointer, position: types.Integer, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _store(Traced(builder, values[2]), Traced(builder, values[0]), Traced(builder, values[1]))
        return context.get_dummy_value()

    return types.none(start, types.intp, LANES), emit


def whole(position: Traced) -> Traced:
    return (position + 2.0**52).bits() & (2**32 - 1)


@primitive(lambda table, position: table[np.asarray(position).astype(np.intp)])
def gather(table: Real, position: Real) -> Real:
    """`table[position]`, for a position that is a whole float and in range."""
    return each_lane(lambda lane: _load(table, lane), whole(position))


def read_record(table: Traced, position: Traced, size: int) -> tuple[Traced, ...]:
    """`size` numbers from an integer position on, loaded in pairs. Those that go unused cost nothing."""
    if not position.is_vector:
        return tuple(_load(table, position + k) for k in range(size))
    starts = [table.wrap(_address(table, lane)) for lane in position.lanes()]
    return tuple(v for k in range(0, size, 2) for v in unzipped([_load(start, k, _PAIR) for start in starts]))


@primitive(
    lambda table, position: tuple(gather(table, position + k) for k in range(RECORD)),
    lambda table, position: types.UniTuple(FLOATS(position), RECORD),
)
def gather_record(table: Real, position: Real) -> Real:
    return read_record(table, whole(position), RECORD)
