"""NumPy's ufuncs and functions on expressions, and on arrays of them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from priorjit.functions.catalogue import SPELLINGS
from priorjit.language.python.expression import Expression, Protocols
from priorjit.language.python.values import (
    ExpressionArray,
    as_array,
    choose,
    elementwise,
    packed,
    whole,
    wrapped,
)
from priorjit.language.python.vectors import VECTOR_FUNCTIONS, matmul

_OPERATIONS = {
    **{spelling: function.name for spelling, function in SPELLINGS.items() if function.arity < 3},
    "add": "add",
    **{"subtract": "sub", "multiply": "mul", "divide": "div", "floor_divide": "floor_div"},
    **{"remainder": "mod", "power": "pow", "float_power": "pow", "negative": "neg", "positive": "copy"},
    **{"absolute": "abs", "fabs": "abs", "minimum": "min", "maximum": "max", "gammaln": "lgamma"},
    **{"less": "lt", "less_equal": "le", "greater": "gt", "greater_equal": "ge"},
    **{"equal": "eq", "not_equal": "ne", "logical_and": "and", "logical_or": "or", "logical_not": "not"},
    **{"bitwise_and": "and", "bitwise_or": "or", "invert": "not"},
}


def _clip(value: Any, low: Any, high: Any) -> Any:
    value = value if low is None else elementwise("max", value, low)
    return value if high is None else elementwise("min", value, high)


def _logaddexp(a: Any, b: Any) -> Any:
    larger = elementwise("where", first := elementwise("gt", a, b), a, b)
    return larger + np.log1p(np.exp(elementwise("where", first, b, a) - larger))


UFUNCS: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(elementwise, operation) for name, operation in _OPERATIONS.items()},
    **dict.fromkeys(["radians", "deg2rad"], lambda x: elementwise("mul", x, math.pi / 180)),
    **dict.fromkeys(["degrees", "rad2deg"], lambda x: elementwise("mul", x, 180 / math.pi)),
    "square": lambda x: elementwise("pow", x, 2),
    "reciprocal": lambda x: elementwise("div", 1, x),
    "exp2": lambda x: elementwise("pow", 2, x),
    "conjugate": lambda x: x,
    "clip": _clip,
    "logaddexp": _logaddexp,
}


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    name, (out,) = ufunc.__name__, options.pop("out", (None,))[:1]
    if name not in UFUNCS and ufunc is not np.matmul:
        raise TypeError(f"there is no function `{name}` in a declaration.")
    if method == "at" or options.pop("where", True) is not True:
        raise TypeError(f"`at` and `where=` of `{name}` do not work on draws; use pj.where.")
    if ufunc is np.matmul:
        result = matmul(*inputs)
    elif method == "__call__":
        result = UFUNCS[name](*inputs)
    elif method == "outer":
        first, second = map(_array, inputs)
        column = np.reshape(first, np.shape(first) + (1,) * np.ndim(second)) if np.ndim(first) else first
        result = UFUNCS[name](column, second)
    else:
        identity: dict[str, Any] = {"identity": ufunc.identity}  # even None lets it reduce several axes
        on_objects = np.frompyfunc(UFUNCS[name], ufunc.nin, 1, **identity)
        options.pop("dtype", None)
        result = packed(getattr(on_objects, method)(*map(as_array, inputs), **options))
    if out is None:
        return result
    out[...] = result
    return out


def _array(value: Any) -> Any:
    return value if isinstance(value, Expression) else wrapped(whole(value))


def _reduction(name: str) -> Callable[..., Any]:
    def reduction(a: Any, axis: int | None = None, **options: Any) -> Any:
        if options or isinstance(axis, tuple):
            return NotImplemented
        if axis is None or np.ndim(a) == 1 and axis in (0, -1):
            return VECTOR_FUNCTIONS[name](a)
        first, *rest = np.moveaxis(a, axis, 0)
        return VECTOR_FUNCTIONS[name](first, *rest) if rest else first

    return reduction


def _of_lists(name: str, *dimensions: int) -> Callable[..., Any]:
    """The language's function, for a call that has no options and whose arguments have these dimensions."""

    def function(*values: Any, **options: Any) -> Any:
        fits = not options and tuple(len(np.shape(_array(value))) for value in values) == dimensions
        return VECTOR_FUNCTIONS[name](*values) if fits else NotImplemented

    return function


def _rearranging(function: Callable[..., Any]) -> Callable[..., Any]:
    def rearranging(a: Any, *arguments: Any, **options: Any) -> Any:
        if not isinstance(a, ExpressionArray) or any(isinstance(v, Expression) for v in arguments):
            return NotImplemented
        return a.rearranged(lambda places: function(places, *arguments, **options))

    return rearranging


def _linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    return VECTOR_FUNCTIONS["linspace"](start, stop, num + (not endpoint))[:num]


def _nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    """NumPy's own returns objects as they are."""
    if not copy:
        raise TypeError("`copy=False` of `nan_to_num` does not work on draws; use its result.")
    largest = np.finfo(float).max
    result = np.where(x == x, x, nan)
    result = np.where(x == math.inf, largest if posinf is None else posinf, result)
    return np.where(x == -math.inf, -largest if neginf is None else neginf, result)


_REARRANGING = (
    "reshape ravel transpose moveaxis swapaxes flip roll take squeeze expand_dims broadcast_to repeat tile"
)
_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{getattr(np, name): _rearranging(getattr(np, name)) for name in _REARRANGING.split()},
    **{getattr(np, name): _reduction(name) for name in ("sum", "mean", "prod", "min", "max")},
    **{getattr(np, name): _of_lists(name, 1) for name in ("cumsum", "cumprod", "diff")},
    np.amin: _reduction("min"),
    np.amax: _reduction("max"),
    np.outer: _of_lists("outer", 1, 1),
    np.linalg.cholesky: VECTOR_FUNCTIONS["cholesky"],
    np.interp: VECTOR_FUNCTIONS["interp"],
    np.dot: lambda a, b: (
        matmul(a, b) if np.ndim(_array(a)) and np.ndim(_array(b)) else elementwise("mul", a, b)
    ),
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: len(a.shape),
    np.where: functools.partial(elementwise, "where"),
    np.choose: choose,
    np.linspace: _linspace,
    np.nan_to_num: _nan_to_num,
    np.clip: lambda a, a_min=None, a_max=None, *, min=None, max=None: _clip(
        a, min if a_min is None else a_min, max if a_max is None else a_max
    ),
}


class _Elements(np.ndarray):
    """Objects whose comparisons give conditions, where a plain array would ask for their truth."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        result = call_ufunc(ufunc, method, inputs, options)
        return _by_elements(result)


def _by_elements(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_by_elements, value))
    return np.array(value).view(_Elements) if isinstance(value, ExpressionArray) else value


def call_function(function: Any, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
    """What the language has no function for, NumPy works out element by element."""
    result = _FUNCTIONS[function](*arguments, **options) if function in _FUNCTIONS else NotImplemented
    if result is NotImplemented:
        options = {name: _by_elements(value) for name, value in options.items()}
        result = np.empty(0).__array_function__(
            function, (np.ndarray,), _by_elements(tuple(arguments)), options
        )
    return (
        type(result)(map(packed, result))
        if type(result) in (list, tuple) and function is not np.shape
        else packed(result)
    )


Protocols.ufuncs, Protocols.elementwise = UFUNCS, elementwise
Protocols.call_ufunc, Protocols.call_function = call_ufunc, call_function
