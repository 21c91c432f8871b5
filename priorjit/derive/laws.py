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
from priorjit.derive.cumulative import cumulated
from priorjit.derive.custom import custom, normalised
from priorjit.derive.formulas import Formula, Formulas, clipped, integrated, of_family
from priorjit.derive.functions import INF, NAN, Expr
from priorjit.derive.inversion import P, Q
from priorjit.derive.joint import column_formulas
from priorjit.derive.operators import TABLE
from priorjit.derive.stable import unlogged
from priorjit.derive.trees import parts_of_kind
from priorjit.families.catalogue import ALL_FAMILIES
from priorjit.model.laws import argument_count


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


def _quantiles(levels: Sequence[Expr], values: Sequence[Expr]) -> Formulas:
    """The CDF is straight between the values."""
    pieces = [
        (start, low, fn.grouped(end - start), fn.grouped(high - low), end, high)
        for (start, end), (low, high) in zip(
            itertools.pairwise(levels), itertools.pairwise(values), strict=True
        )
    ]

    def piece_at(point: Expr, column: int) -> list[Expr]:
        """Its first level and value, its mass and width, and its last level and value."""
        found: tuple[Expr, ...] = pieces[0]
        for piece in pieces[1:]:
            found = tuple(fn.where(point < piece[column], *pair) for pair in zip(found, piece, strict=True))
        return list(found)

    def tail(x: Expr, side: Expr) -> Expr:
        start, low, mass, width, end, high = piece_at(x, 1)
        below, above = (
            start + mass * fn.grouped(x - low) / width,
            fn.grouped(1 - end) + mass * fn.grouped(high - x) / width,
        )
        return sp.log(fn.where(side < 0, below, above))

    def density(x: Expr) -> Expr:
        return fn.log_ratio(*piece_at(x, 1)[2:4])

    def quantile(p: Expr, q: Expr) -> Expr:
        start, low, mass, width, _, _ = piece_at(p, 0)
        return low + width * fn.grouped(p - start) / mass

    bulk = {"centre": values[len(values) // 2], "spread": (values[-1] - values[0]) / 4}
    return Formulas(values[0], values[-1], tail, density, direct=quantile, **bulk)


def _part_density(part: Formulas, x: Expr) -> Expr:
    """A formula may be 0/0 on its own bound, which is no reason to lose the other parts."""
    value = part.log_density(x)
    return value if value == -sp.oo else fn.where(value <= INF, value, -sp.oo)


def _finest(part: Formulas) -> Expr:
    if part.finest != sp.oo:
        return part.finest
    return (
        part.spread if (part.high - part.low).is_infinite else fn.minimum(part.spread, part.high - part.low)
    )


def _repeated(key: Any, at: Expr, count: Expr, low: Expr, high: Expr) -> Formulas:
    """A mixture of laws of one kind. The table has a row for each: its log weight, then its arguments."""
    row, stride = sp.Dummy(real=True), 1 + argument_count(key)
    log_weight, *arguments = (op.gather(TABLE, row + k) for k in range(stride))
    part = standard_formulas(key, arguments).placed()

    def over_parts(operator: Any, log_term: Expr, score: Expr = sp.S.Zero) -> Expr:
        return operator(sp.Lambda(row, sp.Tuple(log_term, score)), at, count, stride)

    def summed(log_term: Formula) -> Formula:
        return lambda *point: over_parts(op.log_sum_over, log_weight + log_term(*point))

    centre = over_parts(op.mean_over, log_weight, part.centre)
    return Formulas(
        low,
        high,
        tail=summed(part.log_tail),
        density=None if part.whole else summed(functools.partial(_part_density, part)),
        mass=summed(part.log_mass) if part.whole else None,
        whole=part.whole,
        centre=centre,
        spread=over_parts(op.mean_over, log_weight, part.spread + fn.absolute(part.centre - centre)),
        finest=fn.exponential(-over_parts(op.log_sum_over, -sp.log(_finest(part)))),
    )


def _mixture(weights: Sequence[Expr], parts: Sequence[Formulas], whole: bool) -> Formulas:
    def mixed(logs: list[Expr]) -> Expr:
        pairs = [(weight, value) for weight, value in zip(weights, logs, strict=True) if value != -sp.oo]
        return fn.log_mix(*itertools.chain(*pairs))

    def density(x: Expr) -> Expr:
        return mixed([_part_density(part, x) for part in parts])

    lows, highs = (dict.fromkeys(getattr(part, end) for part in parts) for end in ("low", "high"))
    centre = fn.grouped(sum(w * part.centre for w, part in zip(weights, parts, strict=True)))
    spreads = [part.spread + fn.absolute(part.centre - centre) for part in parts]
    widths = [_finest(part) for part in parts if part.density]
    has_density = any(part.density for part in parts)
    return Formulas(
        -sp.oo if -sp.oo in lows else functools.reduce(fn.minimum, lows),
        sp.oo if sp.oo in highs else functools.reduce(fn.maximum, highs),
        tail=lambda x, side: mixed([part.log_tail(x, side) for part in parts]),
        density=density if has_density else None,
        mass=(lambda x: mixed([part.log_mass(x) for part in parts])) if any(p.mass for p in parts) else None,
        centre=centre,
        spread=sum(w * spread for w, spread in zip(weights, spreads, strict=True)),
        finest=functools.reduce(fn.minimum, dict.fromkeys(widths), sp.oo),
        atoms=() if whole else tuple(atom for part in parts for atom in part.atoms),
        whole=whole,
    )


def _truncated(standard: Formulas, low: Expr, high: Expr) -> Formulas:
    plain = replace(standard, extremes=None).placed()  # for rough values, which need not reach so far
    low, high = clipped(low, plain.low, sp.oo), clipped(high, -sp.oo, plain.high)
    if plain.whole:
        low, high = fn.ceil(low), fn.floor(high)
    # The cut is normalised anew, so it may start from any multiple of the law.
    anchor = clipped(standard.location, low, high)
    law = standard.about(anchor) if standard.about else standard.placed()
    start, v = fn.just_below(low) if law.mass else low, sp.Dummy(real=True)
    density = sp.Lambda(v, law.log_density(v))
    # At each end, use the tail that is the smaller there, since that one is exact.
    is_closed = plain.direct and not parts_of_kind(plain.direct(P, Q), op.solve_tail)
    median = plain.direct(sp.S.Half, sp.S.Half) if is_closed else None  # type: ignore[misc]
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

    def with_error(below: Expr, above: Expr, rounding: Expr) -> tuple[Expr, Expr]:
        """The uncut law's quantile at these tails, and what their rounding error does to it."""
        x = plain.direct(below, above)  # type: ignore[misc]
        size = plain.spread + fn.absolute(plain.centre)
        return x, (rounding + 1e-300) * fn.exponential(-plain.log_density(x)) + 1e-15 * size

    def guess(p: Expr, q: Expr) -> tuple[Expr, Expr]:
        shift = plain.density(anchor) - law.density(anchor) if standard.about else 0  # type: ignore[misc]
        below, above, log_mass = (
            fn.exponential(at_low + shift),
            fn.exponential(at_high + shift),
            total + shift,
        )
        below, above = fn.where(side_low < 0, below, 1 - below), fn.where(side_high > 0, above, 1 - above)
        below, above = below + p * fn.exponential(log_mass), above + q * fn.exponential(log_mass)
        return with_error(below, above, 3e-16 * (1 - log_mass) * fn.minimum(below, above))

    def quick(p: Expr, q: Expr) -> tuple[Expr, Expr]:
        """With no logs, so the mass is 1 less the two tails, and has their absolute error."""
        below, above = (fn.grouped(unlogged(plain.log_tail(*end))) for end in [(low, -1), (high, 1)])
        mass = fn.grouped(1 - below - above)
        below, above = fn.grouped(below + p * mass), fn.grouped(above + q * mass)
        return with_error(below, above, 4e-16 * fn.where(below < above, below + p, above + q))

    return Formulas(
        low,
        high,
        tail,
        density=law.density and (lambda x: law.density(x) - total),  # type: ignore[misc]
        mass=law.mass and (lambda x: law.mass(x) - total),  # type: ignore[misc]
        guess=guess if is_closed else None,
        quick=quick if is_closed and not law.mass else None,
        centre=plain.centre,
        spread=plain.spread,
        finest=plain.finest,
        atoms=law.atoms,
        whole=law.whole,
    )


def _windowed(law: Formulas, low: Expr, high: Expr) -> Formulas:
    """The density between the bounds and not normalised, for a table to take over."""
    low, high = clipped(low, law.low, sp.oo), clipped(high, -sp.oo, law.high)
    return replace(law, low=low, high=high, direct=None, rise=NAN)


def _least(law: Formulas, previous: Expr, count: Expr, deep: bool) -> Formulas:
    """The least of `count` draws, given that all are above `previous`."""

    def log_survival(x: Expr) -> Expr:
        below = law.log_tail(x, -1)
        return fn.where(below < -1, fn.log1mexp(below), law.log_tail(x, 1))

    def tail(x: Expr, side: Expr) -> Expr:
        beyond = count * fn.minimum(log_survival(x) - log_survival(previous), 0)
        within = fn.log1mexp(beyond)
        if deep:
            below, before = law.log_tail(x, -1), law.log_tail(previous, -1)
            tiny = sp.log(count) + below + fn.log1mexp(fn.minimum(before - below, 0))
            within = fn.where(below < -100, tiny, within)
        return fn.where(side < 0, within, beyond)

    def density(x: Expr) -> Expr:
        others = fn.times(count - 1, log_survival(x)) - count * log_survival(previous)
        return sp.log(count) + law.density(x) + others  # type: ignore[misc]

    below, above = (fn.grouped(unlogged(law.log_tail(previous, side))) for side in (-1, 1))

    def quantile(p: Expr, q: Expr) -> Expr:
        kept = fn.grouped(fn.log_near_one(q, -p) / count)
        lower, upper = fn.grouped(below - above * fn.expm1(kept)), fn.grouped(above * fn.exponential(kept))
        # Each has a derivative that cancels when it is near 1.
        is_low = lower < sp.S.Half
        return law.quantile(fn.where(is_low, lower, 1 - upper), fn.where(is_low, 1 - lower, upper))

    low = clipped(previous, law.low, sp.oo)
    bulk = {"centre": law.centre, "spread": law.spread, "finest": law.finest}
    return Formulas(low, law.high, tail, density, direct=quantile, underflows=above < 1e-90, **bulk)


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


def _custom(name: str, detail: Any, own: Sequence[Expr]) -> Formulas:
    shape, points, checked = detail
    return custom(name == "FromCdf", shape, own[0], own[1], own[2 : 2 + points], own[2 + points :], checked)


def _cumulated(varies: Sequence[bool], ends: Sequence[Expr], key: Any, arguments: Iterator[Expr]) -> Formulas:
    """A FromPdf. For each bound that `varies` by row, `ends` has one that is beyond it in every row."""
    name, detail, count, _ = key
    own = list(itertools.islice(arguments, count))
    widest = [end if is_varying else bound for is_varying, end, bound in zip(varies, ends, own, strict=False)]
    return normalised(cumulated(_custom(name, detail, own), _custom(name, detail, [*widest, *own[2:]])))


def _standard(key: Any, arguments: Iterator[Expr], normalise: bool, deep: bool) -> Formulas:
    name, detail, count, inner_keys = key
    own = list(itertools.islice(arguments, count))
    if name == "Cumulated":
        return _cumulated(detail, own, inner_keys[0], arguments)
    as_written = name in ("Paneled", "Windowed")
    inner = [_standard(inner_key, arguments, not as_written, deep) for inner_key in inner_keys]
    if name in ALL_FAMILIES:
        return of_family(ALL_FAMILIES[name], own, with_extremes=detail)
    match name:
        case "Point":
            return _point(*own)
        case "Categorical":
            return _categorical(own[: count // 2], own[count // 2 :], detail)
        case "Quantiles":
            return _quantiles(own[: count // 2], own[count // 2 :])
        case "Mixture":
            return _mixture(own, [law.placed() for law in inner], detail)
        case "Truncated":
            return _truncated(inner[0], *own)
        case "Windowed":
            return _windowed(inner[0].placed(), *own)
        case "Repeated":
            return _repeated(detail, *own)
        case "Guided":
            return replace(inner[0], guess=lambda p, q: (op.linear_quantile(TABLE, own[0], p, q), NAN))
        case "Placed":
            return replace(inner[0], location=own[0], scale=own[1]).placed()
        case "Joint":
            return column_formulas(detail, own)
        case "Least":
            return _least(inner[0].placed(), own[0], own[1], deep)
        case "FromPdf" | "FromCdf":
            law = _custom(name, detail, own)
            return normalised(law) if normalise else law
        case "Paneled":
            at, log_total, centre, spread = own
            law = replace(inner[0], density=lambda x: inner[0].density(x) - log_total, guess=None)  # type: ignore[misc]
            law = replace(law, centre=centre, spread=spread, true_spread=None, points=(centre, *law.points))
            return replace(law, tail=integrated(law)) if deep else _on_panels(law, at)
        case "Tabled" if inner[0].whole:
            return replace(inner[0], direct=lambda p, q: op.listed_quantile(TABLE, own[0], p, q))
        case "Tabled":
            return replace(
                inner[0], direct=lambda p, q: inner[0].implicit(op.table_quantile(TABLE, own[0], p, q), p, q)
            )
    return _from_table(name, detail, *own)


def standard_formulas(
    key: Any, arguments: Sequence[Expr], normalise: bool = True, deep: bool = False
) -> Formulas:
    """With `deep` the tails are slower, and hold for masses below the least float."""
    return _standard(key, iter(arguments), normalise, deep)
