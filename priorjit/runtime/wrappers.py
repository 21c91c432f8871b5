"""What stands between a user's arrays and a kernel's machine code. Users' caches name these functions."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import carray, types
from numba.extending import overload

from priorjit.kernel.jobs import WRONG_SHAPE
from priorjit.simd.kernel_type import has_code, run
from priorjit.simd.memory import release, scratch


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
