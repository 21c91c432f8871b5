"""A declared prior of one column as a mixture, with the role of each of its hyper-parameters."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import sympy as sp

from priorjit.derive import functions as fn
from priorjit.derive import operators as op
from priorjit.derive.convolution.mixture import Group, Mixture, size, unit
from priorjit.derive.convolution.parts import Part, Parts, Placement, shape
from priorjit.derive.convolution.quadratic import point
from priorjit.derive.expressions import applied, condition
from priorjit.derive.functions import Expr
from priorjit.derive.trees import parts_of_kind
from priorjit.kernel.mixture.jobs import Role
from priorjit.model.outline import Outline, Reference, Term
from priorjit.model.shrinkage import ash_part

_DRAW = sp.Symbol("draw", real=True)


def _law(name: str, *arguments: Expr, inner: Sequence[Term] = ()) -> Term:
    return Term(name, tuple(map(sp.S, arguments)), tuple(inner))


def _placed_parts(builder: Parts, law: Term, effect: Expr) -> list[Part]:
    effect = effect.replace(fn.grouped, lambda inner: inner)
    factor = effect.diff(_DRAW)
    if not effect.is_polynomial(_DRAW) or factor.has(_DRAW):
        raise ValueError(
            "a fit can shift and scale a draw, but cannot take another function of it; "
            "name the effect's own distribution, such as LogNormal, or give its density to FromPdf"
        )
    shift, parts = effect.subs(_DRAW, 0), []
    for sign in (1, -1):
        if not (sign * factor).is_nonpositive:
            applies = fn.where(sign * factor > 0, 1, 0)
            placed = builder.of(law, Placement(shift, sp.Abs(factor), sign))
            parts += [replace(part, weight=applies * part.weight) for part in placed]
    return parts


def _places(part: Part) -> list[Expr]:
    """Its centre, its bounds and its peaks, in the effect's own units."""
    centre = part.values["centre"]
    found = [value for name, value in part.values.items() if name.startswith(("low", "high", "mark"))]
    found = [value for value in found if not value.is_infinite]
    if part.kind == "curve":
        found = [centre + part.values["scale"] * value for value in found]
    return [place.subs(unit, 1) for place in (centre, *found)]


def _role(parameter: Expr, parts: Sequence[Part]) -> tuple[Role, Expr]:
    """Also the place or the width that it sets."""
    scanned = [part.width for part in parts if parts_of_kind(part.width, op.Operator)]  # of users' densities
    widths = [part.width.subs(unit, 1) for part in parts if part.width not in scanned]
    places = [(place, part.width) for part in parts for place in _places(part) if place.has(parameter)]
    places = [(place, width) for place, width in places if not place.diff(parameter).has(parameter)]
    for place, width in places:
        if not width.has(parameter):
            return Role.LOCATION, place
    for width in (width for width in widths if width.has(parameter)):
        growth = width.diff(parameter).replace(sp.sign, lambda v: sp.Abs(v) / v) / width
        is_power = not sp.cancel(parameter * growth).has(parameter)
        if is_power or not sp.cancel(growth).has(parameter) or (parameter.is_positive and not places):
            return Role.POWER if is_power else Role.SCALE, width
    if places:
        return Role.LOCATION, places[0][0]
    if any(width.has(parameter) for width in scanned):
        return Role.UNKNOWN, sp.S.One
    is_weight = any(part.weight.has(parameter) for part in parts)
    return Role.PROPORTION if is_weight else Role.SHAPE, sp.S.One


def of_law(law: Term, parameters: Sequence[Expr], effect: Expr = _DRAW, valid: Expr = sp.true) -> Mixture:
    """`law` has SymPy's expressions as its arguments, and `effect` is a line in its draw."""
    builder, by_shape = Parts(parameters), defaultdict(list)
    parts = [part for part in _placed_parts(builder, law, effect) if part.weight != 0]
    for part in parts:
        by_shape[shape(part)].append(part)
    groups = []
    for alike in by_shape.values():
        component, slots, names = builder.form(alike)
        members = [(part.weight, *(part.values[name] for name in names)) for part in alike]
        groups.append(Group(component, slots, members))
    widths = [part.width.subs(unit, 1) for part in parts if part.width != 0]
    widths = widths or [fn.absolute(part.values["centre"].subs(unit, 1)) for part in parts]
    roles = [_role(parameter, parts) for parameter in parameters]
    return Mixture(
        groups,
        parameters,
        widths=list(dict.fromkeys(widths)),
        valid=sp.And(valid, *builder.conditions),
        roles=[role for role, _ in roles],
        lengths=[length for _, length in roles],
        integrals=builder.integrals,
    )


def of_outline(outline: Outline) -> Mixture:
    parameters = [
        sp.Symbol(f"parameter{index}", real=True, **({"positive": True} if is_positive else {}))
        for index, is_positive in enumerate(outline.are_positive)
    ]
    constants = [sp.Symbol(f"constant{index}", positive=True) for index in range(outline.constants)]
    simplices = [[parameters[index] for index in members] for members in outline.simplices]
    known = {"parameter": parameters, "constant": constants, "draw": [_DRAW], "step": list[Expr]()}

    def value(reference: Reference) -> Expr:
        if isinstance(reference, float):
            return sp.Rational(reference) if abs(reference) < sp.oo else sp.S(reference)
        return known[reference[0]][reference[1]]

    # A mixture divides its weights by their sum, which for a whole simplex is no function of any.
    sums = {sp.Add(*members): value(total) for members, total in zip(simplices, outline.totals, strict=True)}
    for operation, *operands in outline.steps:
        step = applied(operation, *map(value, operands))
        known["step"].append(sums.get(step, step))
    valid = sp.And(*(condition(value(check)) for check in outline.checks))
    mixture = of_law(outline.law.mapped(value), parameters, value(outline.effect), valid)
    return replace(mixture, constants=constants, simplices=simplices)


def point_normal() -> Mixture:
    """With GradVI's parameters: the slab's mass and its variance."""
    slab, s2 = sp.symbols("parameter0 parameter1", positive=True)
    parts = _law("Point", 0), _law("Normal", 0, sp.sqrt(s2))
    return of_law(_law("Mixture", 1 - slab, slab, inner=parts), [slab, s2])


def ash(is_normal: bool, has_mode: bool) -> Mixture:
    """One entry of the grid, which the kernels repeat for any number of sizes. The constants are the mode
    and, so that all kinds of uniform part share their kernels, whether a part reaches both ways."""
    weight, (mode, is_two_sided) = sp.Symbol("parameter0", positive=True), sp.symbols("constant:2", real=True)
    row = mode if has_mode else sp.S.Zero, fn.minimum(size, 0), fn.maximum(size, 0)
    (name, both_ways), (_, one_way) = (
        ash_part("normal" if is_normal else parts, *row) for parts in ("uniform", "half-uniform")
    )
    arguments = [fn.where(is_two_sided > 0, *pair) for pair in zip(both_ways, one_way, strict=True)]
    builder = Parts([weight])
    (part,) = builder.of(_law(name, *arguments), Placement())
    component, slots, names = builder.form([part])
    member = (weight, *(part.values[name] for name in names))
    groups = [Group(component, slots, [member])]
    if part.kind != "normal":  # whose formulas hold for a point too
        low, high = (slots[names.index(end)] for end in ("low", "high"))
        groups.insert(0, Group(point(low, []), slots, [member], sp.Eq(low, high)))
    return Mixture(groups, [weight], [mode, is_two_sided] * has_mode, simplices=[[weight]], is_grid=True)
