"""How a posterior's kernel calls a user's likelihood, and how it gives up on a point."""

from __future__ import annotations

from math import inf
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from priorjit.simd.addresses import call_at
from priorjit.simd.inlining import called
from priorjit.simd.memory import FLOAT_POINTER, free_if_allocated, load, release
from priorjit.simd.tracing import FLOAT, INTEGER, Traced

# (block, columns, slopes, their number). The block opens with the likelihood's address, and its data follow.
SIGNATURE = types.float64(FLOAT_POINTER, FLOAT_POINTER, FLOAT_POINTER, types.intp)


@intrinsic
def log_likelihood(typing: Any, block: Any, columns: Any, slopes: Any, count: Any, memory: Any) -> Any:
    """`block` is an address. An exception passes on, once the kernel's `memory` is released."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = builder.inttoptr(values[0], FLOAT.as_pointer())
        code = load(Traced(builder, start), 0, INTEGER).value
        status, value = call_at(context, builder, code, types.float64, SIGNATURE.args, [start, *values[1:4]])
        with cgutils.if_unlikely(builder, status.is_error):
            free_if_allocated(builder, values[4])
            context.call_conv.return_status_propagate(builder, status)
        return value

    return types.float64(types.intp, columns, slopes, types.intp, memory), emit


@called
def all_finite(values: Any, count: int) -> bool:
    found = True
    for k in range(count):
        found &= abs(values[k]) < inf
    return found


@called
def rejected(gradient: Any, memory: Any) -> float:
    for k in range(len(gradient)):
        gradient[k] = 0.0
    release(memory)
    return -inf
