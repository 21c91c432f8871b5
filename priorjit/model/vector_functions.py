"""The functions of whole lists and matrices. Each is one record, in terms of simpler operations."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from priorjit.language.errors import PriorError
from priorjit.model import plates
from priorjit.model.arrays import Arrays, as_array, as_listed, rearranged
from priorjit.model.cholesky import factor_of_nodes, factor_of_numbers
from priorjit.model.graph import ELEMENTS_PER_OPERATION, Node
from priorjit.model.indexing import checked_shape, whole_number
from priorjit.model.views import Array, Result, View, is_fixed_array, shape_of, unrolled
from priorjit.simd.bindings import special
from priorjit.simd.elementary import HUGE


@dataclass(frozen=True)
class VectorFunction:
    arguments: str  # their names. "*values" is one list, or any number of values
    value: Callable[..., Result]  # of (arrays, *operands)
    on_numbers: Callable[..., Any]  # the same in NumPy, which gives the Python form its shapes
    summary: str

    @property
    def arity(self) -> int | None:
        return None if self.arguments.startswith("*") else len(self.arguments.split())


def _listed(name: str, value: Result, dimensions: int | None = None) -> Array:
    if not isinstance(value, np.ndarray | View) or dimensions not in (None, value.ndim):
        wanted = "a matrix" if dimensions == 2 else "a list" if dimensions is None else "a list of numbers"
        found = f", but the shape here is {shape}" if (shape := shape_of(value)) else ""
        raise PriorError(f"{name} needs {wanted}{found}.")
    return value


def _reduction(name: str, operation: str, word: str) -> VectorFunction:
    def value(arrays: Arrays, *operands: Result) -> Result:
        (first, *others), count = operands, len(operands)
        if others or not isinstance(first, np.ndarray | View):
            total = arrays.folded(operation, operands)
        elif (count := first.size) or name == "sum":
            total = arrays.reduced(operation, first)
        else:
            raise PriorError(f"{name} of an empty list is undefined.")
        return arrays.apply("div", total, float(count)) if name == "mean" else total

    summary = f"The {word} of one list, or of several arguments element by element."
    return VectorFunction("*values", value, getattr(np, name), summary)


def _shape(arrays: Arrays, name: str, size: Result) -> tuple[int, ...]:
    shape = checked_shape(size, f"the size in {name}")
    arrays.graph.spend(math.prod(shape) / ELEMENTS_PER_OPERATION)
    return shape


def _count(arrays: Arrays, name: str, size: Result, dimensions: int = 1) -> int:
    """The length of each side."""
    return _shape(arrays, name, np.full(dimensions, float(whole_number(size, f"the size in {name}"))))[0]


def _filled(name: str, number: float) -> VectorFunction:
    def value(arrays: Arrays, size: Result) -> Result:
        return np.full(_shape(arrays, name, size), number)

    return VectorFunction(
        "shape", value, getattr(np, name), f"An array of {name}. `shape` is a length, or a list of lengths."
    )


def _linspace(arrays: Arrays, start: Result, stop: Result, size: Result) -> Result:
    count = _count(arrays, "linspace", size)
    if shape_of(start) or shape_of(stop):
        raise PriorError("linspace runs between two single numbers.")
    if isinstance(start, float) and isinstance(stop, float):
        return arrays.apply("copy", np.linspace(start, stop, count))
    shares = np.linspace(0, 1, count)
    return arrays.apply("add", arrays.apply("mul", 1 - shares, start), arrays.apply("mul", shares, stop))


def _diff(arrays: Arrays, value: Result) -> Result:
    array = _listed("diff", value)
    later, earlier = rearranged(array, lambda a: a[..., 1:]), rearranged(array, lambda a: a[..., :-1])
    return arrays.apply("sub", later, earlier)


def _outer(arrays: Arrays, left: Result, right: Result) -> Result:
    column = rearranged(_listed("outer", left, 1), lambda a: a[:, None])
    return arrays.apply("mul", column, _listed("outer", right, 1))


def _shifted_exponentials(arrays: Arrays, name: str, value: Result) -> tuple[Result, Array]:
    """The largest element, and exp(x - that), which cannot overflow."""
    array = _listed(name, value, 1 if name == "softmax" else None)
    if not array.size:
        raise PriorError(f"{name} of an empty list is undefined.")
    largest = arrays.reduced("max", array)
    if name == "logsumexp" and isinstance(largest, Node) and largest.range[0] == -math.inf:
        largest = arrays.apply("max", largest, -HUGE)  # so that terms of -inf give -inf, and not NaN
    return largest, as_listed(arrays.apply("exp", arrays.apply("sub", array, largest)))


def _logsumexp(arrays: Arrays, *operands: Result) -> Result:
    value = operands[0] if len(operands) == 1 and shape_of(operands[0]) else as_array(operands)
    if len(operands) > 1 and any(map(shape_of, operands)):
        raise PriorError("logsumexp takes one list, or several single numbers.")
    largest, terms = _shifted_exponentials(arrays, "logsumexp", value)
    return arrays.apply("add", largest, arrays.apply("log", arrays.reduced("add", terms)))


def _softmax(arrays: Arrays, value: Result) -> Result:
    _, terms = _shifted_exponentials(arrays, "softmax", value)
    return arrays.apply("div", terms, arrays.reduced("add", terms))


def _cholesky(arrays: Arrays, value: Result) -> Result:
    matrix = _listed("cholesky", value, 2)
    if matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise PriorError(f"cholesky needs a square matrix, but the shape here is {matrix.shape}.")
    if isinstance(matrix, np.ndarray) and is_fixed_array(matrix):
        return factor_of_numbers(matrix, "the matrix in cholesky", strict=True)
    if arrays.can_be_whole(matrix.size, [matrix]):
        return View.of(arrays.graph, plates.cholesky(arrays.plate(matrix)), matrix.shape)
    rows, conditions = factor_of_nodes(arrays.graph, np.asarray(unrolled(matrix)), strict=True)
    holds = arrays.folded("and", [1.0, *(arrays.graph.apply("copy", 1.0 * c.loose) for c in conditions)])
    if holds == 0:
        raise PriorError("the matrix in cholesky must be symmetric and positive definite.")
    guarded = [[arrays.apply("where", holds, entry, math.nan) for entry in row] for row in rows]
    return as_array([as_array([*row, *[0.0] * (len(rows) - len(row))]) for row in guarded])


def _running(name: str, operation: str, word: str) -> VectorFunction:
    def value(arrays: Arrays, x: Result) -> Result:
        return arrays.running(operation, _listed(name, x, 1))

    return VectorFunction("x", value, getattr(np, name), f"The running {word} of a list.")


def _length(arrays: Arrays, value: Result) -> Result:
    return float(len(_listed("len", value)))


def _identity(arrays: Arrays, size: Result) -> Result:
    return np.eye(_count(arrays, "eye", size, 2))


VECTOR_FUNCTIONS = {
    "sum": _reduction("sum", "add", "sum"),
    "mean": _reduction("mean", "add", "mean"),
    "prod": _reduction("prod", "mul", "product"),
    "min": _reduction("min", "min", "least"),
    "max": _reduction("max", "max", "greatest"),
    "logsumexp": VectorFunction(
        "*values", _logsumexp, special("logsumexp"), "log(sum(exp(x))), with no overflow."
    ),
    "softmax": VectorFunction("x", _softmax, special("softmax"), "exp(x) / sum(exp(x)), with no overflow."),
    "len": VectorFunction("x", _length, len, "The length of a list."),
    "cumsum": _running("cumsum", "add", "sums"),
    "cumprod": _running("cumprod", "mul", "products"),
    "diff": VectorFunction("x", _diff, np.diff, "The differences of neighbours along the last axis."),
    "zeros": _filled("zeros", 0.0),
    "ones": _filled("ones", 1.0),
    "eye": VectorFunction("size", _identity, np.eye, "The identity matrix with `size` rows."),
    "linspace": VectorFunction(
        "start stop count", _linspace, np.linspace, "Evenly spaced numbers, with both ends."
    ),
    "outer": VectorFunction("a b", _outer, np.outer, "The matrix of the products a[i] * b[j]."),
    "cholesky": VectorFunction(
        "matrix",
        _cholesky,
        np.linalg.cholesky,
        "The lower triangle L for which L @ L.T is this positive definite matrix.",
    ),
}
