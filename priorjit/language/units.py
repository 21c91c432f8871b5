"""Only the number of a quantity is read, so quantities that meet must already be in one unit.

Each value carries the units that it may be in. A plain number has none, and agrees with any.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from priorjit.families.catalogue import ALIASES, FAMILIES
from priorjit.language.errors import PriorError
from priorjit.language.mentions import names_in
from priorjit.language.syntax import Tree

Powers = frozenset[tuple[str, float]]
_MOST_UNITS = 8  # for one value
_TAKE_RADIANS = {"sin", "cos", "tan", "Sine", "Cosine", "VonMises"}
_GIVE_RADIANS = {"Sine", "Cosine", "VonMises"} | {
    prefix + name for prefix in ("a", "arc") for name in ("sin", "cos", "tan", "tan2")
}
_GIVE_PLAIN = {"sin", "cos", "tan", "sign", "len", "range", "not", "and", "or", "cdf", "zeros", "ones", "eye"}
_JOIN_ITEMS = {"sum", "mean", "min", "max", "cumsum", "diff", "Mixture"}  # add or compare the items of a list
_KEEP_UNIT = _JOIN_ITEMS | {
    "abs",
    "floor",
    "ceil",
    "hypot",
    "where",
    "clip",
    "linspace",
    "quantile",
    "interp",
}
_ROOTS = {"sqrt", "cholesky"}
# The power of the drawn value's unit that an argument is in. 0 is for those that are normalised.
_ARGUMENT_POWERS = {"rate": -1.0, "cov": 2.0, "weights": 0.0, "density": 0.0, "pdf": 0.0, "cdf": 0.0}
# Arguments that are not in the unit of the result, and meet only each other.
_SHAPES = {"alpha", "shape", "df", "a", "b", "kappa", "p", "n", "k", "eta", "corr", "size", "log_weights"}
_POSITIONAL = {
    **{name: dict(enumerate(family.arguments)) for name, family in FAMILIES.items()},
    "MultivariateNormal": {1: "cov"},
    "MultivariateStudentT": {0: "df", 2: "cov"},
    "Mixture": {1: "weights"},
    "Empirical": {1: "weights"},
    "Tabulated": {1: "density"},
    "Categorical": {0: "p"},
    "FromQuantiles": {0: "p"},
    "quantile": {1: "p"},
    "interp": {0: "a", 1: "b"},
}


class Unit(NamedTuple):
    names: Powers  # as the user knows it
    dimensions: Powers
    size: float  # in SI units
    factor: float = 1.0  # the plain constants that the value was multiplied by, which may be a conversion
    is_loose: bool = False  # the value is a log or the like of a quantity in this unit, and may meet any kind

    def __str__(self) -> str:
        ordered = sorted(self.names, key=lambda pair: (-pair[1], pair[0]))
        return " ".join(name if power == 1 else f"{name}^{power:g}" for name, power in ordered) or "1"

    def times(self, other: Unit) -> Unit:
        names, dimensions = _summed(self.names, other.names), _summed(self.dimensions, other.dimensions)
        is_loose = self.is_loose or other.is_loose
        return Unit(names, dimensions, self.size * other.size, self.factor * other.factor, is_loose)

    def raised(self, power: float) -> Unit:
        names, dimensions = (frozenset((name, p * power) for name, p in part) for part in self[:2])
        return Unit(names, dimensions, _power(self.size, power), _power(self.factor, power), self.is_loose)

    def is_like(self, other: Unit) -> bool:
        return self.dimensions == other.dimensions

    def _kind(self) -> Powers:
        """A radian is a plain ratio, as in arc = radius * angle."""
        return self.dimensions - {pair for pair in self.names if pair[0] == "rad"}

    def may_meet(self, other: Unit) -> bool:
        return self.is_like(other) or self._kind() == other._kind()

    def needs_conversion(self, other: Unit) -> bool:
        return self.is_like(other) and not self.agrees(other)

    def agrees(self, other: Unit) -> bool:
        if not self.is_like(other):
            return False
        if math.isclose(self.size, other.size):
            return True
        # A conversion by hand may come with a factor of its own, as in 2 * arcsec / 3600.
        needed, given = self.size / other.size, self.factor / other.factor if other.factor else math.inf
        return 0 < given < math.inf and abs(math.log(given / needed)) < 0.3 * abs(math.log(needed))


_RADIAN = Unit(frozenset([("rad", 1.0)]), frozenset([("rad", 1.0)]), 1.0)


class _Value(NamedTuple):
    units: tuple[Unit, ...] = ()
    constant: float | None = None


def _power(base: float, exponent: float) -> float:
    try:
        return math.pow(base, exponent)
    except (OverflowError, ValueError):
        return math.nan


def _summed(one: Powers, other: Powers) -> Powers:
    powers = dict(one)
    for name, power in other:
        powers[name] = powers.get(name, 0.0) + power
    return frozenset((name, power) for name, power in powers.items() if abs(power) > 1e-9)


def _distinct(units: Iterable[Unit]) -> tuple[Unit, ...]:
    return tuple(dict.fromkeys(units))[:_MOST_UNITS]


def has_unit(value: Any) -> bool:
    """Whether this is a quantity or a column of astropy's."""
    return hasattr(getattr(value, "unit", None), "is_equivalent")


def _units_of(value: Any) -> Iterator[Unit]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _units_of(item) if not isinstance(item, int | float) else ()
    elif has_unit(value):
        if hasattr(value.unit, "function_unit"):
            yield from _units_of(1 * value.unit.function_unit)  # so that ABmag meets mmag
        # A magnitude or a dex is of the kind that it measures, and an unrecognised unit of its own.
        plain = getattr(value.unit, "physical_unit", value.unit)
        base = plain.decompose() if plain.is_equivalent(plain) and hasattr(plain, "bases") else None
        if base is not None:
            dimensions = frozenset(zip(map(str, base.bases), map(float, base.powers), strict=True))
            is_simple = plain is value.unit and plain.scale == 1
            names = zip(map(str, plain.bases), map(float, plain.powers), strict=True)
            shown = frozenset(names if is_simple else [(str(value.unit), 1.0)])
            yield Unit(shown, dimensions, base.scale, is_loose=plain is not value.unit)


def _defined(statement: Tree) -> list[str]:
    if statement.kind == "definition":
        return [target.value for target in statement.children[0].children]
    return [statement.value] if statement.kind == "hidden" else []


def _in_order(statements: Sequence[Tree]) -> list[Tree]:
    """Each after those that it mentions, but for recurrences."""
    defining: dict[str, list[int | str]] = {}
    for number, statement in enumerate(statements):
        for name in _defined(statement):
            defining.setdefault(name, []).append(number)
    ordered, seen = [], set()
    stack: list[tuple[int | str, Iterator[int | str]]] = [("", iter(range(len(statements))))]
    while stack:
        item, needs = stack[-1]
        if (need := next(needs, None)) is None:
            stack.pop()
            ordered += [statements[item]] if isinstance(item, int) else []
        elif need not in seen:
            seen.add(need)
            further = (
                names_in([statements[need]], "name")
                if isinstance(need, int)
                else iter(defining.get(need, ()))
            )
            stack.append((need, further))
    return ordered


def _refuse_unlike(tree: Tree, ones: Sequence[Unit], others: Sequence[Unit]) -> None:
    """A list may hold several kinds, so one pair that fits is enough."""
    ones, others = ([unit for unit in units if not unit.is_loose] for units in (ones, others))
    if ones and others and not any(one.may_meet(other) for one in ones for other in others):
        problem = f"quantities in {ones[0]} and in {others[0]} meet here, and they are of different kinds."
        hint = "give a unit to each factor that has one, or pass plain numbers, as with quantity.value."
        raise PriorError(problem, tree.span, hint)


def _loosened(value: _Value) -> _Value:
    return value._replace(units=tuple(unit._replace(is_loose=True) for unit in value.units))


def _met(tree: Tree, groups: Sequence[Sequence[Unit]], of_one_kind: bool = True) -> _Value:
    """The units of values that are added or compared, or are arguments of one distribution."""
    known: list[Unit] = []
    for group in dict.fromkeys(map(tuple, groups)):
        if of_one_kind:
            _refuse_unlike(tree, known, group)
        for one, other in itertools.product(known, group):
            if one.needs_conversion(other):
                raise _mixed(tree, one, other)
        for unit in group:
            # Of two that agree, the one that needed no conversion says what both are in.
            alike = [other for other in known if other.agrees(unit) and other.is_loose == unit.is_loose]
            best = min([*alike, unit], key=lambda candidate: max(candidate.factor, 1 / candidate.factor))
            known = [*(other for other in known if other not in alike), best][:_MOST_UNITS]
    return _Value(tuple(known))


def _mixed(tree: Tree, one: Unit, other: Unit) -> PriorError:
    problem = f"quantities in {one} and in {other} meet here, and units are not converted."
    return PriorError(problem, tree.span, f'give them in one unit, as with quantity.to("{one}").')


def _require_radians(tree: Tree, units: Iterable[Unit]) -> None:
    for unit in units:
        twelfths = 12 * unit.factor / unit.size  # an angle that was converted by hand may be a harmonic
        is_harmonic = 1 <= twelfths + 0.5 < 1200 and math.isclose(twelfths, round(twelfths), rel_tol=1e-4)
        if unit.needs_conversion(_RADIAN) and not is_harmonic:
            problem = f"{tree.value} takes radians, but this angle is in {unit}, and units are not converted."
            raise PriorError(
                problem, tree.span, 'give it as quantity.to("rad"), or multiply degrees by pi / 180.'
            )


def _raised(value: _Value, power: float) -> _Value:
    constant = None if value.constant is None else _power(value.constant, power)
    return _Value(tuple(unit.raised(power) for unit in value.units if power), constant)


def _product(tree: Tree, left: _Value, right: _Value) -> _Value:
    if left.constant is not None and right.constant is not None:
        return _Value((), left.constant * right.constant)
    if not (left.units and right.units):
        factor = abs(left.constant or right.constant or 1.0)
        return _Value(tuple(unit._replace(factor=unit.factor * factor) for unit in left.units + right.units))
    products = []
    for one, other in itertools.product(left.units, right.units):
        for form in (other, other.raised(-1)):
            if one.needs_conversion(form):
                raise _mixed(tree, one, form)
        products.append(one.times(other))
    return _Value(_distinct(unit for unit in products if unit.dimensions))


class _Inference:
    def __init__(self, data: Mapping[str, Any]) -> None:
        self._data = data
        self.named: dict[str, _Value] = {}

    def _name(self, name: str) -> _Value:
        if name not in self.named and name in self._data:
            datum = self._data[name]
            constant = float(datum) if isinstance(datum, float) or type(datum) is int else None
            self.named[name] = _Value(_distinct(_units_of(datum)), constant)
        return self.named.get(name, _Value((), math.pi if name == "pi" else None))

    def value(self, tree: Tree, scope: Mapping[str, _Value]) -> _Value:
        if tree.kind == "number":
            return _Value((), tree.value)
        if tree.kind == "name":
            return scope[tree.value] if tree.value in scope else self._name(tree.value)
        if tree.kind == "call":
            return self._call(tree, scope)
        scope = {**scope, **{loop.value: _Value() for loop in tree.children if loop.kind == "loop"}}
        values = [self.value(child, scope) for child in tree.children]
        if tree.kind == "chain":
            result = values[0]
            for operation, value in zip(tree.value, values[1:], strict=True):
                result = self._combined(tree, operation, result, value)
            return result
        if tree.kind == "comparison":
            _met(tree, [value.units for value in values])
            return _Value()
        if tree.kind == "apply" and tree.value in ("neg", "copy"):
            return _Value(
                values[0].units, values[0].constant and values[0].constant * (-1) ** (tree.value == "neg")
            )
        if tree.kind in ("index", "comprehension", "keyword"):
            return _Value(values[0].units)
        return _Value(_distinct(unit for value in values for unit in value.units if tree.kind == "list"))

    def _combined(self, tree: Tree, operation: str, left: _Value, right: _Value) -> _Value:
        if operation in ("mul", "matmul"):
            return _product(tree, left, right)
        if operation in ("div", "floor_div"):
            ratio = _product(tree, left, _raised(right, -1))
            # In t / period, a draw or an array with no unit is taken to be in that of the other side.
            return _loosened(ratio) if _Value() in (left, right) else ratio
        if operation == "pow" and right.constant is not None:
            return _raised(left, right.constant)
        if operation == "pow":
            return _loosened(_met(tree, [left.units, right.units], of_one_kind=False))
        if operation in _GIVE_PLAIN:
            return _Value()
        return _met(tree, [left.units, right.units])

    def _arguments_met(self, tree: Tree, scope: Mapping[str, _Value]) -> _Value:
        name = ALIASES.get(tree.value, tree.value)
        groups, shapes, formulas = list[Sequence[Unit]](), list[Sequence[Unit]](), []
        for position, child in enumerate(tree.children):
            role = child.value if child.kind == "keyword" else _POSITIONAL.get(name, {}).get(position, "")
            role = "cov" if (name, role) == ("MultivariateStudentT", "scale") else role
            child = child.children[0] if child.kind == "keyword" else child
            if child.kind == "function":
                formulas.append(child)
                continue
            items = [[unit] for unit in self.value(child, scope).units]
            is_joined = name in _JOIN_ITEMS and child.kind == "list"
            units = _met(tree, items, of_one_kind=is_joined).units
            if role in _SHAPES:
                shapes.append(units)
            elif (power := _ARGUMENT_POWERS.get(role, 1.0)) and (name, position) != ("where", 0):
                groups.append([unit.raised(1 / power) for unit in units])
        _met(tree, shapes)
        result = _met(tree, groups, of_one_kind=name != "prod")
        for formula in formulas:
            self.value(formula.children[0], {**scope, formula.value: result})
        return result

    def _call(self, tree: Tree, scope: Mapping[str, _Value]) -> _Value:
        name = tree.value
        if name in ("pow", "outer") and len(tree.children) == 2:
            left, right = (self.value(child, scope) for child in tree.children)
            return self._combined(tree, "pow" if name == "pow" else "mul", left, right)
        result = self._arguments_met(tree, scope)
        if name in _TAKE_RADIANS:
            _require_radians(tree, result.units)
        if name in _TAKE_RADIANS & _GIVE_RADIANS:
            _refuse_unlike(tree, [_RADIAN], result.units)
        if name in _GIVE_RADIANS:
            return _Value((_RADIAN,))
        if name in _GIVE_PLAIN:
            return _Value()
        if name in _ROOTS:
            return _raised(result, 0.5)
        return _loosened(result) if name.islower() and name not in _KEEP_UNIT else result

    def run(self, statement: Tree) -> None:
        loops = {loop.value: _Value() for loop in statement.children if loop.kind == "loop"}
        value = self.value(statement.children[statement.kind == "definition"], loops)
        for name in _defined(statement):
            known = self.named.get(name, value)
            constant = value.constant if known.constant == value.constant else None
            self.named[name] = _Value(_distinct(known.units + value.units), constant)


def refuse_mixed_units(trees: Sequence[Tree], data: Mapping[str, Any]) -> None:
    names = set(names_in(trees, "name")) if len(data) else ()
    if not any(next(_units_of(data[name]), None) for name in names if name in data):
        return
    statements = _in_order([tree for tree in trees if tree.kind != "annotation"])
    inference = _Inference(data)
    for statement in statements * 2:  # the second time, a recurrence meets its own earlier terms
        inference.run(statement)
