"""Arithmetic that writes LLVM instructions as it runs, on one float or on a SIMD vector of them.

A function written with these values is unrolled straight into its caller. That vectorises for
certain, which a loop left to the optimiser does not, and costs no Numba compilation of its own.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

WIDTH = 8
FLOAT, INTEGER, FLAG, INDEX = ir.DoubleType(), ir.IntType(64), ir.IntType(1), ir.IntType(32)


def _binary(on_floats: str, on_integers: str, swap: bool = False) -> Callable[[Traced, Any], Traced]:
    def method(self: Traced, other: Any) -> Traced:
        left, right = aligned(other, self) if swap else aligned(self, other)
        emit = getattr(self.builder, on_floats if left.element == FLOAT else on_integers)
        return self.wrap(emit(left.value, right.value))

    return method


def _comparison(symbol: str) -> Callable[[Traced, Any], Any]:
    def method(self: Traced, other: Any) -> Traced:
        left, right = aligned(self, other)
        if left.element != FLOAT:
            return self.wrap(self.builder.icmp_signed(symbol, left.value, right.value))
        compare = self.builder.fcmp_unordered if symbol == "!=" else self.builder.fcmp_ordered
        return self.wrap(compare(symbol, left.value, right.value))

    return method


class Traced:
    """An LLVM value with Python's operators."""

    __array_ufunc__ = None  # so that `numpy_float * traced` comes here

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.value = builder, value
        self.is_vector = isinstance(value.type, ir.VectorType)
        self.element = value.type.element if self.is_vector else value.type

    __add__, __radd__ = _binary("fadd", "add"), _binary("fadd", "add", swap=True)
    __sub__, __rsub__ = _binary("fsub", "sub"), _binary("fsub", "sub", swap=True)
    __mul__, __rmul__ = _binary("fmul", "mul"), _binary("fmul", "mul", swap=True)
    __truediv__, __rtruediv__ = _binary("fdiv", ""), _binary("fdiv", "", swap=True)
    __and__, __or__, __xor__ = _binary("", "and_"), _binary("", "or_"), _binary("", "xor")
    __lshift__, __rshift__ = _binary("", "shl"), _binary("", "lshr")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ["<", "<=", ">", ">="])
    __eq__, __ne__ = _comparison("=="), _comparison("!=")  # type: ignore[assignment]

    def __neg__(self) -> Traced:
        return self.wrap(self.builder.fneg(self.value))

    def __invert__(self) -> Traced:
        return self ^ True

    def __abs__(self) -> Traced:
        return llvm("fabs", self)

    def __bool__(self) -> bool:
        raise TypeError("a traced value has no truth value yet: use where()")

    def wrap(self, value: ir.Value) -> Traced:
        return Traced(self.builder, value)

    def shaped(self, element: ir.Type) -> ir.Type:
        return ir.VectorType(element, WIDTH) if self.is_vector else element

    def bits(self) -> Traced:
        return self.wrap(self.builder.bitcast(self.value, self.shaped(INTEGER)))

    def from_bits(self) -> Traced:
        return self.wrap(self.builder.bitcast(self.value, self.shaped(FLOAT)))

    def spread(self) -> Traced:
        """The same value in every lane."""
        if self.is_vector:
            return self
        empty = ir.VectorType(self.element, WIDTH)(ir.Undefined)
        first = self.wrap(self.builder.insert_element(empty, self.value, INDEX(0)))
        return first.shuffle(first, [0] * WIDTH)

    def shuffle(self, other: Traced, order: list[int]) -> Traced:
        picks = ir.VectorType(INDEX, len(order))(order)
        return self.wrap(self.builder.shuffle_vector(self.value, other.value, picks))

    def lanes(self) -> list[Traced]:
        if not self.is_vector:
            return [self]
        return [self.wrap(self.builder.extract_element(self.value, INDEX(i))) for i in range(WIDTH)]

    def lane_bits(self) -> Traced:
        """A mask as an integer with a bit for each lane."""
        packed = self.builder.bitcast(self.value, ir.IntType(WIDTH if self.is_vector else 1))
        return self.wrap(self.builder.zext(packed, INTEGER))


def from_lanes(lanes: list[Traced]) -> Traced:
    first = lanes[0]
    if len(lanes) == 1:
        return first
    vector = ir.VectorType(first.element, WIDTH)(ir.Undefined)
    for position, lane in enumerate(lanes):
        vector = first.builder.insert_element(vector, lane.value, INDEX(position))
    return first.wrap(vector)


def aligned(*operands: Any) -> list[Traced]:
    """The operands as traced values of one width; a Python number takes the type of its company."""
    model = next(operand for operand in operands if isinstance(operand, Traced))
    convert = float if model.element == FLOAT else int
    traced = [v if isinstance(v, Traced) else model.wrap(model.element(convert(v))) for v in operands]
    return [v.spread() for v in traced] if any(v.is_vector for v in traced) else traced


def call(name: str, *operands: Traced) -> Traced:
    """A call of an external function that returns the type of its first argument."""
    first = operands[0]
    signature = ir.FunctionType(first.value.type, [operand.value.type for operand in operands])
    function = cgutils.get_or_insert_function(first.builder.module, signature, name)
    return first.wrap(first.builder.call(function, [operand.value for operand in operands]))


def llvm(name: str, *operands: Any) -> Traced:
    """A call of one of LLVM's floating-point intrinsics."""
    traced = aligned(*operands)
    lanes = f"v{traced[0].value.type.count}" if traced[0].is_vector else ""
    return call(f"llvm.{name}.{lanes}f64", *traced)


def each_lane(function: Callable[..., Traced], *operands: Any) -> Traced:
    columns = [operand.lanes() for operand in aligned(*operands)]
    return from_lanes([function(*lane) for lane in zip(*columns, strict=True)])


def select(mask: Traced, chosen: Any, other: Any) -> Traced:
    if not isinstance(chosen, Traced) and not isinstance(other, Traced):
        chosen = mask.wrap(FLOAT(float(chosen)))
    chosen, other = aligned(chosen, other)
    if mask.is_vector:
        chosen, other = chosen.spread(), other.spread()
    return mask.wrap(mask.builder.select(mask.value, chosen.value, other.value))


def patched(usual: Traced, mask: Traced, compute: Callable[[], Traced]) -> Traced:
    """`usual`, with `compute()` in the masked lanes. It is laid out as rare, and skipped for none."""
    if not isinstance(mask, Traced):
        return np.where(mask, compute(), usual)  # type: ignore[return-value]
    usual = usual.spread() if mask.is_vector else usual
    builder, before = mask.builder, mask.builder.block
    with builder.if_then((mask.lane_bits() != 0).value, likely=False):
        replaced, inside = select(mask, compute(), usual), builder.block
    merged = builder.phi(usual.value.type)
    merged.add_incoming(usual.value, before)
    merged.add_incoming(replaced.value, inside)
    return usual.wrap(merged)


def joined(vectors: list[Traced]) -> Traced:
    """End to end. Their number is a power of two."""
    while len(vectors) > 1:
        order = list(range(2 * vectors[0].value.type.count))
        vectors = [a.shuffle(b, order) for a, b in zip(vectors[::2], vectors[1::2], strict=True)]
    return vectors[0]


def halved(fours: list[Traced]) -> list[Traced]:
    """Of groups of four numbers end to end: the first two of each, and then the last two."""
    whole = joined(fours)
    starts = range(0, whole.value.type.count, 4)
    return [whole.shuffle(whole, [start + k for start in starts for k in half]) for half in ((0, 1), (2, 3))]


def unzipped(pairs: list[Traced]) -> tuple[Traced, Traced]:
    """The first and the second numbers of a pair from each lane.

    Pairs of even and of odd lanes are joined first, which the loads do for free, so that one
    interleave finishes the job on any processor.
    """
    return interleaved(joined(pairs[::2]), joined(pairs[1::2]))


def unzipped_fours(fours: list[Traced]) -> list[Traced]:
    """The same for four numbers from each lane, with half as many loads."""
    even, odd = halved(fours[::2]), halved(fours[1::2])
    return [*interleaved(even[0], odd[0]), *interleaved(even[1], odd[1])]


def zipped(first: Traced, second: Traced) -> list[Traced]:
    """The reverse of `unzipped`."""
    even, odd = interleaved(first, second)
    return [half.shuffle(half, [lane, lane + 1]) for lane in range(0, WIDTH, 2) for half in (even, odd)]


def zipped_fours(columns: list[Traced]) -> list[Traced]:
    """The reverse of `unzipped_fours`."""
    halves = list(zip(interleaved(*columns[:2]), interleaved(*columns[2:]), strict=True))
    picks = [[lane, lane + 1, WIDTH + lane, WIDTH + lane + 1] for lane in range(0, WIDTH, 2)]
    return [first.shuffle(second, pick) for pick in picks for first, second in halves]


def interleaved(a: Traced, b: Traced) -> tuple[Traced, Traced]:
    low = [lane - 1 + WIDTH if lane % 2 else lane for lane in range(WIDTH)]
    return a.shuffle(b, low), a.shuffle(b, [k + 1 for k in low])
