"""Derived formulas in textbook notation, without the guards that keep a kernel accurate."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sympy as sp

from priorjit.derive import functions as fn
from priorjit.derive.functions import Expr
from priorjit.derive.laws import standard_formulas
from priorjit.derive.operators import Annotated, Operator

_LONGEST = 120  # operations; a longer formula explains nothing
_NAMED = {
    fn.normal_quantile: lambda centred, tail: sp.Function("Φ⁻¹")(centred + sp.S.Half),
    fn.ndtr: sp.Function("Φ"),
    fn.log_ndtr: lambda z: sp.log(sp.Function("Φ")(z)),
    fn.absolute: sp.Abs,
    fn.maximum: lambda a, b: sp.Max(a, b) if a.is_number and b.is_number else sp.Function("max")(a, b),
    fn.minimum: lambda a, b: sp.Min(a, b) if a.is_number and b.is_number else sp.Function("min")(a, b),
    fn.times: lambda factor, value: factor * value,
    fn.log_gamma_tail: lambda a, x, side: sp.log(sp.Function("P" if side < 0 else "Q")(a, x)),
    fn.log_beta_tail: lambda a, b, x, y, side: sp.log(
        sp.Function("I")(*((x, a, b) if side < 0 else (y, b, a)))
    ),
}


def readable(expr: Expr) -> Expr:
    if not expr.args:
        return expr
    parts = [readable(part) for part in expr.args]
    if type(expr) in _NAMED:
        return _NAMED[type(expr)](*parts)
    if isinstance(expr, fn.Defined):
        return readable(type(expr).definition(*parts))
    rebuilt = expr.func(*parts)
    return rebuilt.evalf() if rebuilt.is_number and rebuilt.has(sp.Float) else rebuilt


def readable_law(key: Any, arguments: Sequence[Expr], x: Expr, u: Expr) -> list[Expr | None]:
    """The quantile, the CDF and the log density on the support, each if it has a short closed form."""
    stand_ins = [sp.Dummy(real=True) for _ in arguments]
    law = standard_formulas(key, stand_ins).placed()
    found: list[Expr | None] = []
    for formula in (
        law.quantile(u, 1 - u),
        sp.exp(law.tail(x, sp.S.NegativeOne)),
        (law.density or law.mass)(x),
    ):  # type: ignore[misc]
        formula = formula.replace(lambda e: isinstance(e, Annotated), lambda e: e.args[0])
        is_plain = not formula.has(Operator) and sp.count_ops(formula) <= _LONGEST
        found.append(
            readable(formula.xreplace(dict(zip(stand_ins, arguments, strict=True)))) if is_plain else None
        )
    return found
