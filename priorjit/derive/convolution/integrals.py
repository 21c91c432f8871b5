"""Components with no closed form. Each of their formulas is an expectation under one quadrature rule."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import sympy as sp

from priorjit.derive import functions as fn
from priorjit.derive.convolution.component import Component, b, s, x
from priorjit.derive.convolution.quadratic import LOG_NOISE, ROOT_TWO_PI
from priorjit.derive.functions import INF, Expr
from priorjit.derive.trees import substituted

z, offset = sp.symbols("z offset", real=True)  # a node, in standard form, and its distance from the mean
# What the rule itself gives: see `numerics.posterior_nodes`.
log_total, middle, miss = sp.symbols("log_total middle miss", real=True)


class item(sp.Function):
    """One of the results of `integrals`."""

    def _eval_is_extended_real(self) -> bool:
        return True

    def _eval_is_commutative(self) -> bool:
        return True


class integrals(sp.Function):
    """A call of an `Integral` by its name, on x, s, b and a tuple of its operands."""

    def _eval_is_commutative(self) -> bool:
        return True


@dataclass(frozen=True)
class Curve:
    """The effect is centre + scale * z, for z with this log density between the bounds."""

    log_density: Expr
    centre: Expr
    scale: Expr
    low: Expr
    high: Expr
    bulk: tuple[Expr, Expr]  # a rough centre and spread of z
    marks: tuple[Expr, ...]  # where the density may have a peak or a kink


@dataclass(frozen=True)
class Integral:
    """A function of one row. `results` are formulas in the means of the `integrands` over the nodes."""

    name: Expr
    curve: Curve
    operands: Sequence[Expr]
    integrands: dict[Expr, Expr]
    results: Sequence[Expr]

    @property
    def row(self) -> tuple[Expr, Expr, Expr]:
        """The estimate, its error and the threshold of the tails, in standard form."""
        centre, scale = self.curve.centre, self.curve.scale
        return (x - centre) / scale, s / fn.absolute(scale), _threshold(self.curve)


def _threshold(curve: Curve) -> Expr:
    return fn.grouped((b - curve.centre) / curve.scale)


def _edge_density(curve: Curve, end: Expr) -> Expr:
    log_joint = (
        substituted(curve.log_density, {z: end}) - ((x - curve.centre - curve.scale * end) / s) ** 2 / 2
    )
    density = fn.exponential(log_joint - log_total)
    return fn.where(sp.Le(density, INF, evaluate=False), density, 0)


def by_quadrature(
    name: Expr, curve: Curve, operands: Sequence[Expr], free: Sequence[Expr]
) -> tuple[Component, Integral]:
    """The slopes follow from Fisher's identity and Leibniz's rule."""
    effect, means = curve.centre + curve.scale * z, dict[Expr, Expr]()

    def expected(value: Expr) -> Expr:
        factor, varying = value.as_independent(z, offset, as_Add=False)
        if varying == 1 or value == 0:
            return value
        return factor * means.setdefault(varying, sp.Symbol(f"sum{len(means)}", real=True))

    log_joint, variance = curve.log_density + LOG_NOISE.subs(b, effect), expected(offset**2)
    sides = [expected(fn.where(side * (z - _threshold(curve)) > 0, 1, 0)) for side in (-1, 1)]
    results = [log_total, effect.subs(z, middle), curve.scale**2 * variance]
    results += [fn.where(curve.scale > 0, *pair) for pair in (sides, sides[::-1])]
    residual = fn.grouped(curve.scale * fn.grouped(miss - offset))
    for variable in [s, *free]:
        score = substituted(log_joint.diff(variable), {x: effect + residual})
        moves = [
            (end, side * end.diff(variable) * _edge_density(curve, end))
            for side, end in [(-1, curve.low), (1, curve.high)]
            if end.has(variable)
        ]
        covariance = expected(offset * score) + sp.Add(*(fn.times(move, end - middle) for end, move in moves))
        results += [expected(score) + sp.Add(*(move for _, move in moves))]
        results += [effect.diff(variable).subs(z, middle) + curve.scale * covariance]

    called = integrals(name, x, s, b, sp.Tuple(*operands))
    # Only the tails need a cut at the threshold.
    uncut = integrals(name, x, s, fn.NAN, sp.Tuple(*operands))
    exponent, mean, variance, below, above, *slopes = (
        item(called if index in (3, 4) else uncut, index) for index in range(len(results))
    )
    log_slopes, mean_slopes = (dict(zip([s, *free], slopes[k::2], strict=True)) for k in range(2))
    component = Component(
        1 / (ROOT_TWO_PI * s), exponent, mean, variance, log_slopes, mean_slopes, (below, above), False
    )
    return component, Integral(name, curve, operands, {v: k for k, v in means.items()}, results)
