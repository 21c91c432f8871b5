"""`pj.Normal(...)` and its kin: draws as SymPy symbols, for declarations written in Python."""

from __future__ import annotations

import functools
import itertools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import sympy as sp
from sympy.codegen import cfunctions

from priorjit.language.errors import MOST_COLUMNS, PriorError
from priorjit.model.distributions import CALLABLE
from priorjit.model.expressions import RENAMED

_numbers = itertools.count()
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": sp.Abs,
    "ceil": sp.ceiling,
    "lgamma": sp.loggamma,
    "log10": lambda x: sp.log(x, 10),
    "log2": lambda x: sp.log(x, 2),
    "hypot": lambda x, y: sp.sqrt(x**2 + y**2),
}
_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "sum": sp.Add,
    "prod": sp.Mul,
    "mean": lambda *items: sp.Add(*items) / len(items),
    "min": lambda *items: sp.Min(*items, evaluate=False),
    "max": lambda *items: sp.Max(*items, evaluate=False),
}


class Request:
    """One call of a distribution. `name` is None for an object of SciPy's, or a shrinkage prior."""

    def __init__(self, name: str | None, *arguments: Any, **keywords: Any) -> None:
        self.name, self.arguments, self.keywords, self.number = name, arguments, keywords, next(_numbers)


class Draw(sp.Dummy):
    """The value of a request, or the element of it at `index`."""

    request: Request
    index: tuple[int, ...]
    __hash__ = sp.Dummy.__hash__

    # SymPy's `==` compares formulas, so a user's `k == 1` would quietly be False. It is made a relation,
    # as `k > 1` is. SymPy's own code needs the old meaning, and only the caller tells the two apart.
    def __eq__(self, other: Any) -> Any:
        return sp.Eq(self, other) if _is_users_number(other) else super().__eq__(other)

    def __ne__(self, other: Any) -> Any:
        return sp.Ne(self, other) if _is_users_number(other) else super().__ne__(other)


def _is_users_number(other: Any) -> bool:
    if not isinstance(other, int | float | np.number):
        return False
    return not sys._getframe(2).f_globals.get("__name__", "").startswith(("sympy.", "priorjit."))


def checked_condition(value: Any) -> Any:
    if isinstance(value, bool):
        hint = "`==` and `!=` compare a draw with a number; for anything else write sympy.Eq or sympy.Ne."
        raise PriorError(f"this condition is a plain {value}, which no draw can change.", hint=hint)
    return value


def _symbol(request: Request, index: tuple[int, ...]) -> Draw:
    symbol = Draw(request.name or "draw", real=True)
    symbol.request, symbol.index = request, index
    return symbol


def _shape(name: str, given: dict[str, Any]) -> tuple[int, ...]:
    if CALLABLE[name].broadcasts:
        return np.broadcast_shapes(*(np.shape(v) for v in given.values() if not isinstance(v, sp.Expr)))
    if name in ("Ordered", "LKJ"):
        k = int(given["k"])
        return (k if name == "Ordered" else k * (k - 1) // 2,)
    if name == "Empirical":
        column = given.get("column")
        shape = np.shape(given["samples"])[1:] if column is None else np.shape(column)
        return () if shape == (1,) else shape
    return np.shape(given.get("mean", given.get("alpha", 0)))[:1]


def _requested(request: Request, shape: tuple[int, ...]) -> Any:
    if not shape:
        return _symbol(request, ())
    if np.prod(shape, dtype=float) > MOST_COLUMNS:
        raise PriorError(f"a prior is limited to {MOST_COLUMNS:,} columns.")
    return np.array([_symbol(request, index) for index in np.ndindex(shape)], object).reshape(shape)


def draw(distribution: Any) -> Any:
    """A draw from a frozen `scipy.stats` distribution or a shrinkage prior, to use in an expression."""
    vector = getattr(distribution, "alpha", getattr(distribution, "loc", getattr(distribution, "mean", None)))
    return _requested(Request(None, distribution), np.shape(vector) if isinstance(vector, np.ndarray) else ())


def _where(condition: Any, chosen: Any, other: Any) -> Any:
    """`chosen` where the condition holds, and `other` elsewhere."""
    pick = np.frompyfunc(lambda c, a, b: sp.Piecewise((a, c), (b, True)), 3, 1)
    return pick(checked_condition(condition), chosen, other)


def _reduced(reduction: Callable[..., Any], first: Any, *rest: Any) -> Any:
    """Of one list's items, or of several arguments element by element."""
    if not rest:
        return reduction(*np.ravel(list(first)))
    rows = np.stack(np.broadcast_arrays(*(np.array(v, object) for v in (first, *rest))), axis=-1)
    results = [reduction(*row) for row in rows.reshape(-1, 1 + len(rest))]
    return np.array(results, object).reshape(rows.shape[:-1])[()]


def builder(name: str) -> Any:
    """What `pj.<name>` is: a function that makes a draw, or one of the language's functions in SymPy."""
    if name in _REDUCTIONS:
        return functools.partial(_reduced, _REDUCTIONS[name])
    if name == "where":
        return _where
    if name not in CALLABLE:
        name = RENAMED.get(name, name)
        function = _FUNCTIONS.get(name) or getattr(sp, name, None) or getattr(cfunctions, name)
        arity = {"atan2": 2, "hypot": 2}.get(name, 1)
        return np.frompyfunc(function, arity, 1)
    signature = CALLABLE[name].signature

    def distribution(*arguments: Any, **keywords: Any) -> Any:
        try:
            shape = _shape(name, dict(zip(signature, arguments, strict=False)) | keywords)
        except (KeyError, TypeError, ValueError, OverflowError):
            shape = ()  # compiling names the argument at fault
        return _requested(Request(name, *arguments, **keywords), shape if min(shape, default=1) > 0 else ())

    distribution.__name__ = distribution.__qualname__ = name
    distribution.__doc__ = f"A new draw from {name}({', '.join(signature)}). {CALLABLE[name].summary}"
    return distribution
