"""The nodes that read a plate other than element by element: picks, reductions and dense algebra."""

from __future__ import annotations

import math

import numpy as np

from priorjit.functions import intervals
from priorjit.functions.catalogue import FUNCTIONS
from priorjit.functions.function import Interval
from priorjit.model.graph import Node, Stage, Value
from priorjit.model.table import Table


def _witnesses(plate: Node) -> np.ndarray:
    return np.broadcast_to(plate.witness, plate.size or 1)


def take(plate: Value, indices: int | np.ndarray) -> Value:
    """One element, or a plate of the listed ones. A single number stands for a plate that is full of it."""
    if not isinstance(plate, Node) or plate.size is None:
        return plate
    graph, source, listed = plate.graph, plate, np.ravel(indices)
    if source.stage is Stage.FIXED:
        return graph.constant(source.values[listed])
    if np.ndim(indices) and len(listed) == source.size and (listed == np.arange(len(listed))).all():
        return source
    is_single = bool((listed == listed[0]).all())
    picks = float(listed[0]) if is_single else Table(listed.astype(np.int64))

    def make() -> Node:
        return graph.node(
            "take",
            (source, picks),
            source.range,
            size=None if is_single else len(listed),
            witness=float(_witnesses(source)[listed[0]]) if is_single else _witnesses(source)[listed],
            nonzero=source.nonzero,
            total=source.total,
            partly_fixed=source.partly_fixed,
        )

    return graph.remembered(("take", source, picks), make)


def taken_from(node: Node) -> Node:
    """The plate that the node was picked from, or else the node."""
    while node.operation == "take":
        node = node.parents[0]
    return node


def _is_safe(plate: Node, span: Interval) -> bool:
    """Whether a sum of such terms is never inf - inf."""
    return plate.total and not (span[0] == -math.inf and span[1] == math.inf)


def total(plate: Node) -> Node:
    count = float(plate.size or 1)
    span = intervals.of_product(plate.range, (count, count))
    witness = float(_witnesses(plate).sum())
    return plate.graph.remembered(
        ("sum", plate),
        lambda: plate.graph.node("sum", (plate,), span, witness=witness, total=_is_safe(plate, span)),
    )


SCANS = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}


def scan(operation: str, plate: Node) -> Node:
    """The running results of the operation, from the left."""
    function, span, count = FUNCTIONS[operation], plate.range, plate.size or 1
    for _ in range(count.bit_length()):  # each turn covers twice as many elements
        span = intervals.hull(*span, *function.interval(span, span))
    is_analytic = function.kind == "analytic"
    return plate.graph.remembered(
        (f"running {operation}", plate),
        lambda: plate.graph.node(
            f"running {operation}",
            (plate,),
            span,
            size=plate.size,
            witness=SCANS[operation].accumulate(_witnesses(plate)) if is_analytic else math.nan,
            nonzero=plate.nonzero and operation != "add",
            total=plate.total and function.survives_overflow(span, span),
            even=not is_analytic,
            partly_fixed=plate.partly_fixed,
        ),
    )


def product(matrix: Node, vector: Node, is_factor: bool = False) -> Node:
    """A matrix, by rows, times a vector. A Cholesky factor is lower triangular, and can be inverted."""
    columns = vector.size or 1
    rows = (matrix.size or 1) // columns
    term = intervals.of_product(matrix.range, vector.range)
    span = intervals.of_product(term, (float(columns), float(columns)))
    return matrix.graph.node(
        "factor product" if is_factor else "product",
        (matrix, vector),
        span,
        size=rows,
        witness=_witnesses(matrix).reshape(rows, columns) @ _witnesses(vector),
        total=matrix.total and _is_safe(vector, span),
        even=False,
    )


def cholesky(matrix: Node) -> Node:
    """The lower factor by rows, which is NaN unless the matrix is symmetric and positive definite."""
    side = math.isqrt(matrix.size or 1)
    witness = np.tril(
        0.5 + 0.4 * np.sin(matrix.order + np.add.outer(np.arange(side), np.zeros(side)))
    ).ravel()
    return matrix.graph.remembered(
        ("cholesky", matrix),
        lambda: matrix.graph.node(
            "cholesky", (matrix,), intervals.ANYTHING, size=matrix.size, witness=witness, total=False
        ),
    )
