"""Where a user's density may peak, jump or have a kink: the places at which its quadrature is split."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import sympy as sp

from priorjit.derive import functions as fn
from priorjit.derive import operators as op
from priorjit.derive.curves import curve_piece, curve_value
from priorjit.derive.derivatives import derivative
from priorjit.derive.functions import Expr
from priorjit.derive.inversion import solutions

_WAVES = sp.sin | sp.cos | sp.tan
_MANY_TO_ONE = (
    sp.sin,
    sp.cos,
    sp.tan,
    sp.cosh,
    fn.where,
    curve_value,
)  # `solutions` follows only one branch of these
_STEPS = fn.floor | fn.ceil


def _terms(expr: Expr, v: Expr, sharpened: bool = False) -> Iterator[tuple[Expr, bool]]:
    """Each part that holds v, and whether a function around it can make a narrow feature of its root."""
    if not expr.has(v):
        return
    if expr.is_Relational or isinstance(expr, fn.maximum | fn.minimum):
        yield expr.args[0] - expr.args[1], True
    elif not expr.is_Atom:
        yield expr, sharpened
    is_gentle = expr.is_Add or expr.is_Mul or isinstance(expr, fn.where | _WAVES)
    is_gentle = is_gentle or (expr.is_Pow and expr.exp.is_Integer and expr.exp > 0)
    for part in expr.args:
        yield from _terms(part, v, sharpened or not is_gentle)


def _is_line(term: Expr, v: Expr) -> bool:
    return bool(term.is_polynomial(v)) and not term.diff(v).has(v)


def _may_be_real(root: Expr) -> bool:
    return all(part.is_real for part in sp.preorder_traversal(root) if part.is_Atom or part.is_number)


def _roots(term: Expr, v: Expr) -> list[Expr] | None:
    """None if SymPy cannot give them all."""
    if _is_line(term, v):
        return [-term.subs(v, 0) / term.diff(v)] if term.diff(v) != 0 else []
    folds = [part for part in term.atoms(fn.absolute) if part.has(v)]
    if len(folds) > 1 or any(part.has(v) for part in term.atoms(*_MANY_TO_ONE)):
        return None
    mirrored = [term.xreplace({fold: -fold.args[0]}) for fold in folds]
    with contextlib.suppress(TypeError, ValueError):  # SymPy refuses to compare what is not real
        if found := [root for form in (term, *mirrored) for root in solutions(form, v, sp.S.Zero)]:
            return [root for root in found if _may_be_real(root)]
    return [] if term.is_positive or term.is_negative else None


def _is_bump(term: Expr, v: Expr) -> bool:
    """A product such as v^a exp(-v), whose peak is at no root."""
    factors = [factor for factor in sp.Mul.make_args(term) if factor.has(v)]
    is_steep = any(isinstance(f, sp.exp) or (f.is_Pow and not f.exp.is_Number) for f in factors)
    return len(factors) > 1 and is_steep


def _is_raised_exponential(term: Expr) -> bool:
    """Such as 1 + exp(y), which is never 0, and turns only where y does."""
    number, rest = term.as_coeff_Add()
    return bool(number > 0) and isinstance(rest, sp.exp)


def _log_slope(product: Expr, v: Expr) -> Expr:
    powers = (factor.as_base_exp() for factor in sp.Mul.make_args(product) if factor.has(v))
    return sp.Add(*(derivative(n * (1 if base == sp.E else fn.log_abs(base)), v) for base, n in powers))


def turning_points(body: Expr, v: Expr, limits: Expr) -> list[Expr]:
    """The roots of terms such as v - mu or log(v / mu), and a scan for those that have no formula.

    `limits` are the bounds and the spread of the density.
    """
    points, signs, steps, jumps = list[Expr](), list[Expr](), list[Expr](), list[Expr]()
    conditions = {part.lhs - part.rhs for part in body.atoms(sp.core.relational.Relational)}
    conditions |= {part.args[0] for part in body.atoms(fn.sign)}
    for term, sharpened in dict.fromkeys(_terms(body, v)):
        if isinstance(term, _STEPS):
            steps.append(term)
            jumps.append(term.args[0])
        elif isinstance(term, curve_value):
            steps.append(curve_piece(*term.args[:2], term.args[3]))
        elif isinstance(term, _WAVES) and sharpened:
            signs.append(sp.sin(2 * term.args[0]))
        if not term.has(v) or not (term.is_Add or isinstance(term, sp.log) or term in conditions):
            continue
        if _is_raised_exponential(term):
            continue
        signs += [_log_slope(part, v) for part in sp.Add.make_args(term) if _is_bump(part, v) and term.is_Add]
        if (roots := _roots(term, v)) is not None:
            points += roots
        elif sharpened:
            signs += [term, derivative(term, v)]
            jumps += [term] * (term in conditions)
    if signs or steps:
        bits = [fn.where(term > 0, 1, 0) for term in dict.fromkeys(signs)]
        # Irrational weights, so that no two changes cancel.
        signature = sp.Add(*(sp.sqrt(sp.prime(k + 1)) * part for k, part in enumerate([*bits, *steps])))
        points.append(op.sign_changes(0, sp.Lambda(v, signature), limits, sp.Lambda(v, sp.Tuple(*jumps))))
    return list(dict.fromkeys(points))
