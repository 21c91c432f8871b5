"""SciPy's special functions, called from kernels with no return to Python."""

from __future__ import annotations

import functools
import importlib

from llvmlite import binding
from numba.extending import get_cython_function_address

from priorjit.simd.lanes import Function, Real, primitive
from priorjit.simd.tracing import INDEX, call, each_lane

# Cython's name for the float64 version of each function.
_EXPORTS = {
    "gammainc": "gammainc",
    "gammaincc": "gammaincc",
    "betainc": "__pyx_fuse_0betainc",
    "psi": "__pyx_fuse_1psi",
    "i0e": "i0e",
    "i1e": "i1e",
}


def special(name: str) -> Function:
    """`scipy.special.<name>`, imported on its first call so that most priors never pay for it."""
    return lambda *operands: getattr(importlib.import_module("scipy.special"), name)(*operands)


@functools.cache
def bind_scipy() -> None:
    """Tell LLVM the addresses. Kernels refer to them by name, which keeps the kernels cacheable."""
    for name, export in _EXPORTS.items():
        address = get_cython_function_address("scipy.special.cython_special", export)
        binding.add_symbol(f"priorjit_{name}", address)


def from_scipy(name: str) -> Function:
    def one_lane(*operands: Real) -> Real:
        skip_dispatch = operands[0].wrap(INDEX(0))
        return call(f"priorjit_{name}", *operands, skip_dispatch)

    @primitive(special(name))
    def function(*operands: Real) -> Real:
        bind_scipy()
        return each_lane(one_lane, *operands)

    return function
