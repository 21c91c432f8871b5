"""Numba types for eight rows at once, so that one kernel text serves a point and a batch.

Code written with these operators and with `where` in place of `if` runs on a float, on `Lanes`
and, uncompiled, on NumPy arrays.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typeconv import Conversion
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin, lower_cast, models, register_model

from priorjit.simd.inlining import inlined as inlined
from priorjit.simd.tracing import FLAG, FLOAT, WIDTH, Traced, llvm, select

Real = Any  # a float, Lanes, a traced value or a NumPy array
Function = Callable[..., Any]


class Vector(types.Type):
    """WIDTH floats or flags. A scalar converts to one by filling every lane."""

    def __init__(self, name: str, scalar: types.Type) -> None:
        self.scalar = scalar
        super().__init__(name)

    def can_convert_from(self, context: Any, other: types.Type) -> Any:
        family = types.Boolean if self.scalar == types.boolean else (types.Float, types.Integer)
        return Conversion.safe if isinstance(other, family) else None

    def unify(self, context: Any, other: types.Type) -> Vector | None:
        return self if self.can_convert_from(context, other) else None


LANES, MASK = Vector("Lanes", types.float64), Vector("Mask", types.boolean)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(FLAG if kind == MASK else FLOAT, WIDTH))


@lower_cast(types.Number, Vector)
@lower_cast(types.Boolean, Vector)
def _spread(context: Any, builder: Any, source: types.Type, target: Vector, value: Any) -> Any:
    return Traced(builder, context.cast(builder, value, source, target.scalar)).spread().value


def _widest(scalar: types.Type) -> Function:
    vector = MASK if scalar == types.boolean else LANES
    return lambda *kinds: vector if any(isinstance(kind, Vector) for kind in kinds) else scalar


FLOATS, FLAGS = _widest(types.float64), _widest(types.boolean)


def _teach_numba(function: Function, emit: Function, returns: Function, *patterns: tuple[Any, ...]) -> None:
    class Typing(AbstractTemplate):
        key = function

        def generic(self, kinds: tuple[types.Type, ...], keywords: dict[str, Any]) -> Any:
            if patterns and not any(isinstance(kind, Vector) for kind in kinds):
                return None  # an operator on scalars is Numba's own business
            kinds = tuple(types.float64 if isinstance(k, types.Number) else types.unliteral(k) for k in kinds)
            return signature(returns(*kinds), *kinds)

    def lower(context: Any, builder: Any, called: Any, values: list[Any]) -> Any:
        result = emit(*(Traced(builder, value) for value in values))
        if isinstance(result, tuple):
            return context.make_tuple(builder, called.return_type, [part.value for part in result])
        return (result.spread() if isinstance(called.return_type, Vector) else result).value

    infer_global(function, types.Function(Typing))
    for pattern in patterns or [(types.VarArg(types.Any),)]:
        lower_builtin(function, *pattern)(lower)


def primitive(
    on_arrays: Function | None = None, returns: Function = FLOATS
) -> Callable[[Function], Function]:
    """Make a function of traced values callable from kernels, and from Python as `on_arrays`."""

    def decorate(body: Function) -> Function:
        @functools.wraps(body)
        def function(*operands: Real) -> Real:
            is_traced = any(isinstance(operand, Traced) for operand in operands)
            return (body if is_traced or on_arrays is None else on_arrays)(*operands)

        _teach_numba(function, body, returns)
        return function

    return decorate


_PAIRS = [(Vector, Vector), (Vector, types.Float), (types.Float, Vector)]
_PAIRS += [(Vector, types.Boolean), (types.Boolean, Vector)]
for _names, _returns in [("add sub mul truediv", FLOATS), ("and_ or_ xor lt le gt ge eq ne", FLAGS)]:
    for _name in _names.split():
        _operator = getattr(operator, _name)
        _teach_numba(_operator, _operator, _returns, *_PAIRS)
        if _in_place := getattr(operator, "i" + _name.rstrip("_"), None):
            _teach_numba(_in_place, _operator, _returns, *_PAIRS)
for _name, _returns in [("neg", FLOATS), ("abs", FLOATS), ("invert", FLAGS)]:
    _operator = abs if _name == "abs" else getattr(operator, _name)
    _teach_numba(_operator, _operator, _returns, (Vector,))


def _chosen(mask: types.Type, chosen: types.Type, other: types.Type) -> types.Type:
    return (FLAGS if chosen in (MASK, types.boolean) else FLOATS)(mask, chosen, other)


@primitive(np.where, _chosen)
def where(mask: Real, chosen: Real, other: Real) -> Real:
    return select(mask, chosen, other)


def _widest_within(*kinds: types.Type) -> types.Type:
    return FLOATS(
        *(part for kind in kinds for part in (kind if isinstance(kind, types.BaseTuple) else [kind]))
    )


@primitive(lambda x, *company: np.asarray(x, float)[()], _widest_within)  # a Python float raises on 0 / 0
def widened(x: Real, *company: Real) -> Real:
    """x in every lane, if any of its company has lanes. A loop that starts so compiles once, not twice."""
    return x


@primitive(np.any, lambda mask: types.boolean)
def any_lane(mask: Real) -> Real:
    return mask.lane_bits() != 0


@primitive(np.sum, lambda x: types.float64)
def lane_sum(x: Real) -> Real:
    return functools.reduce(operator.add, x.lanes())


@primitive(lambda a, b, c: a * b + c)
def multiply_add(a: Real, b: Real, c: Real) -> Real:
    """Fused where the processor can; nothing relies on that for its accuracy."""
    return llvm("fmuladd", a, b, c)


@primitive()
def maximum(x: Real, floor: Real) -> Real:
    """A NaN in `x` comes through, and one in `floor` is ignored, as in the machine's instruction."""
    return where(x < floor, floor, x)


@primitive()
def minimum(x: Real, ceiling: Real) -> Real:
    return where(x > ceiling, ceiling, x)


@primitive(np.min, lambda x: types.float64)
def lane_least(x: Real) -> Real:
    return functools.reduce(minimum, x.lanes())


@primitive()
def clip(x: Real, low: Real, high: Real) -> Real:
    return minimum(maximum(x, low), high)


@primitive()
def with_coordinate(seen: Real, u: Real) -> Real:
    """Gathers the bits of each u (1 - u), for `all_in_cube`. Without AVX-512 this is quicker than a mask."""
    return (seen.bits() | multiply_add(u, 1.0 - u, 0.0).bits()).from_bits()


@primitive(returns=FLAGS)
def all_in_cube(seen: Real) -> Real:
    """A negative product sets the first bit, and NaN the second."""
    return (seen.bits() >> 62) == 0
