"""What lets a user's jitted likelihood be called from a sampler's own threads, with data of its own."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numba import njit, types
from numba.core import callconv, cgutils
from numba.extending import intrinsic

from priorjit.simd.kernel_type import borrowed


def _place(context: Any, builder: Any, array_kind: types.Array, array: Any, kind: types.Type) -> Any:
    start = context.make_array(array_kind)(context, builder, array).data
    return builder.bitcast(start, context.get_value_type(kind).as_pointer())


@intrinsic
def size_of(typing: Any, value: types.Type) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.get_constant(types.intp, context.get_abi_sizeof(context.get_value_type(value)))

    return types.intp(value), emit


@intrinsic
def lend(typing: Any, value: types.Type, table: types.Array) -> Any:
    """Writes the value to the table. Python must keep the objects that it came from alive."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(
            borrowed(context, builder, value, values[0]), _place(context, builder, table, values[1], value)
        )
        return context.get_dummy_value()

    return types.none(value, table), emit


def borrower(kind: types.Type) -> Any:
    """An intrinsic that reads a value of this type from the table to which it was lent."""

    def typer(typing: Any, table: types.Array) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value = borrowed(
                context, builder, kind, builder.load(_place(context, builder, table, values[0], kind))
            )
            context.nrt.incref(builder, kind, value)
            return value

        return kind(table), emit

    return intrinsic(typer)


def _divided_by_zero(context: Any, builder: Any, status: Any) -> Any:
    """Numba's own `except` cannot tell one exception from another, so this asks Python."""
    answer, python = cgutils.alloca_once_value(builder, cgutils.false_bit), context.get_python_api(builder)
    with builder.if_then(status.is_user_exc):
        dynamic = builder.extract_value(builder.load(status.excinfoptr), callconv.ALLOC_FLAG_IDX)
        with builder.if_then(cgutils.is_null(builder, dynamic)):
            lock = python.gil_ensure()
            exception = python.unserialize(status.excinfoptr)  # its class, its arguments and its place
            kind = python.tuple_getitem(exception, 0)
            wanted = python.get_c_object("PyExc_ZeroDivisionError")
            builder.store(builder.icmp_unsigned("==", kind, wanted), answer)
            python.decref(exception)
            python.gil_release(lock)
    return builder.load(answer)


@njit(no_cpython_wrapper=True)
def _number(function: Any, arguments: Any) -> float:
    return np.float64(float(function(*arguments)))


@intrinsic
def guarded(typing: Any, function: types.Dispatcher, arguments: types.BaseTuple) -> Any:
    """The number that a function returns, or -inf if it divides by zero. Other exceptions pass on."""
    _number.compile((function, arguments))
    compiled = _number.overloads[function, arguments]

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        context.add_linking_libs([compiled.library])
        status, result = context.call_internal_no_propagate(
            builder, compiled.fndesc, compiled.signature, values
        )
        with cgutils.if_unlikely(builder, status.is_error):
            is_other = builder.not_(_divided_by_zero(context, builder, status))
            with builder.if_then(is_other):
                context.call_conv.return_status_propagate(builder, status)
        return builder.select(status.is_error, result.type(-math.inf), result)

    return types.float64(function, arguments), emit
