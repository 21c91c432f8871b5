"""Everything that a kernel needs of a distribution, and how a family's definition yields it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import sympy as sp

from priorjit.derive import functions as fn
from priorjit.derive import operators as op
from priorjit.derive.extremes import Extremes
from priorjit.derive.functions import INF, NAN, Expr
from priorjit.derive.inversion import P, Q, derived_quantile, merged, whole_quantile
from priorjit.derive.stable import log_size, logarithm, stabilised, without_underflow
from priorjit.derive.trees import substituted
from priorjit.families.catalogue import FAMILIES
from priorjit.families.family import WHOLE, Family
from priorjit.numerics.roots import GOOD_ENOUGH

Formula = Callable[..., Expr]


def clipped(x: Expr, low: Expr, high: Expr) -> Expr:
    x = x if low == -sp.oo else fn.maximum(x, low)
    return x if high == sp.oo else fn.minimum(x, high)


def _is_quadrature(log_mass: Expr) -> bool:
    value = log_mass.args[0] if isinstance(log_mass, op.integral_of) else None
    return isinstance(value, op.log_integral) and value.args[4] == NAN


@dataclass(frozen=True)
class Formulas:
    """A distribution in standard form, until `placed` applies its location and scale.

    The formulas in the fields need hold only on the support; the methods hold everywhere.
    """

    low: Expr
    high: Expr
    tail: Formula  # (x, side): the log of the mass at or below x if side < 0, else above x
    density: Formula | None = None  # the log of it
    mass: Formula | None = None  # the log of it
    direct: Formula | None = None  # (p, q): a quantile that needs no solver
    guess: Formula | None = None  # (p, q): where the solver starts, and a bound on the error of that, or NaN
    quick: Formula | None = None  # the same, but cheap, and good only where nothing cancels
    centre: Expr = sp.S.Zero
    spread: Expr = sp.S.One
    # For a quadrature, where `spread` is a mere start and this is slow to find.
    true_spread: Expr | None = None
    finest: Expr = sp.oo  # the width of the narrowest peak, if there are several
    atoms: tuple[Expr, ...] = ()  # the point masses of a distribution that also has a density
    whole: bool = False
    points: tuple[Expr, ...] = ()  # where the density may peak or have a kink; with none, at its centre
    rise: Expr = NAN  # of a user's CDF, from one bound to the other
    total: Expr = sp.S.Zero  # the log of a user's density's integral, until it is normalised
    underflows: Expr = sp.false  # whether `direct` has lost the tail that it starts from
    about: Callable[[Expr], Formulas] | None = None  # see `_about`
    extremes: Extremes | None = None
    location: Expr = sp.S.Zero
    scale: Expr = sp.S.One

    def covers(self, x: Expr) -> Expr:
        above = x >= self.low if self.low != -sp.oo else sp.true
        below = x <= self.high if self.high != sp.oo else sp.true
        return sp.And(above, below, fn.floor(x) >= x if self.whole else sp.true)

    def log_density(self, x: Expr) -> Expr:
        return fn.where(self.covers(x), self.density(x), -sp.oo) if self.density else -sp.oo

    def log_mass(self, x: Expr) -> Expr:
        return fn.where(self.covers(x), self.mass(x), -sp.oo) if self.mass else -sp.oo

    def log_tail(self, x: Expr, side: Expr) -> Expr:
        inside = self.tail(fn.floor(x) if self.whole else x, sp.S(side))
        low, high = (bound.xreplace({sp.oo: INF, -sp.oo: -INF}) for bound in (self.low, self.high))
        inside = fn.where(x < low if self.mass else x <= low, fn.where(side < 0, -sp.oo, 0), inside)
        return fn.where(x >= high, fn.where(side < 0, 0, -sp.oo), inside)

    def log_probability(self, x: Expr) -> Expr:
        """The log mass where there is one, else the log density."""
        if not (self.density and self.mass):
            return self.log_mass(x) if self.mass else self.log_density(x)
        return fn.where(self.log_mass(x) > -INF, self.log_mass(x), self.log_density(x))

    def _equation(self, side: Expr) -> Expr:
        x = sp.Dummy(real=True)
        return sp.Lambda(x, sp.Tuple(self.tail(x, side), self.density(x) if self.density else NAN))

    def _limits(self) -> Expr:
        low, high = self.low, self.high
        if self.mass and not self.whole:
            # The solver stays strictly inside its bounds, and a point mass may lie on one or far from both.
            low = low if low.is_infinite else fn.just_below(low)
            high = high if high.is_infinite else fn.just_above(high)
        return sp.Tuple(low, high, self.centre, self.spread, self.finest)

    def implicit(self, value: Expr, p: Expr, q: Expr) -> Expr:
        """A quantile that was found numerically, with the derivatives that its equation implies."""
        side = fn.where(p < q, -1, 1)
        return op.quantile_at(value, self._equation(side), p, side)

    def _solved(self, p: Expr, q: Expr, skipped: Expr) -> Expr:
        side = fn.where(p < q, -1, 1)
        if self.whole:
            return self.quantile_of_log(sp.log(fn.minimum(p, q)), side, NAN)
        if self.mass:
            p, q = fn.maximum(p, 1e-300), fn.maximum(q, 1e-300)
        x = sp.Dummy(real=True)
        offset, varying = self.tail(x, side).as_independent(x, as_Add=True)
        if _is_quadrature(varying) and not self.mass:
            value = op.solve_integral(varying.args[0].args[0], p, q, self._limits(), offset)
            return self.implicit(value, p, q)
        guess = self.guess(p, q) if self.guess else (NAN, NAN)
        value = op.solve_tail(self._equation(side), fn.where(skipped, NAN, p), q, self._limits(), *guess)
        if self.quick:
            rough, error = self.quick(p, q)
            is_good = (error < GOOD_ENOUGH * fn.absolute(rough)) & (rough > self.low) & (rough < self.high)
            value = op.rare_case(value, sp.Eq(fn.where(is_good, 1, 0), 0), rough)
        return self.implicit(value, p, q) if self.density else value

    def quantile_of_log(self, log_mass: Expr, side: Expr, start: Expr) -> Expr:
        """The quantile with this log mass on one side of it, searched for from `start`."""
        equation = self._equation(side)
        if self.whole:
            return op.search_tail(equation, log_mass, side, self._limits())
        value = op.solve_log_tail(equation, log_mass, side, self._limits(), start)
        return op.quantile_at_log(value, equation, log_mass, side) if self.density else value

    def quantile(self, p: Expr, q: Expr) -> Expr:
        hits = []
        for atom in self.atoms:
            before, through = (fn.exponential(self.log_tail(x, -1)) for x in (fn.just_below(atom), atom))
            hits.append(((p > before) | (before <= 0)) & (p <= through) & (before < through))
        value = self.direct(p, q) if self.direct else self._solved(p, q, sp.Or(*hits))
        for atom, hit in zip(self.atoms, hits, strict=True):
            value = fn.where(hit, atom, value)
        return value

    def placed(self) -> Formulas:
        location, scale = self.location, self.scale
        if (location, scale) == (0, 1):
            return self

        def moved(z: Expr) -> Expr:
            return z if z.is_infinite else location + scale * z

        def density(x: Expr) -> Expr:
            offset = fn.grouped(x - location)
            z = fn.grouped(offset / scale)  # in brackets, or SymPy would square each on its own
            log_z = fn.log_ratio(fn.absolute(offset), scale)  # also where z itself leaves the floats
            logs = {sp.log(z): log_z, fn.log_abs(z): log_z}
            return substituted(self.density(z), logs) - sp.log(scale)  # type: ignore[misc]

        def tail(x: Expr, side: Expr) -> Expr:
            usual = self.tail(fn.times(x - location, 1 / scale), side)
            return self.extremes.with_tail(x - location, scale, side, usual) if self.extremes else usual

        def quantile(p: Expr, q: Expr) -> Expr:
            z = self.quantile(p, q)
            return location + self.extremes.scaled(z, scale, p, q) if self.extremes else moved(z)

        return Formulas(
            moved(self.low),
            moved(self.high),
            tail=tail,
            density=density,
            direct=quantile,
            centre=moved(self.centre),
            spread=scale * self.spread,
            points=tuple(map(moved, self.points)),
        )


def integrated(
    law: Formulas,
    known: Formula | None = None,
    always: bool = False,
    tolerance: Expr = sp.oo,
    kind: Any = op.integral_of,
) -> Formula:
    """The tail as an integral of the density. `known(x, side)` is faster: `always`, or where not NaN."""

    def tail(x: Expr, side: Expr) -> Expr:
        v, marks = sp.Dummy(real=True), sp.Tuple(*dict.fromkeys(law.points or [law.centre]))
        density = law.density(v)  # type: ignore[misc]
        bounds = fn.where(side < 0, law.low, x), fn.where(side < 0, x, law.high)
        value = known(x, side) if known else NAN
        spread = needed = law.spread
        if law.true_spread is not None:
            spread = law.true_spread
            needed = op.rare_case(spread, op.is_unknown(value), 1)
        if not always:
            integrand = op.integrand(v, density, sp.S.Zero, marks)
            value = op.log_integral(integrand, *bounds, needed, value, tolerance)
        return kind(value, sp.Lambda(v, density), *bounds, marks, spread)

    return tail


def _complement(cdf: Expr, x: Expr) -> Expr:
    if isinstance(cdf, fn.where):
        return fn.where(cdf.args[0], *(_complement(branch, x) for branch in cdf.args[1:]))
    if isinstance(cdf, fn.ndtr | sp.erf):
        return fn.ndtr(-cdf.args[0]) if isinstance(cdf, fn.ndtr) else sp.erfc(cdf.args[0])
    if isinstance(cdf, sp.exp) and isinstance(cdf.args[0], fn.LOG_TAILS):
        *arguments, side = cdf.args[0].args
        return sp.exp(cdf.args[0].func(*arguments, -side))
    return sp.together(1 - cdf) if cdf.has(x) and cdf.is_rational_function(x) else 1 - cdf


@functools.cache
def _derived(family: Family) -> tuple[list[Expr], Expr | None, Expr, Expr | None]:
    """The symbols x, side and the shapes; then the log tail, the log density and the quantile in them."""
    x, side = sp.Dummy("x", real=True), sp.Dummy("side", real=True)
    shapes = family.split([sp.Dummy(name, real=True) for name in family.arguments])[2]
    cdf = family.cdf and family.cdf(fn.NAMESPACE, x, *shapes)
    if family.density:
        density = logarithm(family.density(fn.NAMESPACE, x, *shapes))
    else:
        density = log_size(sp.powsimp(cdf.diff(x), combine="exp"))  # type: ignore[union-attr]
    if cdf is None:
        return [x, side, *shapes], None, density, None

    if family.symmetric:
        survival, tail = cdf.xreplace({x: -x}), logarithm(cdf).xreplace({x: -side * x})
    else:
        survival = family.survival(fn.NAMESPACE, x, *shapes) if family.survival else _complement(cdf, x)
        log_of = log_size if cdf.is_rational_function(x) else logarithm
        tail = merged(side < 0, *(without_underflow(log_of(mass)) for mass in (cdf, survival)))
    if family.quantile:
        quantile = family.quantile(fn.NAMESPACE, P, Q, *shapes)
    elif family.whole:
        whole = [
            s
            for s, rule in zip(shapes, family.split(family.arguments.values())[2], strict=True)
            if rule is WHOLE
        ]
        quantile = whole_quantile(cdf, x, whole)
    else:
        example = family.split(family.example)[2]
        values = dict(zip(shapes, map(float, example), strict=True))
        quantile = derived_quantile(cdf, survival, x, values, *family.support(*example))
    return [x, side, *shapes], stabilised(tail), density, quantile


def _about(law: Formulas, anchor: Expr) -> Formulas:
    """A normal law on the side of `anchor` away from its mean, scaled up so that its density there is 1/√2π.

    A window far from the mean then needs no difference of two huge logs, nor of their derivatives.
    """
    a, t, side = sp.Dummy(real=True), sp.Dummy(real=True), sp.Dummy(real=True)
    drop = sp.factor(law.density(a + t) - law.density(a))  # type: ignore[misc]
    (score,) = law.tail(a + t, side).args
    tail = fn.scaled_log_ndtr(score) + fn.where(score < 0, drop, 0)
    offset = fn.grouped(fn.times(anchor - law.location, 1 / law.scale))
    return replace(
        law,
        location=anchor,
        density=lambda x: substituted(drop, {a: offset, t: x}) + law.density(0),  # type: ignore[misc]
        tail=lambda x, which: substituted(tail, {a: offset, t: x, side: which}),
    ).placed()


def _beta_tail(a: Expr, b: Expr, x: Expr, rest: Expr, side: Expr) -> Expr:
    return of_family(FAMILIES["Beta"], (a, b)).tail(x, side)


def of_family(family: Family, arguments: Sequence[Expr], with_extremes: bool = False) -> Formulas:
    (x, side, *stand_ins), tail, density, quantile = _derived(family)
    location, scale, shapes = family.split(arguments)
    given = dict(zip(stand_ins, shapes, strict=True))

    def formula(expr: Expr, *variables: Expr) -> Formula:
        return lambda *values: substituted(expr, given | dict(zip(variables, map(sp.S, values), strict=True)))

    low, high = map(sp.S, family.support(*shapes))
    centre, spread = map(sp.S, family.bulk(fn.NAMESPACE, *shapes))
    law = Formulas(low, high, formula(tail, x, side), centre=centre, spread=spread, whole=family.whole)
    law = replace(law, location=sp.S(location), scale=sp.S(scale))
    law = (
        replace(law, mass=formula(density, x)) if family.whole else replace(law, density=formula(density, x))
    )
    if with_extremes:
        closed = () if quantile is None else (law.tail, formula(quantile, P, Q))
        law = replace(law, extremes=Extremes(formula(density, x), low == 0, *closed))
    if isinstance(tail, fn.log_ndtr) and density.is_polynomial(x):
        law = replace(law, about=functools.partial(_about, replace(law, direct=formula(quantile, P, Q))))
    if quantile is not None:
        return replace(law, direct=formula(quantile, P, Q))
    # SymPy has no derivative of an incomplete gamma or beta function by its shape, but has the density's.
    if family.whole:
        return replace(law, tail=lambda k, which: law.tail(k, which).replace(fn.log_beta_tail, _beta_tail))
    tail = integrated(law, law.tail, always=True, kind=op.tail_of) if family.cdf else integrated(law)
    return replace(law, tail=tail)
