"""Distributions that users write as a density or a CDF."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import sympy as sp

from priorjit.derive import functions as fn
from priorjit.derive.expressions import number, of_shape
from priorjit.derive.formulas import Formulas, clipped, integrated
from priorjit.derive.functions import INF, NAN, Expr
from priorjit.derive.inversion import P, Q, in_both_tails, solutions
from priorjit.derive.stable import log_size, stabilised
from priorjit.numerics.quadrature import FARTHEST

_MOST_TERMS, _MOST_POINTS, _SMALL = 8, 12, 40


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


def _turning_points(body: Expr, v: Expr) -> list[Expr]:
    """Where a term such as v - mu or log(v / mu) is 0: the likely peaks, poles and kinks."""
    parts = [part.lhs - part.rhs if part.is_Relational else part for part in sp.preorder_traversal(body)]
    terms = [e for e in dict.fromkeys(parts) if (e.is_Add or isinstance(e, sp.log)) and e.has(v)]
    lines, curves = sp.sift(terms, lambda e: bool(e.is_polynomial(v)) and not e.diff(v).has(v), binary=True)
    points = [-line.subs(v, 0) / line.diff(v) for line in lines if line.diff(v) != 0]
    for curve in curves:
        with contextlib.suppress(TypeError, ValueError):  # SymPy refuses to compare what is not real
            roots = itertools.islice(solutions(curve, v, sp.S.Zero), 2)
            points += [root for root in roots if _may_be_real(root)]
    return list(dict.fromkeys(points))[:_MOST_POINTS]


def _may_be_real(root: Expr) -> bool:
    return all(part.is_real for part in sp.preorder_traversal(root) if part.is_Atom or part.is_number)


def custom(
    is_cdf: bool, shape: Any, low: Expr, high: Expr, points: Sequence[Expr], values: Sequence[Expr]
) -> Formulas:
    """Not yet normalised, so that a table can take over that job. `values` follow the variable in `shape`."""
    v = sp.Dummy("v", real=True)
    body = number(of_shape(shape, [v, *values]))
    height = _slope(body, v) if is_cdf else body
    primitive = body if is_cdf else _antiderivative(body, v)
    log_height = fn.where(stabilised(height) < 0, NAN, log_size(height))

    def at(x: Expr) -> Expr:
        return stabilised(primitive).xreplace({v: clipped(x, -FARTHEST, FARTHEST)})

    def closed_tail(x: Expr, side: Expr) -> Expr:
        """NaN, which calls for quadrature, where the difference has lost more than four digits."""
        # The log of a rounded number has an absolute error, however small its value.
        terms = sp.Add.make_args(stabilised(primitive).replace(sp.log, lambda y: 1 + fn.absolute(sp.log(y))))
        size = sum(fn.absolute(term.xreplace({v: clipped(x, -FARTHEST, FARTHEST)})) for term in terms)
        size += fn.absolute(at(low)) + fn.absolute(at(high))
        mass = side * (fn.where(side < 0, at(low), at(high)) - at(x))
        return fn.where((mass > 1e-4 * size) & (mass < FARTHEST**0.5), sp.log(mass), NAN)

    def guess(p: Expr, q: Expr) -> tuple[Expr, Expr]:
        root = next(solutions(primitive, v, level := sp.Dummy(real=True)), None)
        if root is None:
            return NAN, NAN
        return in_both_tails(root.xreplace({level: Q * at(low) + P * at(high)})).xreplace({P: p, Q: q}), NAN

    centre = fn.where(high - low < INF, low / 2 + high / 2, clipped(sp.S.Zero, low + 1, high - 1))
    spread = fn.where(high - low < INF, (high - low) / 4, 1)
    law = Formulas(
        low, high, closed_tail, lambda x: log_height.xreplace({v: x}), centre=centre, spread=spread
    )
    law = replace(
        law,
        points=(*points, sp.S.Zero, *_turning_points(body, v)),
        rise=at(high) - at(low) if is_cdf else NAN,
    )
    if primitive is None:
        return replace(law, tail=integrated(law))
    return replace(law, tail=integrated(law, closed_tail), guess=guess)


def normalised(law: Formulas) -> Formulas:
    total = law.tail(law.high, sp.S.NegativeOne)
    return replace(
        law,
        tail=lambda x, side: law.tail(x, side) - total,
        density=lambda x: law.density(x) - total,  # type: ignore[misc]
    )
