"""What kernels need to know of a prior's component under normal noise, and how its marginal gives that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import sympy as sp

from priorjit.derive import functions as fn
from priorjit.derive.functions import Expr

x, b = sp.symbols("x b", real=True)  # an estimate, and a value of its effect
s = sp.Symbol("s", positive=True)  # the standard error
_TIDY_LIMIT = 250  # operations; factoring a longer formula can take minutes


def numeric(name: str, definition: Expr, slope: Expr | None = None) -> Expr:
    """A function of `numerics.truncated`. Its slope may be named, where that has a stable version too."""
    function = fn.defined(name, definition)
    if slope:
        function.fdiff = lambda self, argindex=1: slope(*self.args)
    return function


def _log_mills(z: Expr) -> Expr:
    return sp.log(fn.ndtr.definition(z)) + z**2 / 2


def _slope(function: Expr, order: int, z: Expr) -> Expr:
    return function(b).diff(b, order).subs(b, z)


truncated_variance = numeric("truncated_variance", lambda z: _slope(_log_mills, 2, z))
truncated_mean = numeric("truncated_mean", lambda z: _slope(_log_mills, 1, z), truncated_variance)
log_mills = numeric("log_mills", _log_mills, truncated_mean)
hazard = numeric("hazard", lambda z: _slope(fn.log_ndtr.definition, 1, z))
scaled_mass = numeric("scaled_mass", lambda z: fn.ndtr(z) * sp.exp(fn.minimum(z, 0) ** 2 / 2))


@dataclass(frozen=True)
class Component:
    """Formulas in `x`, `s` and the component's own numbers. Its marginal is factor * exp(exponent)."""

    factor: Expr
    exponent: Expr
    mean: Expr
    variance: Expr
    log_slopes: dict[Expr, Expr]  # of the log marginal, in s and each free number
    mean_slopes: dict[Expr, Expr]
    tails: tuple[Expr, Expr] | None  # P(effect <= b) and P(effect >= b), if known
    is_normal: bool  # whether the tails are those of N(mean, variance), which may be a point
    # For EM: the log prior density, if it is a polynomial in `b`, and the numbers that set its bounds.
    log_prior: Expr | None = None
    edges: frozenset[Expr] = frozenset()


def tidy(expr: Expr) -> Expr:
    """The expression as one factored fraction, in which terms that cancel are gone."""
    if sp.count_ops(expr) > _TIDY_LIMIT:
        return expr
    opaque = [*expr.atoms(sp.Function), *(p for p in expr.atoms(sp.Pow) if not p.exp.is_Integer)]
    masks = {part: sp.Dummy() for part in sorted(opaque, key=sp.default_sort_key) if not part.is_number}
    factored = sp.factor(sp.cancel(expr.xreplace(masks)))
    if sp.count_ops(factored) > 2 * sp.count_ops(expr.xreplace(masks)):
        return expr  # nothing cancelled, and multiplying out would only lose digits
    return factored.xreplace({mask: part for part, mask in masks.items()})


def _without_logarithms(log_marginal: Expr) -> tuple[Expr, Expr]:
    """A factor and an exponent, since a root costs less than a logarithm."""
    factor, exponent = sp.S.One, sp.S.Zero
    for term in sp.Add.make_args(log_marginal):
        power, rest = term.as_coeff_Mul()
        if isinstance(rest, sp.log) and not rest.has(x) and (2 * power).is_Integer and abs(power) <= 1:
            factor *= rest.args[0] ** power
        else:
            exponent += term
    return factor, exponent


def _normal_tails(mean: Expr, variance: Expr) -> tuple[Expr, Expr]:
    steps = fn.where(mean <= b, 1, 0), fn.where(mean >= b, 1, 0)
    if variance == 0:
        return steps
    distance, is_spread = fn.grouped(b - mean), sp.Gt(variance, 0, evaluate=False)
    smaller = fn.ndtr(-fn.absolute(distance) / sp.sqrt(variance))
    is_below = sp.Lt(distance, 0, evaluate=False)
    below, above = fn.where(is_below, smaller, 1 - smaller), fn.where(is_below, 1 - smaller, smaller)
    return fn.where(is_spread, below, steps[0]), fn.where(is_spread, above, steps[1])


def _truncated_tails(z: Expr, mean: Expr, variance: Expr) -> tuple[Expr, Expr] | None:
    """The tails, if the mean and variance are those of a normal that is cut off on one side."""
    spread = mean.xreplace({truncated_mean(z): b}).diff(b)
    edge = tidy(mean - spread * truncated_mean(z))
    if edge.has(x) or tidy(variance - spread**2 * truncated_variance(z)) != 0:
        return None
    depth = fn.maximum((b - edge) / spread, 0)
    far = fn.where(z < 0, depth * (z - depth / 2), -(fn.minimum(z - depth, 0) ** 2) / 2)
    beyond = sp.exp(far) * scaled_mass(z - depth) / scaled_mass(z)
    # Far from the edge, 1 - beyond would round a small probability to zero.
    within = fn.where(z > 0, (fn.ndtr(depth - z) - fn.ndtr(-z)) / scaled_mass(z), 1 - beyond)
    beyond, within = fn.where(depth > 0, beyond, 1), fn.where(depth > 0, within, 0)
    return fn.where(spread > 0, within, beyond), fn.where(spread > 0, beyond, within)


def _left_limit(cdf: Expr) -> Expr:
    """P(effect < b). It differs from the CDF at a point mass, which only a condition can hold."""
    conditions = cdf.atoms(sp.core.relational.Relational)
    return cdf.xreplace({each: each.xreplace({b: fn.just_below(b)}) for each in conditions})


def of_marginal(log_marginal: Expr, free: Sequence[Expr], cdf: Expr | None = None) -> Component:
    """The posterior's moments by Tweedie's formulas, and the slopes in `s` and each of `free`."""
    variables = [s, *free]
    masses = [term for term in sp.Add.make_args(log_marginal) if isinstance(term, fn.log_ndtr)]
    if len(masses) == 1:
        # Where z < 0, log Φ(z) hides a square that cancels the rest; bring it into the open.
        (z,), rest = masses[0].args, log_marginal - masses[0]
        factor, upper = _without_logarithms(rest)
        lower = tidy(upper - z**2 / 2)
        smooth = rest - upper + lower + log_mills(z)
        factor, exponent = factor * scaled_mass(z), fn.where(z < 0, lower, upper)
        log_slopes = {
            name: fn.where(z < 0, smooth.diff(name), rest.diff(name) + hazard(z) * z.diff(name))
            for name in variables
        }
    else:
        smooth, (factor, exponent) = log_marginal, _without_logarithms(log_marginal)
        log_slopes = {name: log_marginal.diff(name) for name in variables}
    mean = tidy(x + s**2 * smooth.diff(x))
    variance = tidy(s**2 * mean.diff(x))
    is_normal = cdf is None and not variance.has(x)  # only a normal has no cumulant beyond the second
    tails: tuple[Expr, Expr] | None
    if cdf is not None:
        tails = (cdf, 1 - _left_limit(cdf))
    elif is_normal:
        tails = _normal_tails(mean, variance)
    else:
        tails = _truncated_tails(z, mean, variance) if len(masses) == 1 else None
    mean_slopes = {name: tidy(mean.diff(name)) for name in variables}
    return Component(factor, exponent, mean, variance, log_slopes, mean_slopes, tails, is_normal)
