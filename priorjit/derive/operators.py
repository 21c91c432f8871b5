"""SymPy nodes for what a kernel computes by iteration or looks up, with the rules for their derivatives.

A function argument is a `Lambda`. The generator turns each into a helper of its own.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import sympy as sp

from priorjit.derive import functions as fn
from priorjit.derive.functions import INF, NAN, Expr
from priorjit.derive.trees import TABLE as TABLE
from priorjit.derive.trees import rebuilt, remembered, substituted

_UNUSED = sp.Dummy()  # every helper of a kernel takes a variable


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
solve_tail, solve_log_tail, search_tail = map(_operator, ["solve_tail", "solve_log_tail", "search_tail"])
mean_under, mean_over = map(_operator, ["mean_under", "mean_over"])
bulk_distance, negative_share = map(_operator, ["bulk_distance", "negative_share"])
next_change, gather = map(_operator, ["next_change", "gather"])
table_quantile, linear_quantile = map(_operator, ["table_quantile", "linear_quantile"])
listed_quantile, listed_log_mass = map(_operator, ["listed_quantile", "listed_log_mass"])
listed_log_tail, panel_log_tail = map(_operator, ["listed_log_tail", "panel_log_tail"])
panel_log_slope = _operator("panel_log_slope")


class solve_integral(solve_tail):  # type: ignore[misc,valid-type]
    """For a tail that is a quadrature, which each step then carries on and need not begin anew."""


class panel_log_density(Operator):
    def changed(self, change: Callable[[Expr], Expr]) -> Expr:
        return fn.chain(panel_log_slope(*self.args), change(self.args[2]))


class rarely(Operator):
    """(Lambda of nothing, needed, usual): a choice whose first branch is computed only if a row needs it."""

    def changed(self, change: Callable[[Expr], Expr]) -> Expr:
        rare, needed, usual = self.args
        return rare_case(change(rare.expr), needed, change(usual))


def is_unknown(value: Expr) -> Expr:
    return sp.Ne(fn.where(value <= INF, 0, 1), 0)


def rare_case(rare: Expr, needed: Expr, usual: Expr) -> Expr:
    return usual if rare == usual else rarely(sp.Lambda(_UNUSED, rare), needed, usual)


class log_sum_over(Operator):
    """(Lambda of a position in the table to a log term and 0, first position, count, stride)."""

    def changed(self, change: Callable[[Expr], Expr]) -> Expr:
        part, *layout = self.args
        if (score := change(part.expr[0])) == 0:
            return score
        return mean_over(sp.Lambda(part.variables, sp.Tuple(part.expr[0], score)), *layout)


class Annotated(Operator):
    """Its value is its first argument. The rest say what that value means, which fixes its derivatives."""


@remembered
def bare(expr: Expr) -> Expr:
    """Without the annotations. A derivative needs none, and each level of them multiplies its size."""
    if isinstance(expr, Annotated):
        return bare(expr.args[0])
    return rebuilt(expr, [bare(part) for part in expr.args])


class rounded(Annotated):
    """(value, exact): a value that was rounded, clipped or looked up, and the formula that it stands for."""

    def changed(self, change: Callable[[Expr], Expr]) -> Expr:
        return change(self.args[1])


class normaliser(rounded):
    """The log of a user's density's integral. Where it is NaN, the formula is no distribution."""


class quantile_at(Annotated):
    """(x, Lambda of the log tail and log density, p, side): x solves F(x) = p, so differentiate that."""

    def by_level(self, speed: Expr, log_density: Expr) -> Expr:
        return speed * fn.exponential(-log_density) if speed.is_number else fn.scaled_exp(speed, -log_density)

    def changed(self, change: Callable[[Expr], Expr]) -> Expr:
        _, law, level, side = self.args
        log_tail, log_density = law.expr
        slope = self.by_level(change(level), log_density)
        slope += side * fn.chain(change(log_tail), fn.exponential(log_tail - log_density))
        return substituted(bare(slope), {law.variables[0]: bare(self)})


class quantile_at_log(quantile_at):
    """The same, with the log of the mass on that side in place of p."""

    def by_level(self, speed: Expr, log_density: Expr) -> Expr:
        _, _, log_mass, side = self.args
        return -side * speed * fn.exponential(log_mass - log_density)


class sign_changes(Annotated):
    """(0, Lambda of a number that changes at each peak or kink, limits, Lambda of those that are jumps)."""


def next_point(after: Expr, points: Expr) -> Expr:
    """The least of the points above `after`, or infinity."""
    following = sp.oo
    scans, listed = sp.sift(points, lambda point: isinstance(point, sign_changes), binary=True)
    for point in listed:
        following = fn.minimum(fn.where(point > after, point, sp.oo), following)
    for _, signs, limits, _ in (scan.args for scan in scans):
        following = next_change(signs, after, fn.minimum(following, limits[1]), limits)
    return following


def integrand(variable: Expr, log_density: Expr, score: Expr, points: Expr) -> Expr:
    """The pair of functions that `numerics.quadrature` takes."""
    following = sp.Tuple(next_point(variable, points), 0)
    return sp.Tuple(sp.Lambda(variable, sp.Tuple(log_density, score)), sp.Lambda(variable, following))


class integral_of(Annotated):
    """(value, Lambda of the log density, low, high, points, spread): Leibniz's rule, in logs."""

    def at(self, formula: Expr, x: Expr) -> Expr:
        return substituted(formula, {self.args[1].variables[0]: x})

    def hazard(self, x: Expr) -> Expr:
        """The density at an end over the integral."""
        return fn.exponential(self.at(self.args[1].expr, x) - self)

    def mean(self, score: Expr) -> Expr:
        _, density, low, high, points, spread = self.args[:6]
        return mean_under(integrand(density.variables[0], density.expr, score, points), low, high, spread)

    def changed(self, change: Callable[[Expr], Expr]) -> Expr:
        _, density, low, high, points = self.args[:5]
        score = change(density.expr)
        slope = self.mean(score) if score != 0 else sp.S.Zero

        def flow(place: Expr, seen_at: Expr) -> Expr:
            speed = change(place)
            return fn.times(speed, self.hazard(seen_at)) if speed != 0 else 0

        for point in points if density.expr.has(fn.where, fn.sign, fn.floor, fn.ceil) else ():
            if isinstance(point, sign_changes):
                # Such a jump moves at a speed that is not known, so there is no gradient to give.
                slope += NAN if any(change(term) != 0 for term in point.args[3].expr) else 0
                continue
            jump = flow(point, fn.just_below(point)) - flow(point, fn.just_above(point))
            slope += fn.where((point > low) & (point < high), jump, 0)
        return slope + flow(high, high) - flow(low, low)


class tail_of(integral_of):
    """The same for a family's tail, which may be far smaller than the least float."""

    def hazard(self, x: Expr) -> Expr:
        """Far out, from the density's own slopes: there a difference of two logs has too few digits."""
        (variable,), log_density = self.args[1].variables, self.args[1].expr
        slope, bend = (self.at(log_density.diff(variable, order), x) for order in (1, 2))
        bent = fn.where(bare(self) < -1e4, fn.absolute(bend) / slope**2, 1)
        return fn.where(bent < 1e-5, fn.absolute(slope - bend / slope), super().hazard(x))


log_integral = _operator("log_integral")


class log_mass_between(Operator):
    """(Lambda of the log density, a, b, log tail at a, log tail at b): log |exp(at a) - exp(at b)|."""

    def changed(self, change: Callable[[Expr], Expr]) -> Expr:
        at_a, at_b = self.args[3:]
        larger, smaller = (
            fn.where(at_a > at_b, change(a), change(b)) for a, b in [(at_a, at_b), (at_b, at_a)]
        )
        # The weight's own error, which grows with the logs, must multiply only the difference.
        return larger + fn.chain(fn.exponential(fn.minimum(at_a, at_b) - self), fn.grouped(larger - smaller))
