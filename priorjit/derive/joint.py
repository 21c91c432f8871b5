"""Formulas for one column of a joint Empirical, given the columns before it.

Each column has a rising map to a latent coordinate between 0 and 1, and those follow a normal mixture.
The map is the CDF of a table. A periodic column is first unrolled, from where its circle is cut.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import sympy as sp

from priorjit.derive import functions as fn
from priorjit.derive import operators as op
from priorjit.derive.formulas import Formula, Formulas, clipped, of_family
from priorjit.derive.functions import Expr
from priorjit.derive.operators import TABLE, Operator
from priorjit.families.catalogue import FAMILIES


class panel_cdf(Operator):
    """(table, at, x)"""

    def changed(self, change: Callable[[Expr], Expr]) -> Expr:
        return self.fdiff(3) * change(self.args[2])

    def fdiff(self, argindex: int = 1) -> Expr:
        return fn.exponential(op.panel_log_density(*self.args)) if argindex == 3 else sp.S.Zero


class conditional_quantile(Operator):
    """It is only ever differentiated through `quantile_at`."""


class part_sum_slopes(Operator):
    """Its value is a tuple."""


class item(Operator):
    """(a tuple, a position)"""


class log_part_sum(Operator):
    """(terms, table, at, column, rows, scaled, earlier, own). The terms carry their own derivatives."""

    def changed(self, change: Callable[[Expr], Expr]) -> Expr:
        *_, earlier, own = self.args
        slopes = part_sum_slopes(*self.args, self)
        speeds = enumerate(map(change, [*earlier, own]))
        return sp.Add(*(item(slopes, position) * speed for position, speed in speeds if speed != 0))


@dataclass(frozen=True)
class _Column(Formulas):
    share: Formula | None = None  # what the column adds to the joint log density
    cut: Expr = sp.S.Zero
    period: Expr = sp.S.Zero

    def rolled(self, x: Expr) -> Expr:
        return fn.where(x > self.high, x - self.period, x)

    def quantile_of_log(self, log_mass: Expr, side: Expr, start: Expr) -> Expr:
        """The solver needs a tail that is monotone, as it is on the unrolled circle."""
        width = self.high - self.low
        end = fn.where(self.period > 0, self.cut + self.period, self.high)
        line = Formulas(self.cut, end, self.tail, self.density, centre=self.cut + width / 2, spread=width)
        return self.rolled(line.quantile_of_log(log_mass, side, _unrolled(start, self.cut, self.period)))

    def log_probability(self, x: Expr) -> Expr:
        """The conditional densities telescope, so the last column alone sums over the parts."""
        return fn.where(self.covers(x), self.share(x), -sp.oo)  # type: ignore[misc]


def _with_slope(formula: Formula) -> Expr:
    residual = sp.Dummy(real=True)
    value = formula(residual)
    return sp.Lambda(residual, sp.Tuple(value, value.diff(residual)))


def _unrolled(x: Expr, cut: Expr, period: Expr) -> Expr:
    return fn.where(x < cut, x + period, x)


def latent(x: Expr, warp: Expr, cut: Expr, period: Expr) -> Expr:
    return panel_cdf(TABLE, warp, _unrolled(x, cut, period))


def column_formulas(is_last: bool, arguments: Sequence[Expr]) -> Formulas:
    """A column that is not periodic has a period of 0."""
    parts, column, warp, low, high, cut, period, *before = arguments
    earlier, normal = sp.Tuple(*before), of_family(FAMILIES["Normal"], [sp.S.Zero, sp.S.One])
    bell = _with_slope(normal.density)  # type: ignore[arg-type]

    def log_sum(last: Expr, rows: Expr, own: Expr) -> Expr:
        return log_part_sum(sp.Tuple(bell, last), TABLE, parts, column, rows, int(last is bell), earlier, own)

    def through(last: Expr, x: Expr) -> Expr:
        return log_sum(last, column + 1, latent(x, warp, cut, period))

    def log_slope(x: Expr) -> Expr:
        return op.panel_log_density(TABLE, warp, _unrolled(x, cut, period))

    def quantile(p: Expr, q: Expr) -> Expr:
        y = clipped(conditional_quantile(sp.Tuple(bell), TABLE, parts, column, earlier, p, q), 0, 1)
        return law.implicit(law.rolled(op.linear_quantile(TABLE, warp, y, 1 - y)), p, q)

    given = log_sum(bell, column, sp.S.Zero) if before else sp.S.Zero
    law = _Column(
        low,
        high,
        tail=lambda x, side: through(_with_slope(lambda r: normal.tail(r, side)), x) - given,
        density=lambda x: log_slope(x) + through(bell, x) - given,
        direct=quantile,
        share=lambda x: log_slope(x) + (through(bell, x) if is_last else 0),
        cut=cut,
        period=period,
    )
    return law
