"""A draw's value, and its derivatives, from a coordinate of the cube or from a standard normal value."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import sympy as sp

from priorjit.derive import functions as fn
from priorjit.derive import operators as op
from priorjit.derive.derivatives import derivative, is_rational
from priorjit.derive.formulas import Formulas, clipped
from priorjit.derive.functions import INF, NAN, Expr
from priorjit.derive.inversion import P, Q
from priorjit.derive.laws import standard_formulas
from priorjit.derive.rule import VALUE, Rule
from priorjit.derive.trees import free_symbols, parts_of_kind, remembered, substituted
from priorjit.families.catalogue import ALL_FAMILIES
from priorjit.families.family import BOUND
from priorjit.model.laws import argument_count
from priorjit.simd.elementary import HUGE

_FARTHEST_BELOW, _FARTHEST_ABOVE = 1e-300, 2.0**-53  # what 0 and 1 mean on an unbounded side
_DEEP = 30  # beyond this z, a tail's mass is carried as its log
_LAST_TABULATED = -700  # the log of the least mass that a table of a SciPy distribution holds
_LOG_LIKE = op.Operator | sp.log | fn.log1p | fn.log_near_one | fn.normal_quantile


def _is_endless(bound: Expr) -> Expr:
    return sp.S(bool(bound.is_infinite)) if bound.is_number else fn.absolute(bound) >= INF


def _finite_arguments(key: Any, arguments: Sequence[Expr]) -> set[Expr]:
    """Those that a family's rules keep finite."""
    rules = ALL_FAMILIES[key.name].arguments.values() if key.name in ALL_FAMILIES else ()
    finite = {argument for argument, rule in zip(arguments, rules, strict=False) if rule is not BOUND}
    start = key.own
    for inner in key.inner:
        finite |= _finite_arguments(inner, arguments[start:])
        start += argument_count(inner)
    return finite


def _innermost(law: Formulas) -> tuple[Expr, Expr]:
    """The first and last floats inside the support. On a bound the density may be 0 or infinite."""
    first = sp.Float(-HUGE) if law.low.is_infinite else fn.just_above(law.low)
    return first, sp.Float(HUGE) if law.high.is_infinite else fn.just_below(law.high)


def _inside(law: Formulas, x: Expr, p: Expr, q: Expr, varies: bool) -> Expr:
    """The quantile held to the support, and to its limit where the arguments leave just one point."""
    if varies and not law.spread.is_number:
        usual = _inside(replace(law, spread=sp.S.One), x, p, q, varies)
        return fn.where(law.spread <= 0, clipped(law.centre, law.low, law.high), usual)
    if law.mass:
        return clipped(x, law.low, law.high)
    x = clipped(x, *_innermost(law))
    x = x if law.high.is_infinite else fn.where(q <= 0, law.high, x)
    x = x if law.low.is_infinite else fn.where(p <= 0, law.low, x)
    if varies and not (law.low.is_infinite or law.high.is_infinite):
        x = fn.where(sp.Eq(law.low, law.high), law.low, x)
    return x


def _where_held(law: Formulas, quantile: Expr, slope: Expr, operand: Expr) -> Expr:
    """A value held on a bound, or at the end of the floats, moves with it, where its formula says 0/0."""
    if is_rational(slope):
        return slope
    first, last = _innermost(law)
    held = fn.where(last <= VALUE, derivative(law.high, operand), slope)
    held = fn.where(first >= VALUE, derivative(law.low, operand), held)
    if not any(operand in free_symbols(solved) for solved in parts_of_kind(quantile, op.quantile_at)):
        return fn.where(fn.absolute(slope) < INF, slope, held)
    if not parts_of_kind(law.spread, op.Operator):
        limit = derivative(clipped(law.centre, law.low, law.high), operand)
        return fn.where(law.spread <= 0, limit + fn.chain(derivative(law.spread, operand), NAN), held)
    return held


def _slope(value: Expr, operand: Expr) -> Expr:
    return substituted(op.bare(derivative(value, operand)), {op.bare(value): VALUE})


def _bracketed(level: Expr) -> Expr:
    return fn.grouped(level) if level.is_Add else level


def _floored(mass: Expr, floor: Expr, varies: bool) -> Expr:
    if floor == 0:
        return mass
    return fn.floored_tail(mass, floor) if varies and not floor.is_number else fn.maximum(mass, floor)


def from_cube(key: Any, u: Expr, arguments: Sequence[Expr], varies: bool) -> Rule:
    law = standard_formulas(key, arguments).placed()
    finite = _finite_arguments(key, arguments)
    floors = [
        sp.S.Zero if bound in finite else fn.where(_is_endless(bound), floor, 0)
        for bound, floor in [(law.low, _FARTHEST_BELOW), (law.high, _FARTHEST_ABOVE)]
    ]
    p, q = _floored(u, floors[0], varies), _floored(1 - u, floors[1], varies)
    raw = substituted(law.quantile(P, Q), {P: op.rounded(p, u), Q: op.rounded(_bracketed(q), 1 - u)})

    def slope(operand: Expr) -> Expr:
        if not law.density:
            return sp.S.Zero
        return _slope(raw, u) if operand == u else _where_held(law, raw, _slope(raw, operand), operand)

    return Rule(_inside(law, raw, p, q, varies), valid=VALUE <= INF if varies else sp.true, slope=slope)


@remembered
def _resolves_tiny_tails(quantile: Expr) -> bool:
    """Whether it still moves once p is below the least float, as a log or a root of p does."""
    if free_symbols(quantile).isdisjoint({P, Q}):
        return False
    is_root = quantile.is_Pow and not quantile.exp.is_Integer
    return is_root or isinstance(quantile, _LOG_LIKE) or any(map(_resolves_tiny_tails, quantile.args))


def _has_panels(key: Any) -> bool:
    return key[0] == "Panels" or any(map(_has_panels, key[3]))


def _deep(key: Any, z: Expr, arguments: Sequence[Expr], start: Expr) -> Expr:
    """The quantile from the log of its tail."""
    law = standard_formulas(key, arguments, deep=True).placed()
    side, log_mass = fn.where(z < 0, -1, 1), fn.log_ndtr(-fn.absolute(z))
    value = law.quantile_of_log(log_mass, side, fn.where(fn.absolute(start) < HUGE, start, law.centre))
    if _has_panels(key):  # which know nothing farther out, and must not pass for a bound
        is_open = _is_endless(fn.where(z < 0, law.low, law.high))
        return fn.where(is_open & (log_mass < _LAST_TABULATED), NAN, value)
    return value


def from_normal(key: Any, z: Expr, arguments: Sequence[Expr], varies: bool) -> Rule:
    law = standard_formulas(key, arguments).placed()
    raw = substituted(law.quantile(P, Q), {fn.normal_quantile(P - sp.S.Half, fn.minimum(P, Q)): z})
    goes_deep = _resolves_tiny_tails(raw)
    tail = fn.ndtr(-fn.absolute(z))
    tail = fn.maximum(tail, _FARTHEST_BELOW) if goes_deep else tail
    p, q = fn.where(z < 0, tail, 1 - tail), fn.where(z < 0, 1 - tail, tail)
    raw = substituted(raw, {P: op.rounded(p, fn.ndtr(z)), Q: op.rounded(q, -fn.ndtr(z))})
    is_deep = (fn.absolute(z) > _DEEP) | law.underflows

    def slope(operand: Expr) -> Expr:
        if not law.density:
            return sp.S.Zero
        change = _slope(raw, operand)
        if goes_deep:
            change = op.rare_case(_slope(_deep(key, z, arguments, VALUE), operand), is_deep, change)
        return _where_held(law, raw, change, operand)

    value = op.rare_case(_deep(key, z, arguments, raw), is_deep, raw) if goes_deep else raw
    value = _inside(law, value, sp.S.One, sp.S.One, varies)
    return Rule(value, valid=VALUE <= INF if varies or goes_deep else sp.true, slope=slope)
