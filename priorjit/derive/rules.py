"""What one step of a kernel computes, and its derivatives, from the step's shape.

A shape is `(kind, detail, varies)`; `varies` says which of the step's operands change from row to row.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import sympy as sp

from priorjit.derive import functions as fn
from priorjit.derive.expressions import applied, condition, number, of_shape
from priorjit.derive.formulas import Formulas, clipped
from priorjit.derive.functions import INF, Expr
from priorjit.derive.inversion import P, Q, solutions
from priorjit.derive.laws import standard_formulas
from priorjit.derive.stable import log_size, unlogged
from priorjit.derive.trees import derivative, substituted
from priorjit.numerics.elementary import HUGE, TINY

VALUE = sp.Symbol("value", extended_real=True)
_FARTHEST_BELOW, _FARTHEST_ABOVE = 1e-300, 2.0**-53  # what 0 and 1 mean on an unbounded side
_ROUNDING = 2e-15


class Rule(NamedTuple):
    value: Expr | None = None  # goes to the step's slot, and may be used below as VALUE
    term: Expr | None = None  # is added to the log density
    valid: Expr = sp.true
    slope: Callable[[Expr], Expr] | None = None  # of the value by an operand, if not plain differentiation


def _is_endless(bound: Expr) -> Expr:
    return sp.S(bool(bound.is_infinite)) if bound.is_number else fn.absolute(bound) >= INF


def _inside(law: Formulas, x: Expr, p: Expr, q: Expr, varies: bool) -> Expr:
    """The quantile held to the support, and to its limit where the arguments leave just one point."""
    if varies and not law.spread.is_number:
        usual = _inside(replace(law, spread=sp.S.One), x, p, q, varies)
        return fn.where(law.spread <= 0, clipped(law.centre, law.low, law.high), usual)
    if law.mass:
        return clipped(x, law.low, law.high)
    low = fn.where(sp.Eq(law.low, 0), TINY, -HUGE if law.low.is_infinite else fn.maximum(law.low, -HUGE))
    high = fn.where(sp.Eq(law.high, 0), -TINY, HUGE if law.high.is_infinite else fn.minimum(law.high, HUGE))
    x = clipped(x, low, high)
    x = x if law.high.is_infinite else fn.where(q <= 0, law.high, x)
    x = x if law.low.is_infinite else fn.where(p <= 0, law.low, x)
    if varies and not (law.low.is_infinite or law.high.is_infinite):
        x = fn.where(sp.Eq(law.low, law.high), law.low, x)
    return x


def _draw(law: Formulas, source: Expr, from_normal: bool, varies: bool) -> Rule:
    raw = law.quantile(P, Q)
    if from_normal:
        raw = substituted(raw, {fn.normal_quantile(P - sp.S.Half, fn.minimum(P, Q)): source})
        tail = fn.maximum(fn.ndtr(-fn.absolute(source)), _FARTHEST_BELOW)
        p, q = fn.where(source < 0, tail, 1 - tail), fn.where(source < 0, 1 - tail, tail)
        rate, ends = fn.ndtr(source).diff(source), (sp.S.One, sp.S.One)
    else:
        floors = (
            fn.where(_is_endless(law.low), _FARTHEST_BELOW, 0),
            fn.where(_is_endless(law.high), _FARTHEST_ABOVE, 0),
        )
        p, q = (
            v if floor == 0 else fn.maximum(v, floor)
            for v, floor in zip((source, 1 - source), floors, strict=True)
        )
        rate, ends = sp.S.One, (p, q)
    levels = {P: fn.grouped(p) if p.is_Add else p, Q: fn.grouped(q) if q.is_Add else q}

    def slope(operand: Expr) -> Expr:
        if not law.density:
            return sp.S.Zero
        change = derivative(raw, operand) + (
            rate * (derivative(raw, P) - derivative(raw, Q)) if operand == source else 0
        )
        change = substituted(change, {raw: VALUE, **levels})
        # Beyond the reach of floats the value no longer moves, though its formula may say 0/0.
        return fn.where(fn.absolute(change) < INF, change, 0) if from_normal or operand != source else change

    value = _inside(law, substituted(raw, levels), *ends, varies)
    return Rule(value, valid=VALUE <= INF if varies else sp.true, slope=slope)


def _cdf(law: Formulas, x: Expr) -> Rule:
    """A point mass maps to the middle of its stretch of the cube."""
    u = fn.minimum(unlogged(law.log_tail(x, -1)), 1) - unlogged(law.log_mass(x)) / 2
    on_support = law.log_probability(x) > -INF if law.mass and not law.density else law.covers(x)
    return Rule(u, valid=on_support & (VALUE <= INF))


def _undo(operation: str, position: int, bounded: bool, operands: Sequence[Expr]) -> Rule:
    """The operand from the result, on the branch that `offset` and `sign` pick.

    Rounding may carry the result just outside its range, or the operand outside its own. Both are put back.
    """
    result, offset, sign, result_low, result_high, low, high, *others = operands
    unknown, y = sp.Dummy(real=True), sp.Dummy(real=True)
    forward = applied(operation.removeprefix("odd_"), *others[:position], unknown, *others[position:])
    if operation == "odd_pow":
        inverse = fn.sign(y) * fn.absolute(y) ** (1 / others[0])
    else:
        inverse = next(solutions(forward, unknown, y))
    if operation in ("abs", "cosh", "sin", "cos", "tan") or (operation, position) == ("pow", 0):
        inverse = offset + sign * inverse
    if not bounded:
        return Rule(inverse.xreplace({y: result}))
    held = (
        result
        if operation in ("add", "sub", "mul", "div", "neg")
        else clipped(result, result_low, result_high)
    )
    raw = fn.grouped(inverse.xreplace({y: held}))
    slack = _ROUNDING * (fn.absolute(held * inverse.diff(y).xreplace({y: held})) + fn.absolute(raw))
    valid = (fn.absolute(held - result) <= _ROUNDING * fn.absolute(result)) if held != result else sp.true
    valid &= sp.Eq(VALUE, raw) | (fn.absolute(VALUE - raw) <= slack)
    return Rule(
        clipped(raw, low, high),
        valid=valid,
        slope=functools.partial(derivative, inverse.xreplace({y: result})),
    )


def rule_for(shape: Any, operands: Sequence[Expr]) -> Rule:
    kind, detail, varies = shape
    if kind in ("value", "column"):
        value = number(of_shape(detail, operands, as_written=True))
        return Rule(value, valid=VALUE <= INF if kind == "column" else sp.true)
    if kind == "check":
        return Rule(valid=condition(of_shape(detail, operands, as_written=True)))
    if kind == "undo":
        return _undo(*detail, operands)  # type: ignore[call-arg]
    if kind == "stretch":
        operation, position = detail
        weight, *parts = operands
        slope = sp.powsimp(applied(operation, *parts).diff(parts[position]), combine="exp")
        return Rule(term=-fn.times(weight, log_size(slope)))
    x, law = operands[0], standard_formulas(detail, operands[1:]).placed()
    if kind in ("from_cube", "from_normal"):
        return _draw(law, x, kind == "from_normal", any(varies[1:]))
    if kind == "off_mass":
        return Rule(fn.where(law.log_mass(x) > -INF, 0, 1))
    return _cdf(law, x) if kind == "cdf" else Rule(term=law.log_probability(x))
