"""Components whose log density is a quadratic on an interval, which makes the posterior a truncated normal.

Everything is measured from the posterior's highest point, so nothing cancels in a far tail.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import sympy as sp

from priorjit.derive import functions as fn
from priorjit.derive.convolution.component import (
    Component,
    b,
    numeric,
    of_marginal,
    s,
    scaled_mass,
    tidy,
    truncated_mean,
    truncated_variance,
    x,
)
from priorjit.derive.formulas import clipped
from priorjit.derive.functions import Expr
from priorjit.derive.trees import substituted

LOG_NOISE = -((x - b) ** 2) / (2 * s**2) - sp.log(s)  # less log √2π
ROOT_TWO_PI = sp.sqrt(2 * sp.pi)


def _log_window(z: Expr, width: Expr) -> Expr:
    return sp.log(fn.ndtr.definition(z) - fn.ndtr.definition(z - width)) + z**2 / 2


def _window_cumulant(order: int, z: Expr, width: Expr) -> Expr:
    return _log_window(b, width).diff(b, order).subs(b, z)


truncated_shift = numeric("truncated_shift", lambda z: truncated_mean(z) - fn.maximum(z, 0))
window_mass = numeric("window_mass", lambda z, w: sp.exp(_log_window(z, w) - fn.maximum(z, 0) ** 2 / 2))
window_shift = numeric("window_shift", lambda z, w: _window_cumulant(1, z, w) - fn.maximum(z, 0))
window_variance = numeric("window_variance", lambda z, w: _window_cumulant(2, z, w))


def point(centre: Expr, free: Sequence[Expr]) -> Component:
    return of_marginal(LOG_NOISE.subs(b, centre) - sp.log(2 * sp.pi) / 2, free)


def normal(centre: Expr, scale: Expr, free: Sequence[Expr]) -> Component:
    """The noise's variance and the prior's add up, which also holds for a scale of 0."""
    total = s**2 + scale**2
    log_marginal = -sp.log(2 * sp.pi) / 2 - sp.log(total) / 2 - (x - centre) ** 2 / (2 * total)
    return replace(of_marginal(log_marginal, free), log_prior=LOG_NOISE.xreplace({x: centre, s: scale}))


class _Posterior:
    """The normal that completing the square gives, and its part between two bounds."""

    def __init__(self, log_joint: Expr, low: Expr, high: Expr) -> None:
        slope = log_joint.diff(b)
        self._slope, variance = slope, tidy(-1 / slope.diff(b))
        self.sd = fn.grouped(sp.sqrt(variance)) if variance != s**2 else s
        self.anchor = fn.grouped(clipped(tidy(slope.subs(b, 0) * variance), low, high))
        # How many standard deviations the normal's mean lies inside each bound.
        from_low, from_high = (
            sp.oo if end.is_infinite else fn.grouped(side * self.sd * self.slope_at(end))
            for side, end in [(1, low), (-1, high)]
        )
        if low.is_infinite or high.is_infinite:
            z, self._direction = (from_high, -1) if low.is_infinite else (from_low, 1)
            self.mass, self._shift, self._variance = scaled_mass(z), truncated_shift(z), truncated_variance(z)
        else:
            window = fn.minimum(from_low, from_high), fn.grouped(fn.grouped(high - low) / self.sd)
            self._direction = fn.where(sp.Lt(from_low, from_high, evaluate=False), 1, -1)
            self.mass, self._shift = window_mass(*window), window_shift(*window)
            self._variance = window_variance(*window)

    def slope_at(self, place: Expr) -> Expr:
        return substituted(self._slope, {b: place})

    def height_at(self, place: Expr) -> Expr:
        """The density there over that at the anchor."""
        run = fn.grouped(place - self.anchor)
        return fn.exponential(run * (self.slope_at(self.anchor) - run / self.sd / self.sd / 2))

    def moments(self) -> tuple[Expr, Expr]:
        mean = fn.grouped(self.anchor + self._direction * self.sd * self._shift)
        return mean, fn.grouped(self.sd**2 * self._variance)


def piece(log_prior: Expr, low: Expr, high: Expr, free: Sequence[Expr]) -> Component:
    """At least one bound is finite. The slopes follow from Fisher's identity and Leibniz's rule."""
    log_joint = log_prior + LOG_NOISE
    whole = _Posterior(log_joint, low, high)
    mean, variance = whole.moments()
    edges = [
        (end, fn.grouped(side * whole.height_at(end) / (ROOT_TWO_PI * whole.sd * whole.mass)))
        for side, end in [(-1, low), (1, high)]
        if not end.is_infinite
    ]
    # The third central moment, by parts.
    at_edges = sp.Add(*(density * fn.grouped(end - mean) ** 2 for end, density in edges))
    skew = fn.grouped(whole.sd**2 * (whole.slope_at(mean) * variance - at_edges))
    log_slopes, mean_slopes = {}, {}
    for name in [s, *free]:
        value, slope, bend = (substituted(log_joint.diff(name).diff(b, n), {b: mean}) for n in range(3))
        moves = [(end, density * end.diff(name)) for end, density in edges]
        log_slopes[name] = value + bend * variance / 2 + sp.Add(*(move for _, move in moves))
        mean_slopes[name] = slope * variance + bend * skew / 2
        mean_slopes[name] += sp.Add(*(move * fn.grouped(end - mean) for end, move in moves))

    cut = clipped(b, low, high)
    sides = _Posterior(log_joint, low, cut), _Posterior(log_joint, cut, high)
    below, above = (side.mass * whole.height_at(side.anchor) / whole.mass for side in sides)
    return Component(
        factor=whole.mass * whole.sd / s,
        exponent=substituted(log_joint + sp.log(s), {b: whole.anchor}),
        mean=mean,
        variance=variance,
        log_slopes=log_slopes,
        mean_slopes=mean_slopes,
        tails=(below, above),
        is_normal=False,
        log_prior=log_prior,
        edges=frozenset(low.free_symbols | high.free_symbols),
    )
