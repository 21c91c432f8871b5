"""Calling a kernel by its address, so that the caller does not compile it again."""

from __future__ import annotations

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def address_of(kernel: Any) -> int:
    """Where the machine code of a kernel with one signature starts."""
    (compiled,) = kernel.overloads.values()
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def call_at(context: Any, builder: Any, address: Any, result: types.Type, kinds: Any, values: Any) -> Any:
    """The status and the result of the jitted function at that address."""
    kernel = builder.inttoptr(address, context.call_conv.get_function_type(result, kinds).as_pointer())
    return context.call_conv.call_function(builder, kernel, result, kinds, values)


@intrinsic
def call_batch(typing: Any, address: types.Integer, arrays: types.BaseTuple) -> Any:
    """The status of the batch kernel at that address. It never raises."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = cgutils.unpack_tuple(builder, values[1])
        return call_at(context, builder, values[0], types.intp, tuple(arrays), arguments)[1]

    return types.intp(types.intp, arrays), emit
