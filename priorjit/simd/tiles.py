"""The rows that a kernel works on at once. Eight are moved into lanes, and one may stay where it lies."""

from __future__ import annotations

from math import nan
from typing import Any

from priorjit.simd.inlining import inlined
from priorjit.simd.lanes import Real
from priorjit.simd.memory import address_in, advanced, pointer, pointer_like, zero_lanes
from priorjit.simd.plates import load_at, plate_step
from priorjit.simd.records import integer
from priorjit.simd.rows import load_column, load_rows


@inlined
def apart(one: Any, other: Any) -> bool:
    first, second = address_in(pointer(one)), address_in(pointer(other))
    return first + 8 * one.size <= second or second + 8 * other.size <= first


@inlined
def tile_at(room: Any, array: Any, row: int, in_place: bool) -> Any:
    start = advanced(pointer(array), row * array.shape[-1])
    return pointer_like(room, address_in(start)) if in_place else room


@inlined
def loaded_tile(room: Any, array: Any, row: int, rows: int, in_place: bool) -> Any:
    width = array.shape[-1]
    if not in_place:
        load_rows(room, advanced(pointer(array), row * width), width, rows - row)
    return tile_at(room, array, row, in_place)


@inlined
def derived(given: Any, row: int, place: int, free: int, zero: Real) -> Real:
    """A derived column as the caller gave it, or NaN if the rows hold only the free columns."""
    width = given.shape[-1]
    if width == free:
        return zero + nan
    return load_column(zero, advanced(pointer(given), row * width + place), width, given.size // width - row)


@inlined
def derived_along(given: Any, row: int, table: Any, places: int, free: int, turn: Any) -> Real:
    """The same for a plate, whose places the table lists."""
    element, _, zero = turn
    if plate_step(zero) == 1 or given.shape[-1] == free:
        return zero_lanes() + derived(given, row, integer(table, places + element), free, zero)
    return zero_lanes() + load_at(advanced(pointer(given), row * given.shape[-1]), table, places, turn)
