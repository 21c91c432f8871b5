"""What lets one function be compiled for a point and for a batch, and either be called by its address.

Calling a shared body from two wrappers would do the same, but takes half as long again to compile.
"""

from __future__ import annotations

from types import FunctionType
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from priorjit.numerics.lanes import LANES, Function
from priorjit.numerics.tracing import INTEGER, WIDTH


def renamed(function: Function, name: str) -> Function:
    """A copy under another name, which gives it a cache file of its own."""
    return FunctionType(function.__code__.replace(co_name=name, co_qualname=name), function.__globals__)


@intrinsic
def tiling(typing: Any, given: types.Array) -> Any:
    """Zero in the type that values have, the rows that one of them holds, and the rows in all."""
    is_batch = given.ndim == 2
    result = types.Tuple([LANES if is_batch else types.float64, types.intp, types.intp])

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # Unrolling the kernel's short loops slows both the compiler and the result.
        builder.function.attributes.add("optsize")
        length = builder.extract_value(context.make_array(given)(context, builder, values[0]).shape, 0)
        counts = [INTEGER(WIDTH), length] if is_batch else [INTEGER(1), INTEGER(1)]
        return context.make_tuple(builder, result, [context.get_value_type(result[0])(None), *counts])

    return result(given), emit


@intrinsic
def outcome(typing: Any, status: types.Integer, total: types.Type) -> Any:
    """A batch's status, or a point's log density."""
    is_batch = total == LANES
    signature = (types.intp if is_batch else total)(types.intp, total)
    return signature, lambda context, builder, _, values: values[0 if is_batch else 1]


def address_of(kernel: Any) -> int:
    """Where the machine code of a kernel with one signature starts."""
    (compiled,) = kernel.overloads.values()
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def _call(context: Any, builder: Any, address: Any, result: types.Type, kinds: Any, values: Any) -> Any:
    """A kernel never raises, so there is no error to pass on."""
    kernel = builder.inttoptr(address, context.call_conv.get_function_type(result, kinds).as_pointer())
    return context.call_conv.call_function(builder, kernel, result, kinds, values)[1]


@intrinsic
def call_batch(typing: Any, address: types.Integer, arrays: types.BaseTuple) -> Any:
    """The status of the batch kernel at that address."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call(
            context, builder, values[0], types.intp, tuple(arrays), cgutils.unpack_tuple(builder, values[1])
        )

    return types.intp(types.intp, arrays), emit


_bound_tables: list[np.ndarray] = []  # Numba never unloads the code that points to them


def with_table(kernel: Any, table: np.ndarray) -> Any:
    """An intrinsic that calls the kernel on this table and a tuple of contiguous float64 arrays.

    It goes by address, so a caller neither compiles the kernel again nor can cache it and go stale.
    """
    (called,) = kernel.nopython_signatures
    _bound_tables.append(table)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, start = (
            context.add_dynamic_addr(builder, at, "priorjit")
            for at in (address_of(kernel), table.ctypes.data)
        )
        numbers = context.make_array(called.args[0])(context, builder)
        populate_array(
            numbers, builder.bitcast(start, numbers.data.type), [INTEGER(len(table))], [INTEGER(8)], 8, None
        )
        arguments = [numbers._getvalue(), *cgutils.unpack_tuple(builder, values[0])]
        return _call(
            context, builder, builder.ptrtoint(address, INTEGER), called.return_type, called.args, arguments
        )

    def typer(typing: Any, arrays: types.BaseTuple) -> Any:
        wanted, given = ([kind.ndim for kind in kinds] for kinds in (called.args[1:], arrays))
        if given != wanted or (called.args[-1].mutable and not arrays[-1].mutable):
            raise TypingError(
                f"this kernel takes arrays of {wanted} dimensions, with `out` writable, not {arrays}."
            )
        return called.return_type(arrays), emit

    return intrinsic(typer)
