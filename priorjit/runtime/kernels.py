"""A prior's kernels with its table bound in, for users' own `@njit` code."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numba import carray, njit, types
from numba.extending import overload

from priorjit.codegen.jobs import WRONG_SHAPE
from priorjit.runtime.compiled import JOBS, Compiled
from priorjit.simd.addresses import with_table
from priorjit.simd.memory import release, scratch

_jit = njit(nogil=True, error_model="numpy", forceinline=True)


def plain(array: Any) -> np.ndarray:
    """The array itself if it is contiguous float64, as is usual; else such a copy."""
    return np.ascontiguousarray(array, float)


def _is_plain(kind: Any) -> bool:
    return kind.layout == "C" and kind.dtype == types.float64


@overload(plain, inline="always")
def _plain(array):  # type: ignore[no-untyped-def]
    if _is_plain(array):
        return lambda array: array
    if array.dtype == types.float64:
        return lambda array: np.ascontiguousarray(array)
    return lambda array: np.ascontiguousarray(array).astype(np.float64)


def copy_back(out: np.ndarray, result: np.ndarray) -> None:
    out[...] = result


@overload(copy_back, inline="always")
def _copy_back(out, result):  # type: ignore[no-untyped-def]
    def copy(out, result):  # type: ignore[no-untyped-def]
        for index in np.ndindex(out.shape):
            out[index] = result[index]

    return (lambda out, result: None) if _is_plain(out) else copy


def bound(compiled: Compiled, name: str, kernel: str) -> Any:
    """The named job's `point` or `batch` kernel as a jitted function of its arrays alone."""
    program = compiled.program(name)
    run = with_table(getattr(program, kernel), program.table)

    def density(x: Any) -> float:
        point = plain(x)
        return run((point, point))

    def mapping(given: Any, out: Any) -> Any:
        result = plain(out)
        status = run((plain(given), result))
        copy_back(out, result)
        return status

    def pullback(given: Any, weights: Any, out: Any) -> Any:
        result = plain(out)
        status = run((plain(given), plain(weights), result))
        copy_back(out, result)
        return status

    if program.job.gives == "pullback":
        return _jit(pullback)
    return _jit(density if (program.job.gives, kernel) == ("density", "point") else mapping)


def _kernel(name: str, kernel: str) -> cached_property[Any]:
    def load(kernels: Kernels) -> Any:
        if JOBS[name].reads != "columns":
            kernels._refuse_constraints()
        return bound(kernels._compiled, name, kernel)

    return cached_property(load)


class Kernels:
    """Each is compiled on first use, and never raises.

    One that fills `out` returns 0, or else a status that is not 0: it fills a bad row with NaN, and
    leaves `out` alone if a shape is wrong. A `_batch` takes rows, and runs on the calling thread.
    """

    def __init__(self, compiled: Compiled, refuse_constraints: Callable[[], None]) -> None:
        self._compiled, self._refuse_constraints = compiled, refuse_constraints

    transform, transform_batch = _kernel("transform", "point"), _kernel("transform", "batch")
    from_normal, from_normal_batch = (
        _kernel("from_normal", "point"),
        _kernel("from_normal", "batch"),
    )
    pullback, pullback_batch = _kernel("pullback", "point"), _kernel("pullback", "batch")
    normal_pullback = _kernel("normal_pullback", "point")
    inverse, inverse_batch = _kernel("inverse", "point"), _kernel("inverse", "batch")
    logpdf, logpdf_batch = _kernel("logpdf", "point"), _kernel("logpdf", "batch")
    logpdf_and_grad, grad_logpdf_batch = _kernel("grad_logpdf", "point"), _kernel("grad_logpdf", "batch")

    @cached_property
    def grad_logpdf(self) -> Any:
        both = self.logpdf_and_grad
        return _jit(lambda x, out: WRONG_SHAPE if np.isnan(both(x, out)) else 0)

    @cached_property
    def jacobian(self) -> Any:
        pullback, count = self.pullback, len(self._compiled.model.columns)
        units = np.zeros(2 * count - 1)
        units[count - 1] = 1  # each window of it is a unit vector

        def jacobian(u: Any, out: Any) -> int:
            status = 0 if len(out) == count else WRONG_SHAPE
            for k in range(count if status == 0 else 0):
                status |= pullback(u, units[count - 1 - k : 2 * count - 1 - k], out[k])
            return status

        return _jit(jacobian)

    @cached_property
    def allowed(self) -> Any:
        if not self._compiled.model.requirements:
            return _jit(lambda x: True)
        program = self._compiled.program("allowed")
        run = with_table(program.point, program.table)

        def allowed(x: Any) -> bool:
            space, memory = scratch(0.0, 1)
            is_allowed = run((plain(x), carray(space, 1))) == 0 and space[0] > 0
            release(memory)
            return is_allowed

        return _jit(allowed)
