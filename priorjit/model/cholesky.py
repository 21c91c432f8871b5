"""The Cholesky factor of a matrix of constants, or of one whose entries are single nodes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from priorjit.language.errors import PriorError
from priorjit.model.graph import Graph, Node, Stage, Value
from priorjit.model.laws import Check
from priorjit.numerics.tolerances import ASYMMETRY, SINGULAR

Factor = list[list[Value]]  # the rows of a lower triangle


def dot(row: Sequence[Value], column: Sequence[Value]) -> Value:
    total: Value = 0.0
    for a, b in zip(row, column, strict=False):
        total = total + a * b
    return total


def factor_of_numbers(matrix: np.ndarray, what: str, strict: bool) -> np.ndarray:
    scale = np.sqrt(abs(np.diag(matrix)))
    if not (abs(matrix - matrix.T) <= ASYMMETRY * np.outer(scale, scale)).all():
        raise PriorError(f"{what} must be symmetric.")
    if strict and scale.all():
        # Rounding lets some singular matrices through the factorisation, with a pivot of pure noise.
        least, largest = np.linalg.eigvalsh(matrix / scale / scale[:, None])[[0, -1]]
        if abs(least) <= SINGULAR * largest:
            hint = "declare the directions that do vary and derive the rest, or add a little to the diagonal."
            raise PriorError(f"{what} must be positive definite, but it is singular.", hint=hint)
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        least = np.linalg.eigvalsh(matrix)[0]
        raise PriorError(f"{what} must be positive definite, but an eigenvalue is {least:.3g}.") from None


def factor_of_nodes(graph: Graph, matrix: np.ndarray, strict: bool) -> tuple[Factor, list[Check]]:
    """With the conditions that the matrix must meet, which the caller must check."""
    factor: Factor = []
    conditions = []
    for i in range(len(matrix)):
        row: list[Value] = []
        for j in range(i):
            if matrix[i, j] is not matrix[j, i]:
                alike = abs(matrix[i, j] - matrix[j, i]) <= ASYMMETRY * abs(matrix[i, j])
                conditions.append(Check(alike, alike, "symmetric"))
            row.append(
                graph.apply("div", 0.0, 0.0)
                if factor[j][j] == 0
                else (matrix[i, j] - dot(row, factor[j])) / factor[j][j]
            )
        rest = matrix[i, i] - dot(row, row)
        # A pivot that is all rounding error means a singular matrix. One of exactly 0 is a limit.
        clear = rest > SINGULAR * i * strict * matrix[i, i]
        conditions.append(Check(clear, (rest >= 0) & (clear | (rest <= 0)), "positive definite"))
        if isinstance(rest, Node) and rest.stage is not Stage.FIXED and strict:
            # Not 0 by that check, where intervals may not show it; so its column is free.
            row.append(graph.elementwise("sqrt", [rest], nonzero=True))
        else:
            row.append(graph.apply("sqrt", rest))
        factor.append(row)
    return factor, conditions
