"""Formulas for a law: a family, a table, or a combination of other laws.

A law's key is `(name, detail, count, inner keys)`. Its arguments come as one flat list: its own
`count`, then those of each inner law.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import sympy as sp

from priorjit.derive import functions as fn
from priorjit.derive import operators as op
from priorjit.derive.custom import custom, normalised
from priorjit.derive.formulas import Formula, Formulas, clipped, integrated, of_family
from priorjit.derive.functions import INF, NAN, Expr
from priorjit.derive.inversion import P, Q
from priorjit.derive.joint import column_formulas
from priorjit.derive.operators import TABLE
from priorjit.derive.stable import unlogged
from priorjit.families.catalogue import FAMILIES


def _point(value: Expr) -> Formulas:
    def certain(*_: Expr) -> Expr:
        return sp.S.Zero

    return Formulas(value, value, certain, mass=certain, centre=value, spread=sp.S.Zero, atoms=(value,))


def _categorical(values: Sequence[Expr], weights: Sequence[Expr], whole: bool) -> Formulas:
    """For increasing values."""

    def log_total(picked: Formula) -> Expr:
        return sp.log(sum(fn.where(picked(v), w, 0) for v, w in zip(values, weights, strict=True)))

    def quantile(p: Expr, q: Expr) -> Expr:
        through = itertools.accumulate(weights, lambda total, w: fn.grouped(total + w))
        value = values[0]
        for candidate, weight, before in zip(values[1:], weights[1:], through, strict=False):
            value = fn.where(p > fn.where(weight > 0, fn.past_ties(before), INF), candidate, value)
        return value

    return Formulas(
        values[0],
        values[-1],
        tail=lambda x, side: log_total(lambda v: ((side < 0) & (v <= x)) | ((side > 0) & (v > x))),
        mass=lambda x: log_total(lambda v: sp.Eq(x, v)),
        direct=quantile,
        centre=values[0],
        whole=whole,
    )


def _mixture(weights: Sequence[Expr], parts: Sequence[Formulas], whole: bool) -> Formulas:
    def mixed(logs: list[Expr]) -> Expr:
        pairs = [(weight, value) for weight, value in zip(weights, logs, strict=True) if value != -sp.oo]
        return fn.log_mix(*itertools.chain(*pairs))

    def density(x: Expr) -> Expr:
        # A formula may be 0/0 on its own bound, which is no reason to lose the other parts.
        logs = [part.log_density(x) for part in parts]
        return mixed([v if v == -sp.oo else fn.where(v <= INF, v, -sp.oo) for v in logs])

    lows, highs = (dict.fromkeys(getattr(part, end) for part in parts) for end in ("low", "high"))
    centre = fn.grouped(sum(w * part.centre for w, part in zip(weights, parts, strict=True)))
    spreads = [part.spread + fn.absolute(part.centre - centre) for part in parts]
    has_density = any(part.density for part in parts)
    return Formulas(
        -sp.oo if -sp.oo in lows else functools.reduce(fn.minimum, lows),
        sp.oo if sp.oo in highs else functools.reduce(fn.maximum, highs),
        tail=lambda x, side: mixed([part.log_tail(x, side) for part in parts]),
        density=density if has_density else None,
        mass=(lambda x: mixed([part.log_mass(x) for part in parts])) if any(p.mass for p in parts) else None,
        centre=centre,
        spread=sum(w * spread for w, spread in zip(weights, spreads, strict=True)),
        atoms=() if whole else tuple(atom for part in parts for atom in part.atoms),
        whole=whole,
    )


def _truncated(law: Formulas, low: Expr, high: Expr) -> Formulas:
    low, high = clipped(low, law.low, sp.oo), clipped(high, -sp.oo, law.high)
    if law.whole:
        low, high = fn.ceil(low), fn.floor(high)
    start, v = fn.just_below(low) if law.mass else low, sp.Dummy(real=True)
    density = sp.Lambda(v, law.log_density(v))
    # At each end, use the tail that is the smaller there, since that one is exact.
    is_closed = law.direct and not law.direct(P, Q).has(op.solve_tail)
    median = law.direct(sp.S.Half, sp.S.Half) if is_closed else None  # type: ignore[misc]
    side_low, side_high = (
        fn.where(end < median if is_closed else law.log_tail(end, -1) < -sp.log(2), -1, 1)
        for end in (start, high)
    )
    at_low, at_high = law.log_tail(start, side_low), law.log_tail(high, side_high)
    total = op.log_mass_between(density, start, high, at_low, law.log_tail(high, side_low))

    def tail(x: Expr, side: Expr) -> Expr:
        end, at_end, exact_side = (
            fn.where(side < 0, *pair) for pair in [(start, high), (at_low, at_high), (side_low, side_high)]
        )
        return op.log_mass_between(density, end, x, at_end, law.log_tail(x, exact_side)) - total

    def guess(p: Expr, q: Expr) -> tuple[Expr, Expr]:
        below, above = fn.exponential(at_low), fn.exponential(at_high)
        below, above = fn.where(side_low < 0, below, 1 - below), fn.where(side_high > 0, above, 1 - above)
        below, above = below + p * fn.exponential(total), above + q * fn.exponential(total)
        x = law.direct(below, above)  # type: ignore[misc]
        rounding = 3e-16 * (1 - total) * fn.minimum(below, above) + 1e-300
        error = rounding * fn.exponential(-law.log_density(x)) + 1e-15 * (
            law.spread + fn.absolute(law.centre)
        )
        return x, error

    return Formulas(
        low,
        high,
        tail,
        density=law.density and (lambda x: law.density(x) - total),  # type: ignore[misc]
        mass=law.mass and (lambda x: law.mass(x) - total),  # type: ignore[misc]
        guess=guess if is_closed else None,
        centre=law.centre,
        spread=law.spread,
        atoms=law.atoms,
        whole=law.whole,
    )


def _least(law: Formulas, previous: Expr, count: Expr) -> Formulas:
    """The least of `count` draws, given that all are above `previous`."""

    def log_survival(x: Expr) -> Expr:
        below = law.log_tail(x, -1)
        return fn.where(below < -1, fn.log1mexp(below), law.log_tail(x, 1))

    def tail(x: Expr, side: Expr) -> Expr:
        beyond = count * fn.minimum(log_survival(x) - log_survival(previous), 0)
        return fn.where(side < 0, fn.log1mexp(beyond), beyond)

    def density(x: Expr) -> Expr:
        others = fn.times(count - 1, log_survival(x)) - count * log_survival(previous)
        return sp.log(count) + law.density(x) + others  # type: ignore[misc]

    def quantile(p: Expr, q: Expr) -> Expr:
        below, above = (fn.grouped(unlogged(law.log_tail(previous, side))) for side in (-1, 1))
        kept = fn.grouped(fn.log_near_one(q, -p) / count)
        lower, upper = fn.grouped(below - above * fn.expm1(kept)), fn.grouped(above * fn.exponential(kept))
        # Each has a derivative that cancels when it is near 1.
        is_low = lower < sp.S.Half
        return law.quantile(fn.where(is_low, lower, 1 - upper), fn.where(is_low, 1 - lower, upper))

    low = clipped(previous, law.low, sp.oo)
    return Formulas(low, law.high, tail, density, direct=quantile, centre=law.centre, spread=law.spread)


def _on_panels(law: Formulas, at: Expr) -> Formulas:
    return replace(
        law, tail=integrated(law, lambda x, side: op.panel_log_tail(TABLE, at, x, side), always=True)
    )


def _from_table(
    name: str, whole: bool, at: Expr, low: Expr, high: Expr, centre: Expr, spread: Expr
) -> Formulas:
    law = Formulas(low, high, lambda x, side: NAN, centre=centre, spread=spread, whole=whole)
    if name == "Listed":
        return replace(
            law,
            tail=lambda x, side: op.listed_log_tail(TABLE, at, x, side),
            mass=lambda x: op.listed_log_mass(TABLE, at, x),
            direct=lambda p, q: op.listed_quantile(TABLE, at, p, q),
        )
    if whole:
        return replace(
            law,
            tail=lambda k, side: op.panel_log_tail(TABLE, at, k + 1, side),
            mass=lambda k: op.panel_log_density(TABLE, at, k + sp.S.Half),
        )
    smooth = _on_panels(replace(law, density=lambda x: op.panel_log_density(TABLE, at, x)), at)
    if name == "Panels":
        return smooth
    return replace(smooth, direct=lambda p, q: smooth.implicit(op.linear_quantile(TABLE, at, p, q), p, q))


def _standard(key: Any, arguments: Iterator[Expr], normalise: bool = True) -> Formulas:
    name, detail, count, inner_keys = key
    own = list(itertools.islice(arguments, count))
    inner = [_standard(inner_key, arguments, name != "Paneled") for inner_key in inner_keys]
    if name in FAMILIES:
        return of_family(FAMILIES[name], own)
    match name:
        case "Point":
            return _point(*own)
        case "Categorical":
            return _categorical(own[: count // 2], own[count // 2 :], detail)
        case "Mixture":
            return _mixture(own, [law.placed() for law in inner], detail)
        case "Truncated":
            return _truncated(inner[0].placed(), *own)
        case "Placed":
            return replace(inner[0], location=own[0], scale=own[1]).placed()
        case "Joint":
            return column_formulas(detail, own)
        case "Least":
            return _least(inner[0].placed(), *own)
        case "FromPdf" | "FromCdf":
            shape, points = detail
            law = custom(name == "FromCdf", shape, own[0], own[1], own[2 : 2 + points], own[2 + points :])
            return normalised(law) if normalise else law
        case "Paneled":
            at, log_total, centre, spread = own
            law = replace(inner[0], density=lambda x: inner[0].density(x) - log_total, guess=None)  # type: ignore[misc]
            return _on_panels(replace(law, centre=centre, spread=spread), at)
        case "Tabled" if inner[0].whole:
            return replace(inner[0], direct=lambda p, q: op.listed_quantile(TABLE, own[0], p, q))
        case "Tabled":
            return replace(
                inner[0], direct=lambda p, q: inner[0].implicit(op.table_quantile(TABLE, own[0], p, q), p, q)
            )
    return _from_table(name, detail, *own)


def argument_count(key: Any) -> int:
    return key[2] + sum(map(argument_count, key[3]))


def standard_formulas(key: Any, arguments: Sequence[Expr], normalise: bool = True) -> Formulas:
    return _standard(key, iter(arguments), normalise)
