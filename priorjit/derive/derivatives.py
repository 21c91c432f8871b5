"""The chain rule over SymPy's derivative of each operation, forward and in reverse.

A term that is exactly 0 (a zero in the data, a branch not taken, a saturated sigmoid) makes its path
contribute nothing, however steep the rest of that path is. So slopes are joined by `fn.chain`, not by `*`.
`kernel.cusps` guards the points where that is wrong.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import sympy as sp

from priorjit.derive import functions as fn
from priorjit.derive.trees import Expr, free_symbols, remembered, substituted


@remembered
def _partial(function: Any, numbers: tuple[Expr | None, ...], position: int) -> tuple[list[Expr], Expr]:
    """SymPy's derivative of one operation, on stand-ins for the operands that are not numbers."""
    operands = [sp.Dummy(real=True) if number is None else number for number in numbers]
    slope = fn.without_cancellation(function(*operands).diff(operands[position]))
    return operands, slope.replace(sp.exp, fn.exponential)


def _is_divisor(expr: Expr) -> bool:
    return expr.is_Pow and expr.exp.is_Rational and expr.exp < 0


def _paths(expr: Expr, symbol: Expr) -> Iterator[tuple[Expr, list[Expr]]]:
    """Each operand that holds the symbol, and the factors of the slope by it, the outermost first."""
    if _is_divisor(expr):
        base = sp.Dummy(positive=True)
        relative = sp.log(base**expr.exp).diff(base)
        yield expr.base, [fn.grouped(expr), relative.xreplace({base: expr.base})]
        return
    numbers = tuple(part if part.is_Number else None for part in expr.args)
    for position, part in enumerate(expr.args):
        if symbol not in free_symbols(part):
            continue
        if expr.is_Mul and _is_divisor(part):
            # As the value times a relative change, since a higher power of the divisor may overflow.
            ((base, (_, relative)),) = _paths(part, symbol)
            yield base, [fn.grouped(expr), relative]
        else:
            stand_ins, slope = _partial(expr.func, numbers, position)
            operands = dict(zip(stand_ins, expr.args, strict=True))
            factors = sp.Mul.make_args(slope) if expr.is_Pow and not expr.exp.is_Number else [slope]
            yield part, [substituted(factor, operands) for factor in factors]


@remembered
def is_rational(expr: Expr) -> bool:
    is_arithmetic = expr.is_Add or expr.is_Mul or isinstance(expr, fn.grouped)
    if expr.is_Pow:
        return expr.exp.is_Integer and is_rational(expr.base)
    return expr.is_Atom or (is_arithmetic and all(map(is_rational, expr.args)))


def _product(change: Expr, slope: Expr) -> Expr:
    """Rational formulas are finite where the value is, and need no guard."""
    return slope * change if is_rational(slope) and is_rational(change) else fn.chain(slope, change)


@remembered
def derivative(expr: Expr, symbol: Expr) -> Expr:
    """Forward, from the symbol up. A node with a `changed` rule of its own follows that."""
    if symbol not in free_symbols(expr) or expr == symbol:
        return sp.S(int(expr == symbol))
    if hasattr(expr, "changed"):
        return expr.changed(functools.partial(derivative, symbol=symbol))
    if expr.is_Add:
        return sp.Add(*(derivative(part, symbol) for part in expr.args))
    changes = ((derivative(part, symbol), factors) for part, factors in _paths(expr, symbol))
    return sp.Add(*(functools.reduce(_product, factors[::-1], change) for change, factors in changes))


def _has_turning_point(expr: Expr, part: Expr) -> bool:
    """Its slope is 0 at single points, and there a root above it has a kink, as sqrt(x^2) has."""
    if expr.is_Pow:
        return part == expr.base and not (expr.exp.is_Number and expr.exp <= 1)
    return isinstance(expr, sp.cos | sp.cosh | fn.hypot)


def pulled_back(expr: Expr, symbol: Expr, adjoint: Expr) -> Expr:
    """`adjoint` times the derivative, multiplied from the outside in so that no part overflows."""
    if symbol not in free_symbols(expr) or expr == symbol:
        return adjoint if expr == symbol else sp.S.Zero
    if isinstance(expr, fn.where):
        condition, chosen, other = expr.args
        branches = (chosen, fn.where(condition, adjoint, 0)), (other, fn.where(condition, 0, adjoint))
        return sp.Add(*(pulled_back(branch, symbol, share) for branch, share in branches))
    paths, total = list(_paths(expr, symbol)), sp.S.Zero
    for part, factors in paths:
        passed, unforgiving = (functools.reduce(join, factors, adjoint) for join in (fn.chain, fn.times))
        if _has_turning_point(expr, part):
            passed = unforgiving
        elif expr.is_Mul and len(paths) > 1:  # as x sin(x) has one, where both factors are 0
            passed = fn.where(sp.Eq(part, 0), unforgiving, passed)
        total += pulled_back(part, symbol, passed)
    return total
