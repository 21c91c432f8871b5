"""The language's functions of whole lists and matrices."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from priorjit.functions.catalogue import REDUCTIONS
from priorjit.language.errors import PriorError
from priorjit.language.python.expression import Expression, is_scalar, operand, shape_of
from priorjit.language.python.values import (
    as_matrix,
    as_numbers,
    common_shape,
    corr_matrix,
    elementwise,
    require_room,
    whole,
    wrapped,
)
from priorjit.model import vector_functions
from priorjit.model.indexing import checked_shape

Function = Callable[..., Any]


def _on_whole_values(name: str, on_numbers: Function, on_shapes: Function | None = None) -> Function:
    """Without `on_shapes`, the shape of the result is that which NumPy gives for zeros."""

    def function(*values: Any) -> Any:
        operands = [whole(value) for value in values]
        numbers, shapes = [as_numbers(v) for v in operands], [shape_of(v) for v in operands]
        try:
            if on_shapes:
                require_room(on_shapes(*shapes))
            if not any(value is None for value in numbers):
                return wrapped(whole(on_numbers(*numbers)))
            shape = on_shapes(*shapes) if on_shapes else np.shape(on_numbers(*map(np.zeros, shapes)))
        except PriorError:
            raise
        except (TypeError, ValueError) as error:
            shown = " and ".join(map(str, shapes))
            raise PriorError(f"{name} cannot take these values, of the shapes {shown}: {error}") from None
        return wrapped(Expression(name, operands, shape))

    return function


def _product_shape(left: tuple[int, ...], right: tuple[int, ...]) -> tuple[int, ...]:
    if not (1 <= len(left) <= 2 and 1 <= len(right) <= 2 and left[-1] == right[0]):
        raise ValueError("they do not fit in a product by `@`.")
    return *left[:-1], *right[1:]


def _of_list(name: str, on_numbers: Function) -> Function:
    of_one = _on_whole_values(name, on_numbers, lambda shape: ())

    def reduction(first: Any, *rest: Any) -> Any:
        if not rest:
            is_stream = isinstance(first, Iterator) or hasattr(
                first, "mapping"
            )  # a generator, a dict's values
            return of_one(list(first) if is_stream else first)
        if name not in REDUCTIONS or all(map(is_scalar, (first, *rest))):
            return of_one([first, *rest])
        total = functools.reduce(functools.partial(elementwise, REDUCTIONS[name]), rest, first)
        return total / (1 + len(rest)) if name == "mean" else total

    return reduction


def _mean(values: np.ndarray) -> float:
    if not np.size(values):
        raise ValueError("that of an empty list is undefined.")
    return float(np.mean(values))


def _lengths(name: str, size: Any) -> tuple[int, ...]:
    return checked_shape(np.asarray(as_numbers(whole(size)), float), f"the size in {name}")


def _linspace(start: Any, stop: Any, count: int = 50) -> Any:
    ends = [whole(start), whole(stop)]
    _lengths("linspace", count)
    if not any(as_numbers(end) is None for end in ends):
        return np.linspace(start, stop, count)
    if common_shape(ends):
        shares = np.linspace(0, 1, count).reshape(-1, *[1] * len(common_shape(ends)))
        return elementwise("mul", 1 - shares, start) + elementwise("mul", shares, stop)
    return wrapped(Expression("linspace", [*ends, operand(count)], (count,)))


def _interp(x: Any, xp: Any, fp: Any) -> Any:
    """As numpy.interp; or on a grid, with a list of coordinates and a list of axes."""
    values = whole(fp)
    if len(shape_of(values)) < 2:
        return wrapped(Expression("interp", [point := whole(x), whole(xp), values], shape_of(point)))
    coordinates, axes = ([whole(part) for part in parts] for parts in (x, xp))
    lists = Expression("list", coordinates), Expression("list", axes)
    return wrapped(Expression("interp", [*lists, values], common_shape(coordinates)))


def _corr_matrix(correlations: Any) -> Any:
    return wrapped(corr_matrix(whole(correlations)))


_product = _on_whole_values("matmul", np.matmul, _product_shape)
_cholesky = _on_whole_values("cholesky", np.linalg.cholesky, lambda shape: shape)


def matmul(left: Any, right: Any) -> Any:
    return _product(*(wrapped(as_matrix(whole(value))) for value in (left, right)))


def _of_record(name: str, record: vector_functions.VectorFunction) -> Function:
    return (_of_list if record.arity is None else _on_whole_values)(name, record.on_numbers)


VECTOR_FUNCTIONS: dict[str, Function] = {
    **{name: _of_record(name, record) for name, record in vector_functions.VECTOR_FUNCTIONS.items()},
    # These take sizes, tables or an LKJ, which are not plain arrays.
    "zeros": lambda shape: np.zeros(_lengths("zeros", shape)),
    "ones": lambda shape: np.ones(_lengths("ones", shape)),
    "eye": lambda size: np.eye(_lengths("eye", [size, size])[0]),
    "outer": _on_whole_values("outer", np.outer, lambda a, b: (math.prod(a), math.prod(b))),
    "mean": _of_list("mean", _mean),
    "cholesky": lambda matrix: _cholesky(wrapped(as_matrix(whole(matrix)))),
    "interp": _interp,
    "corr_matrix": _corr_matrix,
    "linspace": _linspace,
}
