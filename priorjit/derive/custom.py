"""Distributions that users write as a density or a CDF."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import sympy as sp

from priorjit.derive import functions as fn
from priorjit.derive import operators as op
from priorjit.derive.curves import curve_value
from priorjit.derive.expressions import number, of_shape
from priorjit.derive.formulas import Formulas, clipped, integrated
from priorjit.derive.functions import INF, NAN, Expr
from priorjit.derive.inversion import P, Q, in_both_tails, solutions
from priorjit.derive.stable import log_size, stabilised
from priorjit.derive.turning import turning_points
from priorjit.numerics.quadrature import FARTHEST

_MOST_TERMS, _SMALL = 8, 40
# Shares of the integral: its error at most, and a negative part that is noise.
_SETTLED, _ROUNDING = 1e-5, 1e-10


def _antiderivative(density: Expr, v: Expr) -> Expr | None:
    """For sums of powers and exponentials of linear terms, on which SymPy is quick and has no branches."""
    terms = sp.Add.make_args(density)
    total, t = sp.S.Zero, sp.Dummy(positive=True)
    for term in terms[:_MOST_TERMS]:
        factor, varying = term.as_independent(v, as_Add=False)
        if not term.has(v):
            total += term * v
            continue
        base, exponent = varying.as_base_exp()
        inner = exponent if exponent.has(v) else base
        if (base.has(v) and exponent.has(v)) or not inner.is_polynomial(v) or inner.diff(v).has(v):
            return None
        outer = base**t if exponent.has(v) else t**exponent
        total += factor * sp.integrate(outer, t, conds="none").subs(t, inner) / inner.diff(v)
    return total if len(terms) <= _MOST_TERMS and not total.has(sp.Integral, sp.Piecewise) else None


def _slope(cdf: Expr, v: Expr) -> Expr:
    """As a product where possible: the terms of a sum would cancel in the tails."""
    slope = cdf.replace(sp.tanh, lambda y: 2 / (1 + sp.exp(-2 * y)) - 1).diff(v)
    if slope.is_Add and sp.count_ops(slope) <= _SMALL:
        above, below = sp.together(slope).as_numer_denom()
        slope = sp.expand_mul(above) / below
    return sp.powsimp(sp.factor_terms(slope), combine="exp")


def _keeps_its_sign(height: Expr, v: Expr) -> bool:
    """Whether each factor does, or changes sign only across a pole, which makes the density improper."""
    factors = [factor for factor in sp.Mul.make_args(height) if factor.has(v)]
    odd_powers = [f for f in factors if f.is_Pow and f.exp.is_odd and f.exp > 0]
    return not odd_powers and all(
        isinstance(f, sp.Pow | sp.exp) or f.is_extended_nonnegative for f in factors
    )


def _of_same_sign(height: Expr) -> Expr:
    """Without the costly factors whose sign is plain."""
    if isinstance(height, fn.where):
        return fn.where(height.args[0], *map(_of_same_sign, height.args[1:]))
    if height.is_Mul:
        return sp.Mul(*map(_of_same_sign, height.args))
    if height.is_Pow and not height.exp.is_Number:
        is_odd = sp.Eq(2 * fn.floor(height.exp / 2) + 1, height.exp, evaluate=False)
        return fn.where(height.base < 0, fn.where(is_odd, -1, 1), 1)
    return sp.S.One if isinstance(height, fn.expit) else height


def custom(
    is_cdf: bool,
    shape: Any,
    low: Expr,
    high: Expr,
    points: Sequence[Expr],
    values: Sequence[Expr],
    checked: bool,
) -> Formulas:
    """Not yet normalised, so that a table can take over that job. `values` follow the variable in `shape`."""
    v = sp.Dummy("v", real=True)
    body = number(of_shape(shape, [v, *values]))
    height = _slope(body, v) if is_cdf else body
    primitive = body if is_cdf else _antiderivative(body, v)
    log_height = fn.where(_of_same_sign(stabilised(height)) < 0, NAN, log_size(height))

    def at(x: Expr) -> Expr:
        return stabilised(primitive).xreplace({v: clipped(sp.S(x), -FARTHEST, FARTHEST)})

    def closed_tail(x: Expr, side: Expr) -> Expr:
        """NaN, which calls for quadrature, where the difference has lost more than four digits."""
        # The log of a rounded number has an absolute error, however small its value.
        terms = sp.Add.make_args(stabilised(primitive).replace(sp.log, lambda y: 1 + fn.absolute(sp.log(y))))
        size = sum(fn.absolute(term.xreplace({v: clipped(x, -FARTHEST, FARTHEST)})) for term in terms)
        size += fn.absolute(at(low)) + fn.absolute(at(high))
        mass = side * (fn.where(side < 0, at(low), at(high)) - at(x))
        # An end at infinity is taken at FARTHEST, which is sound only if no mass is left out there.
        ends = (fn.where(side < 0, low, x), -FARTHEST), (fn.where(side < 0, x, high), FARTHEST)
        left_out = (fn.where(fn.absolute(end) < FARTHEST, 0, at(far) - at(far * 1e-10)) for end, far in ends)
        has_ended = sum(map(fn.absolute, left_out)) <= 1e-14 * mass
        return fn.where((mass > 1e-4 * size) & (mass < INF) & has_ended, sp.log(mass), NAN)

    def guess(p: Expr, q: Expr) -> tuple[Expr, Expr]:
        root = (
            None
            if body.has(curve_value)
            else next(solutions(primitive, v, level := sp.Dummy(real=True)), None)
        )
        if root is None:
            return NAN, NAN
        return in_both_tails(root.xreplace({level: Q * at(low) + P * at(high)})).xreplace({P: p, Q: q}), NAN

    spread = op.bulk_distance(sp.Lambda(v, log_height), low, high)
    marks = (*points, sp.S.Zero, *turning_points(body, v, sp.Tuple(low, high, spread)))
    # With a closed tail the solver is quick from any start, and the scan would be most of the work.
    rough = spread if primitive is None else fn.where(high - low < INF, (high - low) / 4, 1)
    centre = fn.where(high - low < INF, low / 2 + high / 2, clipped(sp.S.Zero, low + rough, high - rough))
    law = Formulas(low, high, closed_tail, lambda x: log_height.xreplace({v: x}), centre=centre, spread=rough)
    law = replace(law, true_spread=None if primitive is None else spread)
    law = replace(law, points=marks, rise=at(high) - at(low) if is_cdf else NAN)
    known = None if primitive is None else closed_tail
    total = integrated(law, known, tolerance=_SETTLED)(high, sp.S.NegativeOne)
    if checked and known and not _keeps_its_sign(height, v):  # a quadrature would notice by itself
        negative = op.negative_share(sp.Lambda(v, stabilised(height)), low, high, spread)
        total = fn.where(negative > _ROUNDING, NAN, total)
    if checked and is_cdf and body.has(fn.where, fn.sign, fn.floor, fn.ceil):
        without_jumps = integrated(law)(high, sp.S.NegativeOne)
        total = fn.where(fn.absolute(total - without_jumps) < _SETTLED, total, NAN)
    return replace(law, tail=integrated(law, known), total=total, guess=guess if known else None)


def normalised(law: Formulas) -> Formulas:
    total = op.normaliser(law.total, law.total)
    return replace(
        law,
        tail=lambda x, side: law.tail(x, side) - total,
        density=lambda x: law.density(x) - total,  # type: ignore[misc]
    )
