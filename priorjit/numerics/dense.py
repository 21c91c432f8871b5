"""Dense algebra on matrices that vary, and its adjoints. Each is by rows, so Fortran sees its transpose."""

from __future__ import annotations

from typing import Any

from priorjit.simd.fortran import routine
from priorjit.simd.inlining import called
from priorjit.simd.memory import advanced, clear, release, scratch

_gemv, _ger, _trsv, _trmm, _trsm = (
    routine("blas", name) for name in ("dgemv", "dger", "dtrsv", "dtrmm", "dtrsm")
)
_PLAIN, _TRANSPOSED, _UPPER, _LEFT, _RIGHT = map(ord, "NTULR")


@called
def product(out: Any, matrix: Any, vector: Any, rows: int, columns: int) -> None:
    _gemv((_TRANSPOSED, columns, rows, 1.0, matrix, columns, vector, 1, 0.0, out, 1))


@called
def product_adjoints(
    adjoint: Any, out: Any, matrix: Any, vector: Any, rows: int, columns: int, targets: Any
) -> None:
    """`targets` has, for each operand, whether it takes an adjoint and where that is."""
    (of_matrix, to_matrix), (of_vector, to_vector) = targets
    if of_matrix:
        _ger((columns, rows, 1.0, vector, 1, adjoint, 1, to_matrix, columns))
    if of_vector:
        _gemv((_PLAIN, columns, rows, 1.0, matrix, columns, adjoint, 1, 1.0, to_vector, 1))


@called
def solve_lower(out: Any, factor: Any, vector: Any, size: int) -> None:
    for k in range(size):
        out[k] = vector[k]
    _trsv((_UPPER, _TRANSPOSED, _PLAIN, size, factor, size, out, 1))


@called
def solve_lower_adjoints(adjoint: Any, out: Any, factor: Any, vector: Any, size: int, targets: Any) -> None:
    (of_factor, to_factor), (of_vector, to_vector) = targets
    _trsv((_UPPER, _PLAIN, _PLAIN, size, factor, size, adjoint, 1))
    if of_factor:
        _ger((size, size, -1.0, out, 1, adjoint, 1, to_factor, size))
    for k in range(size if of_vector else 0):
        to_vector[k] += adjoint[k]


@called
def cholesky_adjoints(adjoint: Any, factor: Any, matrix: Any, size: int, targets: Any) -> None:
    """The symmetric part of L⁻ᵀ P L⁻¹, with P the lower half of Lᵀ times L's adjoint (Murray 2016)."""
    ((_, to_matrix),) = targets
    half, memory = scratch(0.0, size * size)
    for i in range(size):
        for j in range(size):
            half[i * size + j] = adjoint[i * size + j] if j <= i else 0.0
    _trmm((_RIGHT, _UPPER, _TRANSPOSED, _PLAIN, size, size, 1.0, factor, size, half, size))
    for i in range(size):
        half[i * size + i] *= 0.5
        clear(advanced(half, i * size + i + 1), size - i - 1)
    _trsm((_RIGHT, _UPPER, _TRANSPOSED, _PLAIN, size, size, 1.0, factor, size, half, size))
    _trsm((_LEFT, _UPPER, _PLAIN, _PLAIN, size, size, 0.5, factor, size, half, size))
    for i in range(size):
        for j in range(size):
            to_matrix[i * size + j] += half[i * size + j] + half[j * size + i]
    release(memory)
