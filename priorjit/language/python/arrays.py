"""NumPy's ufuncs and functions on expressions, and on arrays of them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from priorjit.functions.catalogue import SPELLINGS
from priorjit.language.python.expression import Expression, as_array, broadcast, elementwise, operand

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


class ExpressionArray(np.ndarray):
    """An array of objects whose comparisons give conditions, where a plain one would ask for their truth."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return call_function(function, arguments, options)

    def __getitem__(self, index: Any) -> Any:
        return choose(index, self) if isinstance(index, Expression) else super().__getitem__(index)


def _wrapped(result: Any) -> Any:
    if isinstance(result, np.ndarray) and result.dtype == object:
        return result.view(ExpressionArray) if result.ndim else result.item()
    return result


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    name, (out,) = ufunc.__name__, options.pop("out", (None,))[:1]
    if name not in UFUNCS and ufunc is not np.matmul:
        raise TypeError(f"there is no function `{name}` in a declaration.")
    if method == "at" or options.pop("where", True) is not True:
        raise TypeError(f"`at` and `where=` of `{name}` do not work on draws; use pj.where.")
    if ufunc is np.matmul:
        result = _wrapped(np.matmul(*(as_array(value).astype(object) for value in inputs)))
    elif method == "__call__":
        result = UFUNCS[name](*inputs)
    else:
        identity: dict[str, Any] = {"identity": ufunc.identity}  # even None lets it reduce several axes
        on_objects = np.frompyfunc(UFUNCS[name], ufunc.nin, 1, **identity)
        options.pop("dtype", None)
        result = _wrapped(getattr(on_objects, method)(*map(as_array, inputs), **options))
    if out is None:
        return result
    out[...] = result
    return out


def choose(index: Any, choices: Any) -> Any:
    """The entry that a discrete draw picks, as `choices[index]` in text."""

    def pick(position: Any, *options: Any) -> Any:
        if not isinstance(position, Expression):
            return operand(options[int(position)])
        return Expression("index", (Expression("list", map(operand, options)), position))

    return broadcast(pick, [index, *choices])


def _linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    shares = np.linspace(0, 1, num, endpoint=endpoint)
    return start * (1 - shares) + stop * shares


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.where: functools.partial(elementwise, "where"),
    np.choose: choose,
    np.linspace: _linspace,
    np.clip: lambda a, a_min=None, a_max=None, *, min=None, max=None: _clip(
        a, min if a_min is None else a_min, max if a_max is None else a_max
    ),
}


def call_function(function: Any, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
    if function in _FUNCTIONS:
        return _FUNCTIONS[function](*arguments, **options)
    return _wrapped(np.empty(0).__array_function__(function, (np.ndarray,), arguments, options))
