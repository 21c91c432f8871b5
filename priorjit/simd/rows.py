"""The moves between rows in memory and lanes in registers."""

from __future__ import annotations

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from priorjit.simd.lanes import LANES
from priorjit.simd.memory import FOUR, PAIR, VECTOR, load, prefetch, store
from priorjit.simd.tracing import (
    WIDTH,
    Traced,
    from_lanes,
    select,
    unzipped,
    unzipped_fours,
    zipped,
    zipped_fours,
)

_AHEAD = 512  # numbers; the processor's own prefetching falls behind when a row takes long


def _transfer(to_lanes: bool) -> Any:
    def move_column(lanes: Traced, memory: Traced, starts: list[Traced], is_full: bool) -> None:
        if is_full:
            source, target = (memory, lanes) if to_lanes else (lanes, memory)
            store(load(source, 0, VECTOR), target, 0)
        elif to_lanes:
            store(from_lanes([load(memory, row) for row in starts]), lanes, 0)
        else:
            for row, value in zip(starts, load(lanes, 0, VECTOR).lanes(), strict=True):
                store(value, memory, row)

    def move_pair(lanes: Traced, memory: Traced, starts: list[Traced], column: Any) -> None:
        if to_lanes:
            for k, vector in enumerate(unzipped([load(memory, row + column, PAIR) for row in starts])):
                store(vector, lanes, column + k)
        else:
            pairs = zipped(load(lanes, column, VECTOR), load(lanes, column + 1, VECTOR))
            for row, pair in zip(starts, pairs, strict=True):
                store(pair, memory, row + column)

    def move_four(lanes: Traced, memory: Traced, starts: list[Traced], column: int) -> None:
        if to_lanes:
            for k, vector in enumerate(unzipped_fours([load(memory, row + column, FOUR) for row in starts])):
                store(vector, lanes, column + k)
        else:
            fours = zipped_fours([load(lanes, column + k, VECTOR) for k in range(4)])
            for row, four in zip(starts, fours, strict=True):
                store(four, memory, row + column)

    def move(lanes: Traced, memory: Traced, width: Traced, known: int | None, rows: Traced | None) -> None:
        """All lanes, or only `rows` of them. An odd width's last pair overlaps the one before."""
        starts = [width * lane for lane in range(WIDTH)]
        if rows is not None:
            # Lanes past the last row repeat it, so that they hold valid numbers and need no mask.
            starts = [select(rows > lane, row, (rows - 1) * width) for lane, row in enumerate(starts)]
        if known == 1:
            move_column(lanes, memory, starts, rows is None)
        elif known:
            in_fours = known & -4
            for column in range(0, in_fours, 4):
                move_four(lanes, memory, starts, column)
            for column in range(in_fours, known, 2):
                move_pair(lanes, memory, starts, min(column, known - 2))
        else:
            with width.builder.if_else((width > 1).value) as (wide, narrow):
                with wide, cgutils.for_range(width.builder, ((width + 1) >> 1).value) as loop:
                    first = width.wrap(loop.index) * 2
                    move_pair(lanes, memory, starts, select(first > width - 2, width - 2, first))
                with narrow:
                    move_column(lanes, memory, starts, rows is None)

    def typer(typing: Any, slots: Any, start: Any, width: Any, rows: Any) -> Any:
        known = getattr(width, "literal_value", None)

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            lanes, memory, columns, count = (Traced(builder, value) for value in values)
            with builder.if_else((count >= WIDTH).value, likely=True) as (full, partial):
                with full:
                    move(lanes, memory, columns, known, None)
                    for line in range((known or 0) * to_lanes):
                        prefetch(memory, WIDTH * line + _AHEAD)
                with partial:
                    move(lanes, memory, columns, known, count)
            return context.get_dummy_value()

        def emit_copy(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            target, source = (Traced(builder, value) for value in (values[:2] if to_lanes else values[1::-1]))
            for column in range(known or 0):
                store(load(source, column), target, column)
            if not known:
                with cgutils.for_range(builder, values[2]) as loop:
                    # Atomic only to keep LLVM from calling memcpy, which is slow on a few fresh values.
                    value = builder.load_atomic(builder.gep(source.value, [loop.index]), "monotonic", 8)
                    builder.store(value, builder.gep(target.value, [loop.index]))
            return context.get_dummy_value()

        # Numba keeps one lowering for each signature, so a literal stays in it.
        signature = types.none(slots, start, width if known else types.intp, types.intp)
        return signature, emit if slots.dtype == LANES else emit_copy

    return intrinsic(prefer_literal=True)(typer)


# (slots, start, width, rows): between `width` slots and up to WIDTH of the `rows` rows at `start`.
# Slots that are plain floats take one row.
load_rows, store_rows = _transfer(to_lanes=True), _transfer(to_lanes=False)


@intrinsic
def load_column(typing: Any, like: Any, start: Any, width: Any, rows: Any) -> Any:
    """The number at `start` and, if `like` has lanes, those below it in the next of the `rows` rows."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _, memory, columns, count = (Traced(builder, value) for value in values)
        lanes = range(WIDTH if like == LANES else 1)
        starts = [select(count > lane, columns * lane, (count - 1) * columns) for lane in lanes]
        return from_lanes([load(memory, row) for row in starts]).value

    return like(like, start, types.intp, types.intp), emit


@intrinsic
def load_some(typing: Any, start: Any, position: Any, available: Any, filler: Any) -> Any:
    """Up to WIDTH of the `available` floats from `position` on, and `filler` in the other lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, count = builder.gep(values[0], [values[1]]), Traced(builder, values[2])
        lanes = cgutils.alloca_once(builder, VECTOR)
        with builder.if_else((count >= WIDTH).value, likely=True) as (whole, part):
            with whole:
                builder.store(builder.load(builder.bitcast(address, VECTOR.as_pointer()), align=8), lanes)
            with part:
                padded = cgutils.alloca_once(builder, VECTOR)
                builder.store(Traced(builder, values[3]).spread().value, padded)
                cgutils.raw_memcpy(builder, padded, address, count.value, 8)
                builder.store(builder.load(padded), lanes)
        return builder.load(lanes)

    return LANES(start, types.intp, types.intp, types.float64), emit


@intrinsic
def store_some(typing: Any, start: Any, position: Any, available: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, count = builder.gep(values[0], [values[1]]), Traced(builder, values[2])
        with builder.if_else((count >= WIDTH).value, likely=True) as (whole, part):
            with whole:
                builder.store(values[3], builder.bitcast(address, VECTOR.as_pointer()), align=8)
            with part:
                lanes = cgutils.alloca_once_value(builder, values[3])
                cgutils.raw_memcpy(builder, address, lanes, count.value, 8)
        return context.get_dummy_value()

    return types.none(start, types.intp, types.intp, LANES), emit
