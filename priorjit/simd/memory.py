"""Raw pointers and scratch space.

Pointers rather than arrays: they need no reference counts and compile several times faster.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from priorjit.simd.lanes import LANES
from priorjit.simd.tracing import (
    FLOAT,
    INDEX,
    INTEGER,
    WIDTH,
    Traced,
)

FLOAT_POINTER = types.CPointer(types.float64)
VECTOR, PAIR, FOUR = (ir.VectorType(FLOAT, count) for count in (WIDTH, 2, 4))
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
    return LANES(), lambda *_: VECTOR(None)


def _heap_function(builder: Any, name: str, result: Any, argument: Any) -> Any:
    return cgutils.get_or_insert_function(builder.module, ir.FunctionType(result, [argument]), name)


@intrinsic(prefer_literal=True)
def scratch(typing: Any, like: types.Type, count: types.Integer) -> Any:
    """Room for `count` values of the type of `like`, and a handle for `release`.

    It is on the stack unless it exceeds 64 KB, when the work dwarfs an allocation. With a literal count,
    and indices to match, the optimiser keeps it in registers.
    """
    like = types.unliteral(like)
    result = types.Tuple([types.CPointer(like), types.voidptr])

    def emit_fixed(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        with builder.goto_entry_block():
            stack = builder.alloca(ir.ArrayType(context.get_value_type(like), count.literal_value))
        start = builder.bitcast(stack, context.get_value_type(result[0]))
        return context.make_tuple(builder, result, [start, cgutils.voidptr_t(None)])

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

    if isinstance(count, types.IntegerLiteral):
        return result(like, count), emit_fixed
    return result(like, types.intp), emit


def free_if_allocated(builder: Any, handle: ir.Value) -> None:
    with builder.if_then(cgutils.is_not_null(builder, handle), likely=False):
        builder.call(_heap_function(builder, "free", ir.VoidType(), cgutils.voidptr_t), [handle])


@intrinsic
def release(typing: Any, handle: types.RawPointer) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        free_if_allocated(builder, values[0])
        return context.get_dummy_value()

    return types.none(handle), emit


def address(start: Traced, offset: Any, kind: ir.Type = FLOAT) -> ir.Value:
    position = offset.value if isinstance(offset, Traced) else INTEGER(offset)
    return start.builder.bitcast(start.builder.gep(start.value, [position]), kind.as_pointer())


def load(start: Traced, offset: Any, kind: ir.Type = FLOAT) -> Traced:
    return start.wrap(start.builder.load(address(start, offset, kind), align=8))


def store(value: Traced, start: Traced, offset: Any) -> None:
    start.builder.store(value.value, address(start, offset, value.value.type), align=8)


def prefetch(start: Traced, offset: int) -> None:
    """A hint, which is safe past the end of an array."""
    place, builder = address(start, offset, ir.IntType(8)), start.builder
    kind = ir.FunctionType(ir.VoidType(), [place.type, INDEX, INDEX, INDEX])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [place, INDEX(0), INDEX(3), INDEX(1)])  # a read, into the nearest cache, of data


@intrinsic
def clear(typing: Any, start: types.CPointer, count: types.Integer) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        size = Traced(builder, values[1]) * (8 * WIDTH if start.dtype == LANES else 8)
        cgutils.memset(builder, values[0], size.value, 0)
        return context.get_dummy_value()

    return types.none(start, types.intp), emit


@intrinsic
def address_in(typing: Any, start: types.CPointer) -> Any:
    return types.intp(start), lambda context, builder, _, values: builder.ptrtoint(values[0], INTEGER)


@intrinsic
def pointer_like(typing: Any, like: types.CPointer, place: types.Integer) -> Any:
    """A pointer of the type of `like` to that address."""
    return like(like, types.intp), lambda context, builder, _, values: builder.inttoptr(
        values[1], values[0].type
    )


@intrinsic
def stacked(typing: Any, values: types.BaseTuple, last: types.Type) -> Any:
    """A pointer to the values and then `last`, all of its type. So the loops compile once for any length."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        items = [*zip(cgutils.unpack_tuple(builder, given[0]), values, strict=True), (given[1], last)]
        with builder.goto_entry_block():
            start = builder.alloca(context.get_value_type(last), len(items))
        for position, (item, kind) in enumerate(items):
            slot = cgutils.gep_inbounds(builder, start, position)
            builder.store(context.cast(builder, item, kind, last), slot)
        return start

    return types.CPointer(last)(values, last), emit


@intrinsic
def unstacked(typing: Any, start: types.CPointer, like: types.BaseTuple, last: types.Type) -> Any:
    """As many values from `start` on as `like` has, and then `last`."""
    result = types.UniTuple(start.dtype, len(like) + 1)

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        items = [builder.load(cgutils.gep_inbounds(builder, given[0], k)) for k in range(len(like))]
        return context.make_tuple(builder, result, [*items, given[2]])

    return result(start, like, start.dtype), emit
