"""A prior's kernels with its table bound in, for users' own `@njit` code."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numba import carray, types
from numba.extending import overload

from priorjit.kernel.jobs import WRONG_SHAPE
from priorjit.runtime.compiled import JOBS
from priorjit.runtime.program import Program
from priorjit.simd.addresses import address_of
from priorjit.simd.kernel_type import Form, Kernel, has_code, run
from priorjit.simd.memory import release, scratch

if TYPE_CHECKING:
    from priorjit.prior import Prior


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


def call_density(kernel: Any, x: Any) -> float:
    point = plain(x)
    return run(kernel, (point, point))


def call_mapping(kernel: Any, given: Any, out: Any) -> Any:
    result = plain(out)
    status = run(kernel, (plain(given), result))
    copy_back(out, result)
    return status


def call_pullback(kernel: Any, given: Any, weights: Any, out: Any) -> int:
    result = plain(out)
    status = run(kernel, (plain(given), plain(weights), result))
    copy_back(out, result)
    return status


def call_gradient(kernel: Any, x: Any, out: Any) -> int:
    result = plain(out)
    value = run(kernel, (plain(x), result))
    copy_back(out, result)
    return WRONG_SHAPE if np.isnan(value) else 0


def call_jacobian(kernel: Any, u: Any, out: Any) -> int:
    space, memory = scratch(0.0, len(out))
    point, unit, status = plain(u), carray(space, len(out)), 0 if len(out) else WRONG_SHAPE
    for row in range(len(out)):
        for k in range(len(out)):
            unit[k] = k == row
        result = plain(out[row])
        status |= run(kernel, (point, unit, result))
        copy_back(out[row], result)
    release(memory)
    return status


def call_allowed(kernel: Any, x: Any) -> bool:
    if not has_code(kernel):
        return True
    space, memory = scratch(0.0, 1)
    is_allowed = run(kernel, (plain(x), carray(space, 1))) == 0 and space[0] > 0
    release(memory)
    return is_allowed


def bound(program: Program, entry: str, wrapper: Callable[..., Any], recipe: tuple[Any, ...] = ()) -> Kernel:
    """A program's `point` or `batch`, with its table bound in."""
    code = getattr(program, entry)
    (signature,) = code.nopython_signatures
    arrays = signature.args[1:]
    form = Form(wrapper, tuple(array.ndim for array in arrays), signature.return_type, arrays[-1].mutable)
    return Kernel(form, address_of(code), program.table, recipe)


def restored(prior: Prior, name: str) -> Kernel:
    return getattr(prior.kernels, name)


def _kernel(job: str, entry: str, wrapper: Callable[..., Any]) -> cached_property[Kernel]:
    def load(kernels: Kernels) -> Kernel:
        prior = kernels._prior
        if JOBS[job].reads != "columns":
            prior.refuse_constraints()
        return bound(prior.compiled.program(job), entry, wrapper, (restored, (prior, loader.attrname)))

    loader = cached_property(load)
    return loader


class Kernels:
    """Each is compiled on first use, and never raises. It has the same Numba type for every prior.

    One that fills `out` returns 0, or else a status that is not 0: it fills a bad row with NaN, and
    leaves `out` alone if a shape is wrong. A `_batch` takes rows, and runs on the calling thread.
    """

    def __init__(self, prior: Prior) -> None:
        self._prior = prior

    transform = _kernel("transform", "point", call_mapping)
    transform_batch = _kernel("transform", "batch", call_mapping)
    from_normal = _kernel("from_normal", "point", call_mapping)
    from_normal_batch = _kernel("from_normal", "batch", call_mapping)
    inverse = _kernel("inverse", "point", call_mapping)
    inverse_batch = _kernel("inverse", "batch", call_mapping)
    logpdf = _kernel("logpdf", "point", call_density)
    logpdf_batch = _kernel("logpdf", "batch", call_mapping)
    logpdf_and_grad = _kernel("grad_logpdf", "point", call_mapping)
    grad_logpdf = _kernel("grad_logpdf", "point", call_gradient)
    grad_logpdf_batch = _kernel("grad_logpdf", "batch", call_mapping)
    pullback = _kernel("pullback", "point", call_pullback)
    pullback_batch = _kernel("pullback", "batch", call_pullback)
    normal_pullback = _kernel("normal_pullback", "point", call_pullback)
    jacobian = _kernel("pullback", "point", call_jacobian)

    @cached_property
    def allowed(self) -> Kernel:
        prior, recipe = self._prior, (restored, (self._prior, "allowed"))
        if prior.compiled.model.requirements:
            return bound(prior.compiled.program("allowed"), "point", call_allowed, recipe)
        return Kernel(Form(call_allowed, (1, 1), types.intp), 0, np.empty(0), recipe)
