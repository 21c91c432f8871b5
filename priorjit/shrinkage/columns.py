"""Compiled work on the columns of a design matrix, which are centred as they are read.

A dense design is (columns as rows, means); a sparse one is (values, rows, starts, means). A residual
has one more entry than there are rows. A sparse column touches only its own rows, so there the
residual is right only up to a constant, and that last entry keeps its sum.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from priorjit.numerics.lanes import inlined

_VECTOR = types.float64[::1]
STORAGE = {
    "float64": types.Tuple([types.float64[:, ::1].copy(readonly=True), _VECTOR]),
    "float32": types.Tuple([types.float32[:, ::1].copy(readonly=True), _VECTOR]),
    "sparse": types.Tuple([types.float64[::1], types.int32[::1], types.int64[::1], _VECTOR]),
}
_POSITIONS = types.intp[::1]
SWEEP_ARGUMENTS = (_POSITIONS, _POSITIONS, _VECTOR, types.float64, *[_VECTOR] * 5)
_OPTIONS = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy", "_nrt": False}


def _by_storage(dense: Callable[..., Any], sparse: Callable[..., Any]) -> Callable[..., Any]:
    @overload(dense, jit_options=_OPTIONS, strict=False)
    def choose(design: Any, *rest: Any) -> Callable[..., Any]:
        return dense if len(design) == 2 else sparse

    return dense


def _dense_dot(design: Any, j: int, residual: np.ndarray) -> float:
    column, mean, total = design[0][j], design[1][j], 0.0
    for i in range(len(column)):
        total += (column[i] - mean) * residual[i]
    return total


def _sparse_dot(design: Any, j: int, residual: np.ndarray) -> float:
    values, rows, starts, means = design
    total = 0.0
    for at in range(starts[j], starts[j + 1]):
        total += values[np.uintp(at)] * residual[np.uintp(rows[np.uintp(at)])]
    return total - means[j] * residual[-1]


def _dense_add(design: Any, j: int, factor: float, residual: np.ndarray) -> None:
    column, mean = design[0][j], design[1][j]
    for i in range(len(column)):
        residual[i] += factor * (column[i] - mean)


def _sparse_add(design: Any, j: int, factor: float, residual: np.ndarray) -> None:
    values, rows, starts, means = design
    for at in range(starts[j], starts[j + 1]):
        residual[np.uintp(rows[np.uintp(at)])] += factor * values[np.uintp(at)]
    residual[-1] += factor * means[j] * (len(residual) - 1)


def _dense_square(design: Any, j: int, length: int) -> float:
    column, mean, total = design[0][j], design[1][j], 0.0
    for i in range(length):
        total += (column[i] - mean) ** 2
    return total


def _sparse_square(design: Any, j: int, length: int) -> float:
    values, _, starts, means = design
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
def sweep(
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
