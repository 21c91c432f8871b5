"""SymPy's basic operations, remembering their results.

A nested distribution's formulas repeat large parts many times, and SymPy would walk each copy anew.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import sympy as sp

Expr = Any
remembered = functools.lru_cache(maxsize=2**16)
# As symbols, so that SymPy neither spreads the one nor decides comparisons with the other.
NAN, INF = sp.symbols("nan inf", extended_real=True)
TABLE = sp.Symbol("table")


def rebuilt(expr: Expr, parts: Sequence[Expr]) -> Expr:
    if all(new is old for new, old in zip(parts, expr.args, strict=True)):
        return expr
    if expr.is_Relational and any(free_symbols(part) for part in parts):
        return expr.func(*parts, evaluate=False)  # SymPy would think at length, and learn nothing
    return expr.func(*parts)


@remembered
def free_symbols(expr: Expr) -> frozenset[Expr]:
    if expr.is_Symbol:
        return frozenset({expr} - {INF, NAN})
    found = frozenset().union(*map(free_symbols, expr.args))
    return found - set(expr.variables) if isinstance(expr, sp.Lambda) else found


@remembered
def parts_of_kind(expr: Expr, kind: Any) -> frozenset[Expr]:
    """As `expr.atoms(kind)`."""
    found = frozenset[Expr]().union(*(parts_of_kind(part, kind) for part in expr.args))
    return found | {expr} if isinstance(expr, kind) else found


def substituted(expr: Expr, replacements: Mapping[Expr, Expr]) -> Expr:
    @functools.cache
    def visit(part: Expr) -> Expr:
        return replacements[part] if part in replacements else rebuilt(part, [visit(p) for p in part.args])

    return visit(expr)
