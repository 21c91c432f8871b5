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
from priorjit.numerics.tracing import FLOAT, INTEGER, WIDTH, Traced, each_lane, from_lanes, select, transposed

FLOAT_POINTER = types.CPointer(types.float64)
_VECTOR = ir.VectorType(FLOAT, WIDTH)
_STACK_FLOATS = 8192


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
    return [select(rows > lane, lane, rows - 1) * width for lane in range(WIDTH)]


def _transfer(to_lanes: bool) -> Any:
    def typer(typing: Any, slots: Any, start: Any, width: Any, rows: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            lanes, memory, columns, count = (Traced(builder, value) for value in values)
            starts = _row_starts(columns, count)

            def move_column(column: Traced) -> None:
                if to_lanes:
                    _store(from_lanes([_load(memory, row + column) for row in starts]), lanes, column)
                else:
                    for row, value in zip(starts, _load(lanes, column, _VECTOR).lanes(), strict=True):
                        _store(value, memory, row + column)

            def move_square(column: Traced) -> None:
                in_memory = [(memory, row + column) for row in starts]
                in_lanes = [(lanes, column + k) for k in range(WIDTH)]
                source, target = (in_memory, in_lanes) if to_lanes else (in_lanes, in_memory)
                square = transposed([_load(*place, _VECTOR) for place in source])
                for vector, place in zip(square, target, strict=True):
                    _store(vector, *place)

            with builder.if_else((columns >= WIDTH).value) as (wide, narrow):
                with wide, cgutils.for_range(builder, ((columns + WIDTH - 1) >> 3).value) as loop:
                    column = Traced(builder, loop.index) * WIDTH
                    move_square(select(column > columns - WIDTH, columns - WIDTH, column))
                with narrow, builder.if_else(((columns == 1) & (count >= WIDTH)).value) as (flat, strided):
                    with flat:
                        source, target = (memory, lanes) if to_lanes else (lanes, memory)
                        _store(_load(source, 0, _VECTOR), target, 0)
                    with strided, cgutils.for_range(builder, columns.value) as loop:
                        move_column(Traced(builder, loop.index))
            return context.get_dummy_value()

        def emit_copy(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            target, source = values[:2] if to_lanes else values[1::-1]
            cgutils.raw_memcpy(builder, target, source, values[2], 8)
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


def _whole(position: Traced) -> Traced:
    return (position + 2.0**52).bits() & (2**32 - 1)


@primitive(lambda table, position: table[np.asarray(position).astype(np.intp)])
def gather(table: Real, position: Real) -> Real:
    """`table[position]`, for a position that is a whole float and in range."""
    return each_lane(lambda lane: _load(table, lane), _whole(position))


@primitive(
    lambda table, position: tuple(gather(table, position + k) for k in range(WIDTH)),
    lambda table, position: types.UniTuple(FLOATS(position), WIDTH),
)
def gather_record(table: Real, position: Real) -> Real:
    """The eight numbers from `position` on: one load for each lane and a transpose, not 64 loads."""
    whole = _whole(position)
    if not whole.is_vector:
        return tuple(_load(table, whole + k) for k in range(WIDTH))
    return tuple(transposed([_load(table, lane, _VECTOR) for lane in whole.lanes()]))
