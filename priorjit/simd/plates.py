"""A loop along a plate, in which lanes are never idle.

For a batch the lanes are rows, and each turn takes one element. For a point they are neighbouring
elements. So a turn is `(start, count, zero)`, where the type of `zero` says which it is.
Lanes past the end of a plate repeat its last element, so that they hold valid numbers and need no mask.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from priorjit.simd import memory
from priorjit.simd.lanes import LANES, MASK, Real, minimum, primitive, where
from priorjit.simd.memory import VECTOR
from priorjit.simd.tracing import FLOAT, INTEGER, WIDTH, Traced, from_lanes, patched, select

ELEMENTS = 2**24  # more than any plate has


class _Turn:
    def __init__(self, builder: ir.IRBuilder, kind: types.BaseTuple, value: ir.Value) -> None:
        self.builder, self.is_along = builder, kind[2] != LANES
        self.start, self.count = (Traced(builder, builder.extract_value(value, k)) for k in (0, 1))

    def elements(self) -> list[Traced]:
        last = self.count - 1
        return [select(self.start + lane < last, self.start + lane, last) for lane in range(WIDTH)]

    def either(self, full: Callable[[], Traced | None], partial: Callable[[], Traced | None]) -> Any:
        builder, results = self.builder, []
        with builder.if_else((self.start + WIDTH <= self.count).value, likely=True) as branches:
            for branch, emit in zip(branches, (full, partial), strict=True):
                with branch:
                    results.append((emit(), builder.block))
        if results[0][0] is None:
            return None
        merged = builder.phi(VECTOR)
        for result, block in results:
            merged.add_incoming(result.value, block)  # type: ignore[union-attr]
        return merged

    def places(self, table: Traced, at: Traced) -> list[Traced]:
        """The indices for this turn, from the list at that position of the table."""
        return [
            memory.load(table, at + k, INTEGER) for k in (self.elements() if self.is_along else [self.start])
        ]


def _on_turn(result: Callable[..., types.Type]) -> Callable[[Callable[..., Any]], Any]:
    """An intrinsic of up to four operands and then a turn. The body gets the turn first."""

    def decorate(body: Callable[..., Any]) -> Any:
        def typed(*kinds: types.Type) -> Any:
            def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
                operands = [Traced(builder, value) for value in values[:-1]]
                value = body(_Turn(builder, kinds[-1], values[-1]), *operands)
                return context.get_dummy_value() if value is None else getattr(value, "value", value)

            widened = [types.intp if isinstance(kind, types.Integer) else kind for kind in kinds]
            return result(*kinds)(*widened), emit

        typers = {
            2: lambda typing, a, turn: typed(a, turn),
            3: lambda typing, a, b, turn: typed(a, b, turn),
            4: lambda typing, a, b, c, turn: typed(a, b, c, turn),
            5: lambda typing, a, b, c, d, turn: typed(a, b, c, d, turn),
        }
        return intrinsic(typers[body.__code__.co_argcount])

    return decorate


def _loaded(start: types.CPointer, *kinds: types.Type) -> types.Type:
    return start.dtype if kinds[-1][2] == LANES else LANES


def _nothing(*kinds: types.Type) -> types.Type:
    return types.none


def _element(start: Traced, place: Traced) -> Traced:
    return memory.load(start, place, start.value.type.pointee)


@intrinsic
def plate_step(typing: Any, zero: types.Type) -> Any:
    return types.intp(zero), lambda *_: INTEGER(1 if zero == LANES else WIDTH)


@_on_turn(_loaded)
def load(turn: _Turn, start: Traced, offset: Traced) -> Any:
    if not turn.is_along:
        return _element(start, offset + turn.start)
    return turn.either(
        lambda: memory.load(start, offset + turn.start, VECTOR),
        lambda: from_lanes([memory.load(start, offset + k) for k in turn.elements()]),
    )


def _store_each(value: Traced, start: Traced, places: list[Traced]) -> None:
    """Backwards, so that the last element is its own lane's and not that of one past the end."""
    lanes = value.spread().lanes() if places[1:] else [value.spread()]
    for lane, place in zip(lanes[::-1], places[::-1], strict=True):
        memory.store(lane, start, place)


@_on_turn(_nothing)
def store(turn: _Turn, start: Traced, offset: Traced, value: Traced) -> None:
    def in_one_piece() -> None:
        memory.store(value.spread(), start, offset + turn.start)

    if turn.is_along:
        turn.either(in_one_piece, lambda: _store_each(value, start, [offset + k for k in turn.elements()]))
    else:
        in_one_piece()


@_on_turn(_loaded)
def load_at(turn: _Turn, start: Traced, table: Traced, at: Traced) -> Traced:
    return from_lanes([_element(start, place) for place in turn.places(table, at)])


@_on_turn(_nothing)
def store_at(turn: _Turn, start: Traced, table: Traced, at: Traced, value: Traced) -> None:
    _store_each(value, start, turn.places(table, at))


def _live(turn: _Turn, value: Traced) -> Traced:
    value = value.spread()
    if not turn.is_along:
        return value
    lanes = value.wrap(ir.VectorType(INTEGER, WIDTH)(list(range(WIDTH))))
    return value.wrap(turn.either(lambda: value, lambda: select(lanes < turn.count - turn.start, value, 0.0)))


live = _on_turn(lambda *kinds: LANES)(_live)  # the value, with 0 in the lanes past the end


@_on_turn(_nothing)
def add_at(turn: _Turn, start: Traced, table: Traced, at: Traced, value: Traced) -> None:
    """One after another, since an index may repeat."""
    terms = _live(turn, value)
    for term, place in zip(terms.lanes() if turn.is_along else [terms], turn.places(table, at), strict=True):
        memory.store(_element(start, place) + term, start, place)


@primitive()
def check(fault: Real, holds: Real, position: Real) -> Real:
    """The least status so far, now that the step at this position of the table has been checked."""
    return where(holds, fault, minimum(fault, position * ELEMENTS))


@_on_turn(lambda fault, *kinds: fault)
def check_each(turn: _Turn, fault: Traced, holds: Traced, position: Traced) -> Traced:
    builder, failed = turn.builder, ~holds

    def status() -> Traced:
        element = turn.start
        if turn.is_along:
            element += element.wrap(builder.cttz(failed.lane_bits().value, cgutils.true_bit))
        return minimum(fault, fault.wrap(builder.sitofp((position * ELEMENTS + element).value, FLOAT)))

    return patched(fault, failed.lane_bits() != 0 if turn.is_along else failed, status)


def _folding(result: Callable[[types.Type], types.Type], fold: Callable[[Traced], Traced]) -> Any:
    """A function of lanes and `zero`: for a point it folds them, and for a batch they are its rows."""

    def typer(typing: Any, lanes: types.Type, zero: types.Type) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return values[0] if zero == LANES else fold(Traced(builder, values[0])).value

        return result(zero)(lanes, zero), emit

    return intrinsic(typer)


def in_pairs(lanes: Traced) -> Traced:
    sums = lanes.lanes()
    while len(sums) > 1:
        sums = [a + b for a, b in zip(sums[::2], sums[1::2], strict=True)]
    return sums[0]


plate_sum = _folding(lambda zero: zero, in_pairs)
plate_all = _folding(lambda zero: MASK if zero == LANES else types.boolean, lambda m: (~m).lane_bits() == 0)
