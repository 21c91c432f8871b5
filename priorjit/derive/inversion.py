"""Quantiles from CDFs: invert one operation at a time, then keep the form that mpmath finds accurate."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import mpmath
import numpy as np
import sympy as sp

from priorjit.derive import functions as fn
from priorjit.derive.curves import curve_value
from priorjit.derive.functions import Expr
from priorjit.derive.stable import stabilised
from priorjit.numerics import normal
from priorjit.simd import elementary, lanes

P, Q = sp.Dummy("p", positive=True), sp.Dummy("q", positive=True)
_CHECKED_AT = (1e-200, 1e-17, 0.3, 0.8, 1 - 2**-53)

# Where SymPy knows no inverse, or one that cancels. Each takes the value and the other arguments.
_INVERSES: dict[Any, Callable[..., Expr]] = {
    fn.ndtr: lambda y: fn.normal_quantile(y - sp.S.Half, fn.minimum(y, 1 - y)),
    sp.erf: lambda y: (
        fn.normal_quantile(y / 2, (1 - (y if y.is_positive else fn.absolute(y))) / 2) / sp.sqrt(2)
    ),
    sp.erfc: lambda y: fn.normal_quantile((1 - y) / 2, fn.minimum(y, 2 - y) / 2) / sp.sqrt(2),
    fn.log_ratio: lambda y, bottom: fn.scaled_exp(bottom, y),
    fn.portion: lambda y, whole: fn.odds_of(whole, y),
    fn.arccot: lambda y: 1 / sp.tan(y),
    fn.log2: lambda y: sp.exp(y * sp.log(2)),
    fn.log10: lambda y: sp.exp(y * sp.log(10)),
    curve_value: lambda y, table, at, inverse_at: curve_value(table, inverse_at, at, y),
    fn.expit: fn.logit,
    fn.logit: fn.expit,
    fn.ndtri: fn.ndtr,
    fn.logaddexp: lambda y, other: y + fn.log1mexp(other - y),
    fn.log1p: fn.expm1,
    fn.expm1: fn.log1p,
    fn.grouped: lambda y: y,
    fn.absolute: lambda y: y,
    sp.sin: sp.asin,
    sp.cos: sp.acos,
    sp.cosh: sp.acosh,
}


def _with_complement(expr: Expr) -> Expr:
    """q in place of 1 - p, wherever a sum vanishes at p = 1."""

    def vanishes(e: Expr) -> bool:
        return e.is_Add and e.free_symbols == {P} and e.is_rational_function(P) and e.subs(P, 1) == 0

    return expr.replace(vanishes, lambda e: sp.cancel(e / (1 - P)) * Q)


def solutions(expr: Expr, x: Expr, y: Expr) -> Iterator[Expr]:
    """Candidates for x where `expr` = y, if x appears once or on each branch of a rising choice."""
    y = _with_complement(y)
    if expr == x:
        yield y
    elif isinstance(expr, fn.where):
        condition, first, second = expr.args
        if isinstance(condition, sp.Lt) and condition.lhs == x:
            turn = first.subs(x, condition.rhs)
            for early in solutions(first, x, y):
                yield from (merged(y < turn, early, late) for late in solutions(second, x, y))
    elif len(holders := [part for part in expr.args if part.has(x)]) == 1:
        inner, others = holders[0], [part for part in expr.args if not part.has(x)]
        if expr.is_Add or expr.is_Mul:
            values = [y - sp.Add(*others) if expr.is_Add else y / sp.Mul(*others)]
        elif expr.is_Pow and inner == expr.base:
            root = y ** (1 / expr.exp)
            values = [root, -root] if expr.exp.is_even else [root]
        elif expr.is_Pow:
            values = [sp.log(y) / sp.log(expr.base)]
        elif type(expr) in _INVERSES:
            values = [_INVERSES[type(expr)](y, *others)]
        else:
            values = [expr.inverse()(y)] if hasattr(expr, "inverse") and not others else []
        for value in values:
            yield from solutions(inner, x, value)


def merged(condition: Expr, first: Expr, second: Expr) -> Expr:
    """A choice between two formulas, pushed inside what they share so that it is computed once."""
    if first == second:
        return first
    for operation in (sp.Add, sp.Mul):
        if isinstance(first, operation) or isinstance(second, operation):
            mine, theirs = operation.make_args(first), operation.make_args(second)
            shared = [part for part in mine if part in theirs]
            rests = [operation(*[part for part in parts if part not in shared]) for parts in (mine, theirs)]
            if shared:
                return operation(*shared, merged(condition, *rests))
    (a, first_rest), (b, second_rest) = (side.as_independent(P, Q, as_Add=False) for side in (first, second))
    if a != b and first.has(P, Q) and second.has(P, Q):
        return fn.where(condition, a, b) * merged(condition, first_rest, second_rest)
    if second.is_Pow and second.exp == -1 and second.base.func == first.func:
        both = merged(condition, first, second.base)
        return fn.where(condition, both, 1 / both)
    alike = first.func == second.func and len(first.args) == len(second.args) > 0
    if alike and not isinstance(first, sp.Add | sp.Mul | fn.where):
        return first.func(*[merged(condition, *pair) for pair in zip(first.args, second.args, strict=True)])
    return fn.where(condition, first, second)


def in_both_tails(solution: Expr) -> Expr:
    """The solution in terms of p and q, with each log of one helped by the other."""
    exact_logs = {sp.log(P): fn.log_near_one(P, -Q), sp.log(Q): fn.log_near_one(Q, -P)}
    return stabilised(_with_complement(solution)).xreplace(exact_logs)


def _is_accurate(
    quantile: Expr, cdf: Expr, x: Expr, example: dict[Expr, float], low: float, high: float
) -> bool:
    """Whether the true quantile is within the promised distance of what floats make of the formula."""
    kernel = sp.lambdify([P, Q, *example], quantile, [{**vars(lanes), **vars(elementary), **vars(normal)}])
    exact = sp.lambdify([x, *example], fn.spelled_out(cdf), "mpmath")
    u = np.array(_CHECKED_AT)
    with np.errstate(all="ignore"), mpmath.workdps(230):
        found = kernel(u, 1 - u, *example.values())
        values = [mpmath.mpf(value) for value in example.values()]
        for level, point in zip(_CHECKED_AT, found, strict=True):
            slack = 1e-12 * max(abs(point), 1.0 if low < 0 else 0.0)
            if not low - slack <= point <= high + slack:
                return False
            before, after = point - slack, point + slack
            if before > low and exact(mpmath.mpf(before), *values) > level:
                return False
            if after < high and exact(mpmath.mpf(after), *values) < level:
                return False
    return True


def derived_quantile(
    cdf: Expr, survival: Expr, x: Expr, example: dict[Expr, float], low: float, high: float
) -> Expr | None:
    """The cheapest accurate quantile in P and Q: from the lower tail alone, or from each tail on its side."""

    def candidates() -> Iterator[Expr]:
        lower = [in_both_tails(solution) for solution in solutions(cdf, x, P)]
        yield from lower
        for upper in solutions(survival, x, Q) if lower else ():
            yield from (merged(P < Q, first, in_both_tails(upper)) for first in lower)

    return next((form for form in candidates() if _is_accurate(form, cdf, x, example, low, high)), None)


def whole_quantile(cdf: Expr, k: Expr, whole_arguments: Sequence[Expr]) -> Expr | None:
    """For a CDF that is straight in k. A whole offset stays outside the ceiling, where it cannot round."""
    if not cdf.is_polynomial(k) or sp.degree(cdf, k) != 1:
        return None
    offset, rest = next(solutions(cdf, k, P)).as_independent(P, as_Add=True)
    is_whole = offset.xreplace({argument: sp.Dummy(integer=True) for argument in whole_arguments}).is_integer
    return fn.grouped(offset) + fn.ceil(rest) if is_whole else fn.ceil(offset + rest)
