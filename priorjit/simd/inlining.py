"""Helpers with loops, compiled only as far as LLVM's text and then inlined into the kernel.

`register_jitable` would optimise each helper and make machine code for it, then again for each
helper around it. A quadrature inside a solver is five deep, and took three times as long that way.
Most of that text is the same for every prior, so it is kept on disk.
"""

from __future__ import annotations

import base64
import functools
import pickle
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import binding
from numba import types
from numba.core import cgutils, compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from priorjit.runtime.cache import cached_text, digest

Kinds = tuple[types.Type, ...]


class _Unfinished(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Helper(NamedTuple):
    symbol: str
    returns: types.Type
    library: _Unfinished


def _described(kind: types.Type, functions: list[Callable[..., Any]]) -> str:
    """In words that are the same in every process. A function in it is added to the list instead."""
    if isinstance(kind, types.BaseTuple):
        name = kind.instance_class.__qualname__ if isinstance(kind, types.BaseNamedTuple) else ""
        return f"{name}({', '.join(_described(item, functions) for item in kind)})"
    if isinstance(kind, types.Function | types.Dispatcher):
        functions.append(kind.typing_key if isinstance(kind, types.Function) else kind.dispatcher.py_func)
        return "function"
    return str(kind)


def _translated(function: Callable[..., Any], kinds: Kinds, always: bool, symbol: str) -> _Helper:
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.forceinline, flags.error_model = always, "numpy"
    typing, target = cpu_target.typing_context, cpu_target.target_context
    library = _Unfinished(target.codegen(), symbol)
    result = compiler.compile_extra(typing, target, function, kinds, None, flags, {}, library=library)
    library.finalize()
    library.get_function(result.fndesc.mangled_name).name = symbol  # Numba's own has a serial number
    return _Helper(symbol, result.signature.return_type, library)


@functools.cache
def _helper(function: Callable[..., Any], kinds: Kinds, always: bool) -> _Helper:
    functions = [function]
    key = [_described(kind, functions) for kind in kinds]
    key += [f"{one.__module__}.{one.__qualname__}" for one in functions]
    symbol = f"{function.__name__}_{digest(repr(key))}"
    if not all(one.__module__.startswith("priorjit.") for one in functions):  # made for one kernel
        return _translated(function, kinds, always, symbol)

    def stored() -> str:
        _, returns, library = _translated(function, kinds, always, symbol)
        return base64.b64encode(pickle.dumps((returns, library._final_module.as_bitcode()))).decode()

    returns, bitcode = pickle.loads(base64.b64decode(cached_text(symbol, stored)))
    library = _Unfinished(cpu_target.target_context.codegen(), symbol)
    library._final_module, library._finalized = binding.parse_bitcode(bitcode), True
    return _Helper(symbol, returns, library)


def inlined(function: Callable[..., Any], always: bool = True) -> Callable[..., Any]:
    """Make the function callable from kernels. It allocates nothing, and still runs on NumPy arrays."""

    class Typing(AbstractTemplate):
        key = function

        def generic(self, kinds: Kinds, keywords: dict[str, Any]) -> Any:
            kinds = tuple(map(types.unliteral, kinds))
            return _helper(function, kinds, always).returns(*kinds)

    def lower(context: Any, builder: Any, call: Any, values: list[Any]) -> Any:
        symbol, returns, library = _helper(function, call.args, always)
        context.add_linking_libs([library])
        kind = context.call_conv.get_function_type(returns, call.args)
        callee = cgutils.get_or_insert_function(builder.module, kind, symbol)
        return context.call_conv.call_function(builder, callee, returns, call.args, values)[1]  # none raises

    infer_global(function, types.Function(Typing))
    lower_builtin(function, types.VarArg(types.Any))(lower)
    return function


called = functools.partial(inlined, always=False)  # for one that is long, and that a kernel may use often
