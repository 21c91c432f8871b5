"""Steps that every mixture kernel takes: loads and stores that stop at an array's end, and its `exp`."""

from __future__ import annotations

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from priorjit.numerics.elementary import _EXP, _LN2, _ROUNDER, polynomial
from priorjit.numerics.lanes import LANES, Real, clip, multiply_add, primitive
from priorjit.numerics.tracing import FLOAT, WIDTH, Traced

_VECTOR = ir.VectorType(FLOAT, WIDTH)


@intrinsic
def load_some(typing: Any, start: Any, position: Any, available: Any, filler: Any) -> Any:
    """Up to WIDTH of the `available` floats from `position` on, and `filler` in the other lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, count = builder.gep(values[0], [values[1]]), Traced(builder, values[2])
        lanes = cgutils.alloca_once(builder, _VECTOR)
        with builder.if_else((count >= WIDTH).value, likely=True) as (whole, part):
            with whole:
                builder.store(builder.load(builder.bitcast(address, _VECTOR.as_pointer()), align=8), lanes)
            with part:
                padded = cgutils.alloca_once(builder, _VECTOR)
                builder.store(Traced(builder, values[3]).spread().value, padded)
                cgutils.raw_memcpy(builder, padded, address, count.value, 8)
                builder.store(builder.load(padded), lanes)
        return builder.load(lanes)

    return LANES(start, types.intp, types.intp, types.float64), emit


@intrinsic
def store_some(typing: Any, start: Any, position: Any, available: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, count = builder.gep(values[0], [values[1]]), Traced(builder, values[2])
        with builder.if_else((count >= WIDTH).value, likely=True) as (whole, part):
            with whole:
                builder.store(values[3], builder.bitcast(address, _VECTOR.as_pointer()), align=8)
            with part:
                lanes = cgutils.alloca_once_value(builder, values[3])
                cgutils.raw_memcpy(builder, address, lanes, count.value, 8)
        return context.get_dummy_value()

    return types.none(start, types.intp, types.intp, LANES), emit


@primitive()
def relative_exp(x: Real) -> Real:
    """exp(x), held at exp(600) and 0 below exp(-709). With no overflow or subnormals, it is much shorter."""
    x = clip(x, -709.2, 600.0)
    rounded = multiply_add(x, 1 / math.log(2), _ROUNDER + 1023)
    twos = rounded - (_ROUNDER + 1023)
    r = multiply_add(twos, -_LN2[1], multiply_add(twos, -_LN2[0], x))
    return polynomial(r, (1.0, 1.0, *_EXP)) * (rounded.bits() << 52).from_bits()
