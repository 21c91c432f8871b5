"""SciPy's BLAS and LAPACK, called from kernels with no return to Python."""

from __future__ import annotations

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from priorjit.simd.tracing import INDEX


def routine(library: str, name: str) -> Any:
    """A function of a tuple of pointers, floats and ints, a letter as its code. It returns the last int.

    Kernels refer to the routine by name, which keeps them cacheable.
    """
    binding.add_symbol(
        f"priorjit_{name}", get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    )

    def typer(typing: Any, arguments: types.BaseTuple) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pointers, last_int = [], None
            for kind, value in zip(arguments, cgutils.unpack_tuple(builder, values[0]), strict=True):
                if isinstance(kind, types.Integer):
                    value = last_int = cgutils.alloca_once_value(builder, builder.trunc(value, INDEX))
                elif isinstance(kind, types.Float):
                    value = cgutils.alloca_once_value(builder, value)
                pointers.append(builder.bitcast(value, cgutils.voidptr_t))
            kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
            builder.call(cgutils.get_or_insert_function(builder.module, kind, f"priorjit_{name}"), pointers)
            return builder.load(last_int)

        return types.int32(arguments), emit

    return intrinsic(typer)
