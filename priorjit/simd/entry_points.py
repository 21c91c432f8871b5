"""What lets one function be compiled for a point and for a batch.

Calling a shared body from two wrappers would do the same, but takes half as long again to compile.
"""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from priorjit.simd.lanes import LANES, Function
from priorjit.simd.tracing import WIDTH

INTEGER, VECTOR, MATRIX = types.intp, types.float64[::1], types.float64[:, ::1]
POINT, ROWS = VECTOR.copy(readonly=True), MATRIX.copy(readonly=True)


def entry_point(function: Function, name: str, signature: tuple[types.Type, ...], **options: bool) -> Any:
    """A kernel of one signature, which `GeneratedModule.kernel` compiles. It allocates no arrays."""
    # For one point, releasing the GIL would be a tenth of the call.
    is_batch = any(getattr(kind, "ndim", 0) == 2 for kind in signature)
    kernel = njit(error_model="numpy", **{"_nrt": False, "nogil": is_batch, **options})(
        renamed(function, name)
    )
    kernel.signature = signature
    return kernel


def without_gil(function: Function, name: str, signature: tuple[types.Type, ...]) -> Any:
    """For one point that may take long, since it calls a user's code."""
    return entry_point(function, name, signature, nogil=True)


def renamed(function: Function, name: str) -> Function:
    """A copy under another name, which gives it a cache file of its own."""
    return FunctionType(function.__code__.replace(co_name=name, co_qualname=name), function.__globals__)


def threaded(function: Function, signature: tuple[types.Type, ...]) -> Any:
    """The kernel `parallel`, which may use `prange`."""
    return entry_point(function, "parallel", signature, parallel=True, _nrt=True)


def _with_lanes(has_lanes: bool) -> Callable[[Function], Function]:
    return lambda function: FunctionType(function.__code__, {**function.__globals__, "IN_LANES": has_lanes})


in_lanes, one_at_a_time = _with_lanes(True), _with_lanes(False)  # copies that differ in that one global


@intrinsic(prefer_literal=True)
def tiling(typing: Any, given: types.Array, has_lanes: types.BooleanLiteral) -> Any:
    """Zero in the type that values have, the rows that one of them holds, and the rows in all."""
    result = types.Tuple([LANES if has_lanes.literal_value else types.float64, types.intp, types.intp])

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # Unrolling the kernel's short loops slows both the compiler and the result.
        builder.function.attributes.add("optsize")
        length = builder.extract_value(context.make_array(given)(context, builder, values[0]).shape, 0)
        counts = [
            ir.IntType(64)(WIDTH if result[0] == LANES else 1),
            length if given.ndim == 2 else length.type(1),
        ]
        return context.make_tuple(builder, result, [context.get_value_type(result[0])(None), *counts])

    return result(given, has_lanes), emit


@intrinsic
def outcome(typing: Any, status: types.Integer, total: types.Type, given: types.Array) -> Any:
    """A batch's status, or a point's log density."""
    is_batch = given.ndim == 2
    signature = (types.intp if is_batch else total)(types.intp, total, given)
    return signature, lambda context, builder, _, values: values[0 if is_batch else 1]
