"""A helper and its operands behind a pointer, so that its caller is compiled once for all helpers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin

from priorjit.simd.lanes import Function, Real

_CLOSURE = types.UniTuple(types.voidptr, 2)


def closure(helper: Function, operands: Real, like: Real) -> Any:
    """`helper(x, operands)`, which gives two values, for an x like `like`. It ends with its maker's call."""
    return lambda x: helper(x, operands)


def evaluate(function: Callable[[Real], Any], x: Real) -> tuple[Real, Real]:
    return function(x)


@infer_global(closure)
class _ClosureTyping(AbstractTemplate):
    def generic(self, kinds: tuple[types.Type, ...], keywords: dict[str, Any]) -> Any:
        helper, operands, like = kinds
        self.context.resolve_function_type(helper, (like, operands), {})
        return signature(_CLOSURE, *kinds)


@infer_global(evaluate)
class _EvaluateTyping(AbstractTemplate):
    def generic(self, kinds: tuple[types.Type, ...], keywords: dict[str, Any]) -> Any:
        return signature(types.UniTuple(kinds[1], 2), *kinds)


def _thunk_type(context: Any, like: types.Type) -> ir.FunctionType:
    value = context.get_value_type(like)
    return ir.FunctionType(ir.ArrayType(value, 2), [cgutils.voidptr_t, value])


@lower_builtin(closure, types.Any, types.Any, types.Any)
def _make(context: Any, builder: Any, called: Any, values: list[Any]) -> Any:
    helper, operands, like = called.args
    stored = cgutils.alloca_once_value(builder, values[1])
    thunk = ir.Function(builder.module, _thunk_type(context, like), builder.module.get_unique_name("thunk"))
    thunk.linkage = "internal"
    inner, call = (
        ir.IRBuilder(thunk.append_basic_block()),
        context.typing_context.resolve_function_type(helper, (like, operands), {}),
    )
    given = inner.load(inner.bitcast(thunk.args[0], stored.type))
    pair = context.get_function(helper, call)(inner, [thunk.args[1], given])
    inner.ret(context.cast(inner, pair, call.return_type, types.UniTuple(like, 2)))
    return context.make_tuple(
        builder, _CLOSURE, [builder.bitcast(v, cgutils.voidptr_t) for v in (thunk, stored)]
    )


@lower_builtin(evaluate, types.Any, types.Any)
def _call(context: Any, builder: Any, called: Any, values: list[Any]) -> Any:
    thunk, stored = cgutils.unpack_tuple(builder, values[0])
    return builder.call(
        builder.bitcast(thunk, _thunk_type(context, called.args[1]).as_pointer()), [stored, values[1]]
    )
