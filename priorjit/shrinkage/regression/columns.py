"""Compiled work on the columns of a design matrix, which are centred as they are read.

A dense design is (columns as rows, means, loadings); a sparse one is (values, rows, starts, means,
loadings). A sparse column touches only its own rows, and no column is cleared of the covariates, so a
residual is right only up to a constant and a sum of covariates. After its rows it therefore keeps its own
sum, and its coordinates in the covariates' basis; `loadings` are the columns' coordinates.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import from_dtype, types
from numba.extending import overload

from priorjit.runtime.fixed_kernels import fixed_kernel
from priorjit.simd.lanes import inlined

_VECTOR = types.float64[::1]
_MATRIX = types.float64[:, ::1]
# X is read in its own type if it has one of these.
TYPES = ("float64", "float32", "int8", "uint8", "int16", "bool")
STORAGE = {}
for _name in TYPES:
    _value = from_dtype(np.dtype(_name))
    STORAGE[_name] = types.Tuple([_value[:, ::1].copy(readonly=True), _VECTOR, _MATRIX])
    STORAGE[f"sparse_{_name}"] = types.Tuple(
        [_value[::1], types.int32[::1], types.int64[::1], _VECTOR, _MATRIX]
    )
_POSITIONS = types.intp[::1]
SWEEP_ARGUMENTS = (_POSITIONS, _POSITIONS, _VECTOR, types.float64, *[_VECTOR] * 5)
GIBBS_ARGUMENTS = (
    *(_POSITIONS, _VECTOR, types.float64, types.float64, _VECTOR, _VECTOR),
    types.Tuple([_POSITIONS, types.intp[:, ::1], _VECTOR, _MATRIX, _MATRIX]),
    *(_VECTOR, _VECTOR, _POSITIONS, _VECTOR),
)
_OPTIONS = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy", "_nrt": False}


def sweep_signature(storage: str) -> tuple[types.Type, ...]:
    return STORAGE[storage], *SWEEP_ARGUMENTS


def gibbs_signature(storage: str) -> tuple[types.Type, ...]:
    return STORAGE[storage], *GIBBS_ARGUMENTS


def _by_storage(dense: Callable[..., Any], sparse: Callable[..., Any]) -> Callable[..., Any]:
    @overload(dense, jit_options=_OPTIONS, strict=False)
    def choose(design: Any, *rest: Any) -> Callable[..., Any]:
        return dense if len(design) == 3 else sparse

    return dense


@inlined
def _along_covariates(loadings: Any, j: int, residual: np.ndarray) -> float:
    first, total = len(residual) - loadings.shape[1], 0.0
    for k in range(loadings.shape[1]):
        total += loadings[j, k] * residual[first + k]
    return total


@inlined
def _add_loadings(loadings: Any, j: int, factor: float, residual: np.ndarray) -> None:
    first = len(residual) - loadings.shape[1]
    for k in range(loadings.shape[1]):
        residual[first + k] += factor * loadings[j, k]


def _dense_dot(design: Any, j: int, residual: np.ndarray) -> float:
    column, mean, total = design[0][j], design[1][j], 0.0
    for i in range(len(column)):
        total += (column[i] - mean) * residual[i]
    return total - _along_covariates(design[2], j, residual)


def _sparse_dot(design: Any, j: int, residual: np.ndarray) -> float:
    values, rows, starts, means, loadings = design
    total = 0.0
    for at in range(starts[j], starts[j + 1]):
        total += values[np.uintp(at)] * residual[np.uintp(rows[np.uintp(at)])]
    return total - means[j] * residual[-1 - loadings.shape[1]] - _along_covariates(loadings, j, residual)


def _dense_add(design: Any, j: int, factor: float, residual: np.ndarray) -> None:
    column, mean = design[0][j], design[1][j]
    for i in range(len(column)):
        residual[i] += factor * (column[i] - mean)
    _add_loadings(design[2], j, factor, residual)


def _sparse_add(design: Any, j: int, factor: float, residual: np.ndarray) -> None:
    values, rows, starts, means, loadings = design
    for at in range(starts[j], starts[j + 1]):
        residual[np.uintp(rows[np.uintp(at)])] += factor * values[np.uintp(at)]
    length = len(residual) - 1 - loadings.shape[1]
    residual[length] += factor * means[j] * length
    _add_loadings(loadings, j, factor, residual)


def _dense_square(design: Any, j: int, length: int) -> float:
    column, mean, total = design[0][j], design[1][j], 0.0
    for i in range(length):
        total += (column[i] - mean) ** 2
    return total


def _sparse_square(design: Any, j: int, length: int) -> float:
    values, _, starts, means, _ = design
    total = (length - (starts[j + 1] - starts[j])) * means[j] ** 2
    for at in range(starts[j], starts[j + 1]):
        total += (values[at] - means[j]) ** 2
    return total


dot, add = _by_storage(_dense_dot, _sparse_dot), _by_storage(_dense_add, _sparse_add)
square = _by_storage(_dense_square, _sparse_square)


@inlined
def soft_threshold(estimate: float, error: float, table: Any, work: Any) -> float:
    """The lasso's shrinkage, by one standard error."""
    return max(estimate - error, 0.0) + min(estimate + error, 0.0)


@inlined
def ascent_sweep(
    shrink: Any,
    design: Any,
    columns: np.ndarray,
    order: np.ndarray,
    norms: np.ndarray,
    sigma: float,
    table: Any,
    work: Any,
    theta: np.ndarray,
    coef: np.ndarray,
    residual: np.ndarray,
) -> None:
    """One round of coordinate ascent; `shrink` is a generated posterior mean, or the lasso's rule."""
    for j in order:
        theta[j] = coef[j] + dot(design, columns[j], residual) / (norms[j] * norms[j])
        shrunk = shrink(theta[j], sigma / norms[j], table, work)
        if shrunk != coef[j]:
            add(design, columns[j], coef[j] - shrunk, residual)
            coef[j] = shrunk


@inlined
def times(design: Any, which: np.ndarray, coef: np.ndarray, out: np.ndarray) -> None:
    for j in range(len(which)):
        if coef[j] != 0.0:
            add(design, which[j], coef[j], out)


@inlined
def transposed_times(design: Any, which: np.ndarray, residual: np.ndarray, out: np.ndarray) -> None:
    for j in range(len(which)):
        out[j] = dot(design, which[j], residual)


@inlined
def squares(design: Any, length: int, out: np.ndarray) -> None:
    for j in range(len(out)):
        out[j] = square(design, j, length)


@inlined
def gram(design: Any, which: np.ndarray, column: np.ndarray, out: np.ndarray) -> None:
    for j in range(len(which)):
        for i in range(len(column)):
            column[i] = 0.0
        add(design, which[j], 1.0, column)
        for k in range(j + 1):
            out[j, k] = out[k, j] = dot(design, which[k], column)


@inlined
def lasso(
    design: Any,
    which: Any,
    order: Any,
    norms: Any,
    penalty: float,
    table: Any,
    work: Any,
    theta: Any,
    coef: Any,
    residual: Any,
) -> None:
    ascent_sweep(soft_threshold, design, which, order, norms, penalty, table, work, theta, coef, residual)


_KERNELS = {
    "times": (times, (_POSITIONS, _VECTOR, _VECTOR)),
    "transposed_times": (transposed_times, (_POSITIONS, _VECTOR, _VECTOR)),
    "squares": (squares, (types.intp, _VECTOR)),
    "gram": (gram, (_POSITIONS, _VECTOR, _MATRIX)),
    "lasso": (lasso, SWEEP_ARGUMENTS),
}


@functools.cache
def kernel(storage: str, name: str) -> Callable[..., Any]:
    function, arguments = _KERNELS[name]
    return fixed_kernel(function, (STORAGE[storage], *arguments))
