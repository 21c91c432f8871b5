"""The normalisation of a density whose bounds alone differ by row, from tables filled once for a binding."""

from __future__ import annotations

from dataclasses import replace

import sympy as sp

from priorjit.derive import functions as fn
from priorjit.derive import operators as op
from priorjit.derive.formulas import Formulas, clipped
from priorjit.derive.functions import NAN, Expr
from priorjit.numerics.cumulative import ROOM

_LEAST_GAP = 0.1  # between two logs whose difference keeps enough digits


class cumulative_table(op.Operator):
    """(the pair of `op.integrand`, start, end, spread, 1 for the mean score or 0 for the log mass)."""

    room = ROOM


class cumulative_value(op.Operator):
    """(table, x), or NaN."""


def _looked_up(density: Expr, score: Expr, low: Expr, high: Expr, widest: Expr) -> Expr:
    """The mean score between the bounds; or for a score of 0, the log of the mass."""
    least, most, points, spread = widest
    # A bound is beyond its range only in a row that is off the support, which is worth no quadrature.
    low, high = (
        end if end == limit else clipped(end, least, most) for end, limit in [(low, least), (high, most)]
    )

    def table(start: Expr, end: Expr, score: Expr) -> Expr:
        functions = op.integrand(density.variables[0], density.expr, score, points)
        return cumulative_table(functions, start, end, spread, int(score != 0))

    def at_ends(score: Expr) -> list[Expr]:
        """From below and from above: the integrals to the nearer bound, and to the farther."""
        rising, falling = table(least, most, score), table(most, least, score)
        return [
            cumulative_value(*pair)
            for pair in [(rising, low), (rising, high), (falling, high), (falling, low)]
        ]

    if low == least or high == most:
        return at_ends(score)[1 if low == least else 3]
    logs, values = at_ends(sp.S.Zero), at_ends(score)
    from_below, from_above = logs[0] - logs[1], logs[2] - logs[3]
    is_above = (from_above < from_below) | op.is_unknown(from_below)
    gap = fn.where(is_above, from_above, from_below)
    nearer, farther = (fn.where(is_above, values[k + 2], values[k]) for k in (0, 1))
    if score == 0:
        return fn.where(gap < -_LEAST_GAP, farther + fn.log1mexp(gap), NAN)
    return fn.where(gap < -_LEAST_GAP, farther + fn.grouped(farther - nearer) / fn.expm1(-gap), NAN)


class tabulated_integral(op.integral_of):
    """With one more argument: the bounds that hold every row's, and the points and spread between those."""

    def mean(self, score: Expr) -> Expr:
        found = _looked_up(self.args[1], score, self.args[2], self.args[3], self.args[6])
        return op.rare_case(super().mean(score), op.is_unknown(found), found)


def cumulated(law: Formulas, widest: Formulas) -> Formulas:
    """`widest` is the same formula between bounds that do not differ by row. A fixed bound is in both."""
    v = sp.Dummy(real=True)
    density, spread = sp.Lambda(v, law.density(v)), law.true_spread or law.spread  # type: ignore[misc]
    reach = sp.Tuple(widest.low, widest.high, sp.Tuple(*widest.points), widest.true_spread or widest.spread)
    found = _looked_up(density, sp.S.Zero, law.low, law.high, reach)
    value = op.rare_case(op.bare(law.total), op.is_unknown(found), found)
    total = tabulated_integral(value, density, law.low, law.high, sp.Tuple(*law.points), spread, reach)
    return replace(law, total=total)
