"""Takes out of a formula the parts that can be computed at an earlier stage."""

from __future__ import annotations

import functools
from collections.abc import Callable

import sympy as sp
from sympy.logic.boolalg import Boolean

from priorjit.derive.operators import rarely
from priorjit.derive.trees import Expr, free_symbols, rebuilt, substituted

Rewrite = Callable[[Expr], Expr]


def with_names(expr: Expr, symbols: frozenset[Expr], name: Rewrite) -> Expr:
    """With `name(symbol)` for each of these symbols, and nothing larger taken out."""
    return substituted(expr, {s: name(s) for s in sorted(symbols & free_symbols(expr), key=str)})


def hoisting(known: frozenset[Expr], name: Rewrite, once: bool = True) -> Rewrite:
    """A rewrite that puts `name(part)` for each largest part whose symbols are all `known`.

    Unless the parts are computed only `once`, none is taken out of a formula that is rarely needed.
    """

    @functools.cache
    def rewrite(expr: Expr) -> Expr:
        symbols = free_symbols(expr)
        if not symbols & known:
            return expr
        is_number = expr.is_Symbol or not isinstance(expr, Boolean | sp.Tuple | sp.Lambda)
        if symbols <= known and is_number:
            return name(expr)
        if isinstance(expr, rarely) and not once:
            return expr.func(with_names(expr.args[0], known, name), *map(rewrite, expr.args[1:]))
        if expr.is_Add or expr.is_Mul:
            steady, varying = sp.sift(expr.args, lambda part: free_symbols(part) <= known, binary=True)
            return expr.func(rewrite(expr.func(*steady)), *map(rewrite, varying))
        return rebuilt(expr, [rewrite(part) for part in expr.args])

    return rewrite
