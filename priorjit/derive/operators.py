"""SymPy nodes for what a kernel computes by iteration or looks up, with the rules for their derivatives.

A function argument is a `Lambda`. The generator turns each into a helper of its own.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import sympy as sp

from priorjit.derive import functions as fn
from priorjit.derive.functions import Expr
from priorjit.derive.trees import substituted

TABLE = sp.Symbol("table")


class Operator(sp.Function):
    def _eval_is_commutative(self) -> bool:
        return True

    def _eval_is_extended_real(self) -> bool:
        return True

    def changed(self, change: Callable[[Expr], Expr]) -> Expr:
        return sp.S.Zero


def _operator(name: str) -> Any:
    return type(name, (Operator,), {})


# These are flat in their arguments, or only ever differentiated through a node below.
solve_tail, search_tail, mean_under = map(_operator, ["solve_tail", "search_tail", "mean_under"])
table_quantile, linear_quantile = map(_operator, ["table_quantile", "linear_quantile"])
listed_quantile, listed_log_mass = map(_operator, ["listed_quantile", "listed_log_mass"])
listed_log_tail, panel_log_tail = map(_operator, ["listed_log_tail", "panel_log_tail"])
panel_log_slope = _operator("panel_log_slope")


class panel_log_density(Operator):
    def changed(self, change: Callable[[Expr], Expr]) -> Expr:
        return panel_log_slope(*self.args) * change(self.args[2])


class Annotated(Operator):
    """Its value is its first argument. The rest say what that value means, which fixes its derivatives."""


class quantile_at(Annotated):
    """(x, Lambda of the log tail and log density, p, side): x solves F(x) = p, so differentiate that."""

    def changed(self, change: Callable[[Expr], Expr]) -> Expr:
        _, law, p, side = self.args
        log_tail, log_density = law.expr
        slope = change(p) * fn.exponential(-log_density)
        slope += side * change(log_tail) * fn.exponential(log_tail - log_density)
        return substituted(slope, {law.variables[0]: self})


def integrand(variable: Expr, log_density: Expr, score: Expr, points: Expr) -> Expr:
    """The pair of functions that `numerics.quadrature` takes."""
    following = sp.oo
    for point in points:
        following = fn.where((point > variable) & (point < following), point, following)
    return sp.Tuple(
        sp.Lambda(variable, sp.Tuple(log_density, score)), sp.Lambda(variable, sp.Tuple(following, 0))
    )


class integral_of(Annotated):
    """(value, Lambda of the log density, low, high, points, spread): Leibniz's rule, in logs."""

    def changed(self, change: Callable[[Expr], Expr]) -> Expr:
        _, density, low, high, points, spread = self.args
        variable, slope = density.variables[0], sp.S.Zero
        if (score := change(density.expr)) != 0:
            slope = mean_under(integrand(variable, density.expr, score, points), low, high, spread)

        def flow(place: Expr, seen_at: Expr) -> Expr:
            speed = change(place)
            return (
                fn.times(speed, fn.exponential(substituted(density.expr, {variable: seen_at}) - self))
                if speed != 0
                else 0
            )

        for point in points if density.expr.has(fn.where, fn.sign, fn.floor, fn.ceil) else ():
            jump = flow(point, fn.just_below(point)) - flow(point, fn.just_above(point))
            slope += fn.where((point > low) & (point < high), jump, 0)
        return slope + flow(high, high) - flow(low, low)


log_integral = _operator("log_integral")


class log_mass_between(Operator):
    """(Lambda of the log density, a, b, log tail at a, log tail at b): log |exp(at a) - exp(at b)|."""

    def changed(self, change: Callable[[Expr], Expr]) -> Expr:
        at_a, at_b = self.args[3:]
        change_a, change_b = (fn.times(fn.exponential(at - self), change(at)) for at in (at_a, at_b))
        return fn.where(at_a > at_b, 1, -1) * (change_a - change_b)
