"""Calling a user's jitted function by its address, so that one cached kernel serves any such function."""

from __future__ import annotations

import functools
from math import nan
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import NumbaError, TypingError
from numba.extending import is_jitted, overload
from numba.np.unsafe.ndarray import to_fixed_tuple

from priorjit.simd.lanes import Real, primitive
from priorjit.simd.memory import FLOAT_POINTER, pointer
from priorjit.simd.tracing import FLOAT, INTEGER, each_lane

_FUNCTION = ir.FunctionType(FLOAT, [FLOAT, FLOAT.as_pointer()])
_NOT_SLOPES = "its gradient must give one slope for each argument."
_wrappers: list[Any] = []  # a kernel may hold the address of one for as long as the process runs


def _slope_among(slopes: Any, which: int, arguments: Any) -> float:
    raise NotImplementedError


@overload(_slope_among)
def _(slopes, which, arguments):  # type: ignore[no-untyped-def]
    if isinstance(slopes, types.Number) and len(arguments) == 1:
        return lambda slopes, which, arguments: slopes
    if isinstance(slopes, types.BaseTuple) and len(slopes) == len(arguments):
        if isinstance(slopes, types.UniTuple):
            return lambda slopes, which, arguments: slopes[which]
        return lambda slopes, which, arguments: np.array(slopes)[which]
    if isinstance(slopes, types.Array | types.List):
        return lambda slopes, which, arguments: slopes[which] if len(slopes) == len(arguments) else nan
    raise TypingError(_NOT_SLOPES)


def address_of_function(function: Any, gradient: Any, arity: int) -> int:
    """That of `(which, arguments)`: the value for a `which` of 0, and else the slope by that argument.

    An exception gives NaN, since a kernel cannot pass it on.
    """
    for given in (function, gradient or function):
        if not (is_jitted(given) or hasattr(given, "ufunc")):
            raise TypeError(f"it is a plain {type(given).__name__}.")
    slopes = gradient or numba.njit(lambda *arguments: arguments)
    has_slopes = gradient is not None

    def wrapper(which: float, start: Any) -> float:
        arguments = to_fixed_tuple(numba.carray(start, arity), arity)
        try:
            if not which:
                return function(*arguments)
            return _slope_among(slopes(*arguments), int(which) - 1, arguments) if has_slopes else nan
        except Exception:
            return nan

    try:
        _wrappers.append(numba.cfunc(types.float64(types.float64, FLOAT_POINTER))(wrapper))
    except NumbaError as error:
        lines = [line.strip() for line in str(error).splitlines()[1:] if line.strip()]
        raise TypeError(_NOT_SLOPES if _NOT_SLOPES in str(error) else " ".join(lines)[:400]) from None
    return _wrappers[-1].address


@primitive(returns=lambda *kinds: types.float64)
def _call_at(address: Real, which: Real, start: Real) -> Real:
    builder = address.builder
    function = builder.inttoptr(builder.fptoui(address.value, INTEGER), _FUNCTION.as_pointer())
    return address.wrap(builder.call(function, [which.value, start.value]))


def _for_one_lane(address: Real, which: Real, *arguments: Real) -> Real:
    builder = address.builder
    room = cgutils.alloca_once(builder, FLOAT, size=len(arguments))
    for k, argument in enumerate(arguments):
        builder.store(argument.value, builder.gep(room, [INTEGER(k)]))
    return _call_at(address, which, address.wrap(room))


@functools.cache
def _for_rows() -> Any:
    @numba.njit
    def for_rows(rows: np.ndarray, out: np.ndarray) -> None:
        for k in range(len(rows)):
            out[k] = _call_at(rows[k, 0], rows[k, 1], pointer(rows[k, 2:]))

    return for_rows


def _on_arrays(*operands: Real) -> Real:
    rows = np.stack(np.broadcast_arrays(*operands), axis=-1, dtype=float)
    out = np.empty(rows.shape[:-1])
    _for_rows()(np.ascontiguousarray(rows).reshape(-1, len(operands)), out.reshape(-1))
    return out[()]


@primitive(_on_arrays)
def external_slope(address: Real, which: Real, *arguments: Real) -> Real:
    return each_lane(_for_one_lane, address, which, *arguments)


@primitive(lambda address, *arguments: _on_arrays(address, 0.0, *arguments))
def external(address: Real, *arguments: Real) -> Real:
    return each_lane(_for_one_lane, address, 0.0, *arguments)
