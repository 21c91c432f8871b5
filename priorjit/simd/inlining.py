"""Helpers with loops, compiled only as far as LLVM's text and then inlined into the kernel.

`register_jitable` would optimise each helper and make machine code for it, then again for each
helper around it. A quadrature inside a solver is five deep, and took three times as long that way.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin


class _Unfinished(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@functools.cache
def _compiled(function: Callable[..., Any], kinds: tuple[types.Type, ...], always: bool) -> Any:
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.forceinline, flags.error_model = always, "numpy"
    typing, target = cpu_target.typing_context, cpu_target.target_context
    library = _Unfinished(target.codegen(), function.__name__)
    return compiler.compile_extra(typing, target, function, kinds, None, flags, {}, library=library)


def inlined(function: Callable[..., Any], always: bool = True) -> Callable[..., Any]:
    """Make the function callable from kernels. It allocates nothing, and still runs on NumPy arrays."""

    class Typing(AbstractTemplate):
        key = function

        def generic(self, kinds: tuple[types.Type, ...], keywords: dict[str, Any]) -> Any:
            return _compiled(function, tuple(map(types.unliteral, kinds)), always).signature

    def lower(context: Any, builder: Any, call: Any, values: list[Any]) -> Any:
        result = _compiled(function, call.args, always)
        context.add_linking_libs([result.library])
        return context.call_internal_no_propagate(builder, result.fndesc, call, values)[1]  # none raises

    infer_global(function, types.Function(Typing))
    lower_builtin(function, types.VarArg(types.Any))(lower)
    return function


called = functools.partial(inlined, always=False)  # for one that is long, and that a kernel may use often
