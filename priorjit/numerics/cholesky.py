"""The Cholesky factor of a matrix that varies. Both are by rows."""

from __future__ import annotations

from math import inf, nan, sqrt
from typing import Any

from priorjit.numerics.tolerances import ASYMMETRY, SINGULAR
from priorjit.simd.fortran import routine
from priorjit.simd.inlining import called
from priorjit.simd.lanes import Real, inlined, multiply_add
from priorjit.simd.memory import advanced, zero_lanes
from priorjit.simd.plates import load, store
from priorjit.simd.tracing import WIDTH

_potrf = routine("lapack", "dpotrf")
_LOWER = ord("L")
_LAPACK_FROM = 700  # rows; below this its blocking costs more than it saves
_BAND = 4  # rows of the transposed factor that are updated together
_TILE = 16  # columns that are transposed together, so that both sides stay in the cache


@inlined
def _multiply_add(sums: Any, weight: float, a: Real, b: Real, c: Real) -> Any:
    return (
        multiply_add(a, weight, sums[0]),
        multiply_add(b, weight, sums[1]),
        multiply_add(c, weight, sums[2]),
    )


@called
def _put(upper: Any, matrix: Any, size: int, row: int, start: int, sums: Any) -> None:
    for k in range(min(3, (size - start + WIDTH - 1) // WIDTH) if row < size else 0):
        turn = start + k * WIDTH, size, 0.0
        store(upper, row * size, load(matrix, row * size, turn) - sums[k], turn)


@inlined
def _take_off_earlier(upper: Any, matrix: Any, size: int, first: int) -> None:
    """A band of the matrix, less what the rows above account for. Twelve sums are in flight.

    Loads may run past the end of an earlier row, into the next, which must be as long as they are.
    """
    whole = 0, WIDTH, 0.0
    for start in range(first, size, 3 * WIDTH):
        s0 = s1 = s2 = s3 = zero_lanes(), zero_lanes(), zero_lanes()
        for k in range(first):
            row = advanced(upper, k * size)
            a, b, c = (
                load(row, start, whole),
                load(row, start + WIDTH, whole),
                load(row, start + 2 * WIDTH, whole),
            )
            s0, s1 = _multiply_add(s0, row[first], a, b, c), _multiply_add(s1, row[first + 1], a, b, c)
            s2, s3 = _multiply_add(s2, row[first + 2], a, b, c), _multiply_add(s3, row[first + 3], a, b, c)
        _put(upper, matrix, size, first, start, s0)
        _put(upper, matrix, size, first + 1, start, s1)
        _put(upper, matrix, size, first + 2, start, s2)
        _put(upper, matrix, size, first + 3, start, s3)


@inlined
def _finish_band(upper: Any, size: int, first: int) -> None:
    for i in range(first, min(first + _BAND, size)):
        row = advanced(upper, i * size)
        for k in range(first, i):
            earlier = advanced(upper, k * size)
            for start in range(first, size, WIDTH):
                turn = start, size, 0.0
                store(row, 0, load(row, 0, turn) - earlier[i] * load(earlier, 0, turn), turn)
        scale = 1.0 / sqrt(row[i])
        for start in range(first, size, WIDTH):
            turn = start, size, 0.0
            store(row, 0, load(row, 0, turn) * scale, turn)


@inlined
def _transposed_factor(upper: Any, matrix: Any, size: int) -> bool:
    """Fills the upper triangle, and leaves rubbish below. A pivot that fails is NaN, or gives False."""
    if size >= _LAPACK_FROM or size < 3 * WIDTH:
        for k in range(size * size):
            upper[k] = matrix[k]
        return _potrf((_LOWER, size, upper, size, 0)) == 0
    for first in range(0, size, _BAND):
        _take_off_earlier(upper, matrix, size, first)
        _finish_band(upper, size, first)
    return True


@called
def cholesky(out: Any, matrix: Any, size: int) -> None:
    """The lower factor, or NaN unless the matrix is symmetric and clearly positive definite."""
    is_sound = _transposed_factor(out, matrix, size)
    for first in range(0, size, _TILE):
        for i in range(first + 1, size):
            for j in range(first, min(first + _TILE, i)):
                below, above = i * size + j, j * size + i
                out[below], out[above] = out[above], 0.0
                is_sound &= abs(matrix[below] - matrix[above]) <= ASYMMETRY * abs(matrix[below])
    for i in range(size):
        is_sound &= SINGULAR * i * matrix[i * size + i] < out[i * size + i] ** 2 < inf
    for k in range(0 if is_sound else size * size):
        out[k] = nan
