"""Derived formulas in textbook notation, without the guards that keep a kernel accurate."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import sympy as sp

from priorjit.derive import curves
from priorjit.derive import functions as fn
from priorjit.derive.functions import NAN, Expr
from priorjit.derive.inversion import P, Q
from priorjit.derive.laws import standard_formulas
from priorjit.derive.operators import Annotated, Operator, log_mass_between, rarely
from priorjit.derive.trees import remembered, substituted

_LONGEST_GUARDED, _LONGEST = 1000, 120  # parts; a longer formula explains nothing


def _has_guard(expr: Expr) -> bool:
    """Whether it holds a cap that is only there to prevent overflow."""
    return any(
        number.is_finite and (abs(number) >= 1e150 or 0 < abs(number) <= 1.1e-150)
        for number in expr.atoms(sp.Number)
    )


def _extreme(kind: Any, a: Expr, b: Expr) -> Expr:
    return kind(a, b) if a.is_comparable and b.is_comparable else sp.Function(kind.__name__.lower())(a, b)


_NAMED = {
    fn.normal_quantile: lambda centred, tail: sp.Function("Φ⁻¹")(centred + sp.S.Half),
    fn.ndtr: sp.Function("Φ"),
    curves.curve_value: lambda table, at, inverse_at, x: sp.Function("interp")(x),
    curves.grid_entry: lambda table, at, place: sp.Function("grid")(place),
    curves.external: lambda address, *arguments: sp.Function("f")(*arguments),
    fn.ndtri: sp.Function("Φ⁻¹"),
    fn.log_ndtr: lambda z: sp.log(sp.Function("Φ")(z)),
    fn.absolute: sp.Abs,
    fn.maximum: lambda a, b: b if _has_guard(a) else _extreme(sp.Max, a, b),
    fn.minimum: lambda a, b: a if b.is_number and _has_guard(b) else _extreme(sp.Min, a, b),
    fn.log_ratio: lambda a, b: sp.log(a / b) if b != 0 else sp.oo,
    fn.times: lambda factor, value: factor * value,
    fn.where: lambda condition, a, b: b if a == NAN else fn.where(condition, a, b),
    fn.log_gamma_tail: lambda a, x, side: sp.log(sp.Function("P" if side < 0 else "Q")(a, x)),
    fn.log_skew_tail: lambda alpha, x, side: sp.log(
        sp.Function("Φ")(-side * x) + 2 * side * sp.Function("T")(x, alpha)
    ),
    fn.log_beta_tail: lambda a, b, x, y, side: sp.log(
        sp.Function("I")(*((x, a, b) if side < 0 else (y, b, a)))
    ),
}


def readable(expr: Expr) -> Expr:
    if not expr.args:
        return expr
    if isinstance(expr, fn.where) and (condition := readable(expr.args[0])) in (sp.true, sp.false):
        return readable(expr.args[1 if condition else 2])
    parts = [readable(part) for part in expr.args]
    if type(expr) in _NAMED:
        return _NAMED[type(expr)](*parts)
    if isinstance(expr, fn.Defined):
        return readable(type(expr).definition(*parts))
    whole = expr.func(*parts)
    constant = (
        whole.as_independent(*whole.free_symbols, as_Add=True)[0] if whole.is_Add or whole.is_number else None
    )
    return whole - constant + constant.evalf() if constant and constant.has(sp.Float, sp.log) else whole


@remembered
def _size(expr: Expr) -> float:
    """A formula that needs a solver or a table is too long at any size."""
    if isinstance(expr, Annotated | Operator):
        return _size(expr.args[0]) if isinstance(expr, Annotated) else float("inf")
    return 1 + sum(map(_size, expr.args))


def readable_law(key: Any, arguments: Sequence[Expr], x: Expr, u: Expr) -> list[Expr | None]:
    """The quantile, the CDF and the log density on the support, each if it has a short closed form.

    A user's density is shown less its norm.
    """
    stand_ins = [sp.Dummy(real=True) for _ in arguments]
    law = standard_formulas(key, stand_ins, normalise=False).placed()
    density = law.log_probability(x) if law.mass and law.density else (law.density or law.mass)(x)  # type: ignore[misc]
    if key[0] in ("FromPdf", "FromCdf", "Truncated"):
        density = sp.Add(
            *(t for t in sp.Add.make_args(density) if not t.has(log_mass_between)), sp.Symbol("constant")
        )
    # The upper half's form of a quantile is the same function, written to round better there.
    quantile = substituted(law.quantile(P, Q), {P < Q: sp.true})
    found: list[Expr | None] = []
    for formula in (quantile, fn.exponential(law.tail(x, sp.S.NegativeOne)), density):
        found.append(None)
        formula = formula.replace(rarely, lambda rare, needed, usual: usual)
        if _size(formula) <= _LONGEST_GUARDED:
            formula = formula.replace(lambda e: isinstance(e, Annotated), lambda e: e.args[0])
            with contextlib.suppress(TypeError):  # a branch that is not taken may compare an undefined number
                found[-1] = readable(
                    substituted(formula, {**dict(zip(stand_ins, arguments, strict=True)), P: u, Q: 1 - u})
                )
    return [
        f if f is not None and _size(f) <= _LONGEST and not f.has(-sp.oo, sp.nan) else None for f in found
    ]
