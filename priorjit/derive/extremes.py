"""A family with a scale, where its standard value x / scale leaves the floats although x does not.

Only a small shape puts mass out there, as in Gamma(0.001, scale=1000). The formulas go on in
t = log |x / scale|, in which such a tail is a straight line, unless it has a closed form.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import sympy as sp

from priorjit.derive import functions as fn
from priorjit.derive import operators as op
from priorjit.derive.functions import INF, Expr
from priorjit.derive.stable import log_size
from priorjit.derive.trees import substituted

Formula = Callable[..., Expr]
_Z = sp.Dummy(real=True)
_EDGE = 690  # of t
_SMALLEST, _LARGEST = 1e-300, 1e300


def _in_logs(formula: Expr, t: Expr) -> Expr:
    """With exp(t) for z, and no exponential left under a log or a power, where it would underflow first."""
    powers = {part: fn.exponential(part.exp * t) for part in formula.atoms(sp.Pow) if part.base == _Z}
    return substituted(formula, {sp.log(_Z): t, fn.log_abs(_Z): t, **powers, _Z: fn.exponential(t)})


@dataclass(frozen=True)
class Extremes:
    density: Formula
    is_positive: bool
    tail: Formula | None = None  # with `quantile`, if those are closed forms
    quantile: Formula | None = None

    def _line(self, t: Expr) -> tuple[Expr, Expr, Expr]:
        """The edge on t's side, the log of the mass beyond it, and the slope of that in t."""
        at, edge = sp.Dummy(real=True), fn.where(t < 0, -_EDGE, _EDGE)
        per_log = sp.expand_mul(_in_logs(self.density(_Z), at).replace(fn.times, sp.Mul) + at)
        height, nearer = (substituted(per_log, {at: place}) for place in (edge, 3 * edge / 4))
        slope = 4 * fn.grouped(height - nearer) / edge
        return edge, height - fn.log_abs(slope), slope

    def _is_extreme(self, z: Expr) -> Expr:
        """One comparison, since SymPy sorts the parts of an And by their size, which takes long to count."""
        return fn.overshoot(z, _SMALLEST if self.is_positive else 0, _LARGEST) > 0

    def with_tail(self, offset: Expr, scale: Expr, side: Expr, usual: Expr) -> Expr:
        t = fn.log_ratio(fn.absolute(offset), scale)
        if self.tail is not None:
            extreme = _in_logs(self.tail(_Z, side), t)
        else:
            edge, log_mass, slope = self._line(t)
            outer = log_mass + slope * (t - edge)
            is_outer = (side * (t if self.is_positive else offset)) > 0
            extreme = fn.where(is_outer, outer, fn.log1mexp(outer))
        z = fn.where(scale > 0, fn.where(fn.absolute(offset) < INF, offset / scale, 1), 1)
        return op.rare_case(extreme, self._is_extreme(z), usual)

    def scaled(self, z: Expr, scale: Expr, p: Expr, q: Expr) -> Expr:
        """scale times the standard quantile z."""
        is_low = z < 1
        if self.quantile is not None:
            t = log_size(self.quantile(p, q))
        else:
            edge, log_mass, slope = self._line(fn.absolute(z) - 1)
            wanted = fn.log_near_one(fn.where(is_low, p, q), -fn.where(is_low, q, p))
            t = edge + (wanted - log_mass) / slope
        return op.rare_case(fn.scaled_exp(fn.where(z < 0, -scale, scale), t), self._is_extreme(z), scale * z)
