"""Picking from an array: by numbers, slices, lists of indices, a loop's index, or a discrete parameter."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from priorjit.language.errors import MOST_COLUMNS, MOST_DIMENSIONS, TOO_MANY_DIMENSIONS, PriorError
from priorjit.model.arrays import Arrays, as_listed, as_view, is_fixed, rearranged, rows_of
from priorjit.model.graph import Node, witness_of
from priorjit.model.laws import MOST_PARTS
from priorjit.model.plates import taken_from
from priorjit.model.views import Array, Result, View, holds_objects, is_fixed_array, items_of, shape_of

Index: TypeAlias = "Result | slice"


def whole_number(value: object, what: str) -> int:
    if not isinstance(value, float) or value % 1 != 0:
        raise PriorError(f"{what} must be a constant whole number.")
    return int(value)


def checked_shape(size: Result, what: str) -> tuple[int, ...]:
    """From one length or a list of them."""
    if len(shape_of(size)) > 1 or 0 in shape_of(size):
        raise PriorError(f"{what} must be a length, or a list of lengths.")
    if math.prod(shape_of(size)) > MOST_DIMENSIONS:
        raise PriorError(TOO_MANY_DIMENSIONS, hint=f"{what} is a length, or a list of lengths.")
    shape = tuple(whole_number(length, what) for length in items_of(size))
    if min(shape) < 0 or math.prod(filter(None, shape)) > MOST_COLUMNS:
        raise PriorError(f"{what} must be from 0 to its limit of {MOST_COLUMNS:,} numbers in all.")
    return shape


def whole_numbers(value: Index, what: str) -> np.ndarray:
    """Of a constant: one number, a number for each turn, or an array."""
    if isinstance(value, slice | View) or not (is_fixed(value) or is_fixed_array(value)):
        raise PriorError(f"{what} must be a constant whole number.")
    numbers = np.asarray(value if isinstance(value, np.ndarray) else witness_of(value))
    if not (numbers % 1 == 0).all():
        raise PriorError(f"{what} must be a constant whole number.")
    return np.clip(numbers, -(2.0**62), 2.0**62).astype(np.int64)


def _within(index: Index, length: int) -> np.ndarray:
    if isinstance(index, np.ndarray) and index.dtype == bool:
        if index.shape != (length,):
            raise PriorError(
                f"a mask needs one condition for each of {length} entries, but its shape is {index.shape}."
            )
        return np.flatnonzero(index)
    numbers = whole_numbers(index, "an index")
    for number in numbers[(numbers < 0) | (numbers >= length)][:1]:
        raise PriorError(f"the index {number} is outside 0 to {length - 1}.")
    return numbers


def _chosen(arrays: Arrays, options: Array, index: Node) -> Result:
    """The entry that a discrete parameter picks."""
    draw = taken_from(index).draw
    if not (draw and draw.law.whole and 0 <= index.range[0] <= index.range[1] < len(options) <= MOST_PARTS):
        hint = f"a discrete parameter can index a list of up to {MOST_PARTS} that covers its values."
        raise PriorError("an index must be a constant whole number.", hint=hint)
    entries = rows_of(options)
    value = entries[0]
    for position, entry in enumerate(entries[1:], 1):
        value = arrays.apply("where", index >= position, entry, value)
    return value


def _moved_first(array: Array, axes: Sequence[int]) -> Array:
    return as_listed(rearranged(array, lambda a: np.moveaxis(a, axes, range(len(axes))))) if axes else array


def indexed(arrays: Arrays, value: Result, indices: Sequence[Index]) -> Result:
    """Constant indices act as in NumPy, but that a negative one is an error."""
    if not indices:
        return value
    if not isinstance(value, np.ndarray | View) or len(indices) > value.ndim:
        raise PriorError("this has more indices than the value has dimensions.")
    nodes = {axis: index for axis, index in enumerate(indices) if isinstance(index, Node)}
    by_turn = [axis for axis, index in nodes.items() if is_fixed(index)]
    drawn = [axis for axis in nodes if axis not in by_turn]
    turns = tuple(_within(nodes[axis], value.shape[axis]) for axis in by_turn)
    key = [
        index if isinstance(index, slice) else _within(index, value.shape[axis])[()]
        for axis, index in enumerate(indices)
        if axis not in nodes
    ]
    lists = [part for part in key if isinstance(part, np.ndarray)]
    if lists and nodes:
        raise PriorError("a list of indices cannot stand beside an index that varies.", hint="index twice.")
    try:
        picked = np.broadcast_shapes(*(part.shape for part in lists))
    except ValueError:
        shapes = " and ".join(str(part.shape) for part in lists)
        raise PriorError(f"these lists of indices do not match in size: {shapes}.") from None
    if lists:
        others = [0 if isinstance(part, np.ndarray) else part for part in key]
        each = np.broadcast_to(0, value.shape)[tuple(others)].size if value.size else 0
        arrays.graph.spend(math.prod(picked) * each / 100)

    leading = [slice(None)] * len(nodes)
    result = rearranged(_moved_first(value, by_turn + drawn), lambda a: a[(*leading, *key)])
    if turns:
        array = as_view(arrays.graph, result) if holds_objects(result) else as_listed(result)
        arrays.graph.spend(len(turns[0]) * array.size / np.prod(array.shape[: len(turns)]) / 100)
        result = arrays.by_turn(as_listed(rearranged(array, lambda a: a[turns])))
    for axis in drawn:
        result = _chosen(arrays, as_listed(result), nodes[axis])
    return result
