"""A declared distribution, taken apart into points, normals, quadratic pieces and other curves."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import sympy as sp

from priorjit.derive import functions as fn
from priorjit.derive import operators as op
from priorjit.derive.convolution import quadratic
from priorjit.derive.convolution.component import Component, b, s, x
from priorjit.derive.convolution.integrals import Curve, Integral, by_quadrature, z
from priorjit.derive.convolution.mixture import slot, unit
from priorjit.derive.formulas import Formulas, clipped
from priorjit.derive.functions import Expr
from priorjit.derive.laws import standard_formulas
from priorjit.derive.trees import parts_of_kind, substituted
from priorjit.families.catalogue import ALL_FAMILIES
from priorjit.model.outline import Term

Window = tuple[Expr, Expr]
_WHOLE_LINE = (-sp.oo, sp.oo)
_FLAT = sp.Integer(10) ** 30  # a standard error, in a part's own widths, under which its marginal is its mass
_AGREEMENT = 1e-6  # of two quadratures of one density


class with_slopes(op.Annotated):
    """(value, operand, slope, operand, slope, ...): a value whose slopes have stabler forms of their own."""

    def changed(self, change: Callable[[Expr], Expr]) -> Expr:
        pairs = zip(self.args[1::2], self.args[2::2], strict=True)
        return sp.Add(*(fn.chain(slope, change(operand)) for operand, slope in pairs))


@dataclass(frozen=True)
class Part:
    """`values` are in the kernel's unit.

    A "point" has a centre, and a "normal" a scale too. A "piece" has the log density
    height + slope (b - centre) - ((b - centre) / scale)² / 2 from low to high. A "curve" is a `Curve`
    with the given `density`, times exp(height).
    """

    kind: str
    weight: Expr
    values: dict[str, Expr]
    width: Expr = sp.S.Zero
    density: Expr | None = None  # in z and the symbols that `values` names


@dataclass(frozen=True)
class Placement:
    """The effect is shift + sign * size * (the distribution's own value)."""

    shift: Expr = sp.S.Zero
    size: Expr = sp.S.One
    sign: int = 1

    def of(self, value: Expr) -> Expr:
        return self.sign * value if value.is_infinite else (self.shift + self.sign * self.size * value) / unit

    def length(self, value: Expr) -> Expr:
        return value if value.is_infinite else self.size * value / unit


def _within(window: Window, low: Expr, high: Expr) -> Window:
    """Where two intervals overlap. If they do not, its ends are equal."""
    low = window[0] if low == -sp.oo else clipped(low, window[0], sp.oo)
    high = window[1] if high == sp.oo else clipped(high, -sp.oo, window[1])
    return low, high if window == _WHOLE_LINE or high == sp.oo else clipped(high, low, sp.oo)


def _if_open(window: Window, low: Expr, high: Expr) -> Expr:
    is_plain = window == _WHOLE_LINE or low.is_infinite or high.is_infinite
    return sp.S.One if is_plain else fn.where(sp.Lt(low, high, evaluate=False), 1, 0)


def _quadratics(log_density: Expr, low: Expr, high: Expr) -> list[tuple[Expr, Expr, Expr]] | None:
    """The log density as quadratics in z, each with its bounds, if it is one on either side of 0."""
    plain = log_density.replace(fn.times, sp.Mul).replace(fn.grouped, lambda inner: inner)
    plain = plain.replace(fn.absolute, lambda v: fn.where(z < 0, -z, z) if v == z else fn.absolute(v))
    sides = [(plain, low, high)]
    if plain.has(z < 0) and (low, high) == _WHOLE_LINE:
        sides = [(plain.xreplace({z < 0: sp.true}), low, sp.S.Zero)]
        sides += [(plain.xreplace({z < 0: sp.false}), sp.S.Zero, high)]
    is_quadratic = all(side.is_polynomial(z) and side.diff(z, 3) == 0 for side, _, _ in sides)
    return sides if is_quadratic else None


def _pieces(law: Formulas, sides: Sequence[Any], window: Window, placement: Placement) -> Iterator[Part]:
    def moved(value: Expr) -> Expr:
        return value if value.is_infinite else law.location + law.scale * value

    size = placement.length(law.scale)
    for log_density, start, end in sides:
        slope, bend = log_density.diff(z), log_density.diff(z, 2)
        low, high = _within(window, moved(start), moved(end))
        if bend != 0:
            centre, spread = -slope.subs(z, 0) / bend, sp.sqrt(sp.factor(-1 / bend))
        else:
            centre, spread = sp.S.Zero, sp.oo
        values = {"centre": placement.of(moved(centre)), "scale": size * spread if bend != 0 else spread}
        if (low, high) == _WHOLE_LINE:
            yield Part("normal", sp.S.One, values, values["scale"])
            continue
        values["slope"] = placement.sign * slope.subs(z, centre) / size
        values["height"] = log_density.subs(z, centre) - sp.log(size)
        values["low"], values["high"] = [placement.of(low), placement.of(high)][:: placement.sign]
        if bend != 0:
            width = values["scale"]
        elif slope != 0:
            width = size / sp.Abs(slope)
        else:
            width, values["centre"] = size * (end - start), sp.S.Zero
        yield Part("piece", _if_open(window, low, high), values, width)


class Parts:
    """The parts of one prior. It keeps the forms that it has derived, and the conditions that they need."""

    def __init__(self, parameters: Sequence[Expr]) -> None:
        self._parameters = set(parameters)
        self.integrals: list[Integral] = []
        self.conditions: list[Expr] = []
        self._components: dict[Any, Component] = {}

    def is_free(self, value: Expr) -> bool:
        return bool(value.free_symbols & self._parameters)

    def of(self, law: Term, placement: Placement, window: Window = _WHOLE_LINE) -> list[Part]:
        """`law` has SymPy's expressions as its arguments. What lies outside the window is left out."""
        if law.name == "Point":
            (value,), (low, high) = law.own, window
            conditions = [value >= low] * (low != -sp.oo) + [value <= high] * (high != sp.oo)
            inside = fn.where(sp.And(*conditions), 1, 0)
            return [Part("point", inside, {"centre": placement.of(value)})]
        if law.name == "Mixture":
            return [
                replace(part, weight=weight * part.weight)
                for weight, inner in zip(law.own, law.inner, strict=True)
                for part in self.of(inner, placement, window)
            ]
        if law.name == "Truncated":
            cut = (law.own[0], law.own[1])
            total = self._log_mass(self.of(law.inner[0], placement, cut))
            return _divided(self.of(law.inner[0], placement, _within(window, *cut)), total)
        if law.name in ALL_FAMILIES:
            formulas = standard_formulas(law.key, law.own)
            assert formulas.density
            if sides := _quadratics(formulas.density(z), formulas.low, formulas.high):
                return list(_pieces(formulas, sides, window, placement))
            return [self._curve(law, placement, window)]
        whole = self._curve(law, placement, _WHOLE_LINE)
        opaque = [value if value.is_infinite else fn.grouped(value) for value in law.own]
        total, formulas = self._log_mass([whole]), standard_formulas(law.key, opaque, normalise=False)
        if any(parts_of_kind(point, op.Operator) for point in formulas.points):
            # No formula gives its peaks. The prior's own quadrature scans for them, so the two must agree.
            self.conditions.append(sp.Lt(fn.absolute(total - formulas.total), _AGREEMENT, evaluate=False))
        return _divided([self._curve(law, placement, window)], total)

    def _curve(self, law: Term, placement: Placement, window: Window) -> Part:
        # A bound stays in the formulas, which have other forms if it is infinite.
        stand_ins = [
            value if value.is_infinite else sp.Symbol(f"shape{index}", real=True)
            for index, value in enumerate(law.own)
        ]
        given = dict(zip(stand_ins, law.own, strict=True))
        formulas = standard_formulas(law.key, stand_ins, normalise=False)
        assert formulas.density
        density = formulas.density(z)
        shapes = {name.name: value for name, value in given.items() if density.has(name) and name.is_Symbol}
        if law.name not in ALL_FAMILIES:
            self._refuse_moving_jumps(law.name, density, given)
        location, scale, low, high, middle, spread, *marks = (
            substituted(value, given)
            for value in (formulas.location, formulas.scale, formulas.low, formulas.high)
            + (formulas.centre, formulas.spread)
            + tuple(point for point in formulas.points if not parts_of_kind(point, op.Operator))
        )
        start, end = (v if v.is_infinite else (v - location) / scale for v in window)
        low, high = _within((start, end), low, high)
        values = {"centre": placement.of(location), "scale": placement.sign * placement.length(scale)}
        values |= {"height": sp.S.Zero, "low": low, "high": high, "middle": middle, "spread": spread}
        marks = [mark for mark in marks if not mark.has(sp.I, sp.zoo, sp.nan)]  # roots that are not real
        values |= {f"mark{index}": mark for index, mark in enumerate(marks)} | shapes
        width = placement.length(scale if formulas.scale != 1 else spread)
        return Part("curve", _if_open(window, low, high), values, width, density)

    def _refuse_moving_jumps(self, name: str, density: Expr, given: dict[Expr, Expr]) -> None:
        """A jump that moves has a slope that no integral of the density's own slope shows."""
        for term in density.atoms(sp.core.relational.Relational, fn.sign, fn.floor, fn.ceil):
            is_guard = any(
                choice.args[0] == term and choice.args[1] == fn.NAN for choice in density.atoms(fn.where)
            )
            if term.has(z) and self.is_free(substituted(term, given)) and not is_guard:
                raise ValueError(
                    f"a fit cannot take a {name} in which a Hyper moves a `where` or a step; "
                    "write its pieces as the parts of a Mixture, with the Hyper in their bounds"
                )

    def form(self, parts: Sequence[Part]) -> tuple[Component, list[Expr], list[str]]:
        """For parts of one `shape`: their component, its slots, and the names of the values in those."""
        first = parts[0]
        names = [name for name, value in first.values.items() if not _is_structural(value)]
        slots = [slot(k, **_assumptions(first.kind, name)) for k, name in enumerate(names)]
        free = [
            symbol
            for symbol, name in zip(slots, names, strict=True)
            if not name.startswith(("middle", "spread", "mark"))
            and any(self.is_free(part.values[name]) for part in parts)
        ]
        if (key := (shape(first), *free)) not in self._components:
            values = first.values | dict(zip(names, slots, strict=True))
            self._components[key] = self._derived(first, values, slots, free)
        return self._components[key], slots, names

    def _derived(self, part: Part, values: dict[str, Expr], slots: list[Expr], free: list[Expr]) -> Component:
        centre = values["centre"]
        if part.kind == "point":
            return quadratic.point(centre, free)
        if part.kind == "normal":
            return quadratic.normal(centre, values["scale"], free)
        height, low, high = values["height"], values["low"], values["high"]
        if part.density is None:
            log_prior = height + values["slope"] * (b - centre) - (b - centre) ** 2 / values["scale"] ** 2 / 2
            return quadratic.piece(log_prior, low, high, free)
        shapes = {sp.Symbol(name, real=True): value for name, value in values.items()}
        marks = tuple(value for name, value in values.items() if name.startswith("mark"))
        density, bulk = height + substituted(part.density, shapes), (values["middle"], values["spread"])
        curve = Curve(density, centre, values["scale"], low, high, bulk, marks)
        component, integral = by_quadrature(sp.Symbol(f"integrals{len(self.integrals)}"), curve, slots, free)
        self.integrals.append(integral)
        return component

    def _log_mass(self, parts: Sequence[Part]) -> Expr:
        terms = []
        for part in parts:
            log_mass = sp.S.Zero
            if part.kind in ("piece", "curve"):
                component, slots, names = self.form([part])
                values = {symbol: part.values[name] for symbol, name in zip(slots, names, strict=True)}
                row = values | {x: part.values["centre"], s: fn.grouped(_FLAT * part.width)}
                value = component.exponent + sp.log(component.factor * s * quadratic.ROOT_TWO_PI)
                slopes = [(name, slope) for name, slope in component.log_slopes.items() if name != s]
                log_mass = with_slopes(*(substituted(v, row) for v in (value, *itertools.chain(*slopes))))
            terms.append((part.weight, log_mass))
        return terms[0][1] if len(terms) == 1 else fn.log_mix(*itertools.chain(*terms))


def _divided(parts: Sequence[Part], log_total: Expr) -> list[Part]:
    return [
        replace(part, values=part.values | {"height": part.values["height"] - log_total})
        if "height" in part.values
        else replace(part, weight=part.weight * fn.exponential(-log_total))
        for part in parts
    ]


def _is_structural(value: Expr) -> bool:
    return bool(value == 0 or value in (sp.oo, -sp.oo))


def _assumptions(kind: str, name: str) -> dict[str, bool]:
    return {"positive": True} if name == "scale" and kind != "curve" else {}


def shape(part: Part) -> Any:
    """All but the numbers. Parts of one shape share a loop."""
    structure = [(name, value if _is_structural(value) else None) for name, value in part.values.items()]
    return part.kind, part.density, *structure
