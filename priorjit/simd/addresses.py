"""Calling a kernel by its address, so that the caller does not compile it again."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.extending import intrinsic

from priorjit.simd.tracing import INTEGER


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

    The addresses keep a caller from being cached, so it cannot go stale.
    """
    from numba.np.arrayobj import populate_array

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
