"""One-dimensional distributions with their arguments, and draws from them."""

from __future__ import annotations

import functools
import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, NamedTuple

import numpy as np

from priorjit.families.catalogue import ALL_FAMILIES, FAMILIES
from priorjit.families.family import Family
from priorjit.functions.function import Interval
from priorjit.language.errors import PriorError, Span
from priorjit.model.graph import Graph, Node, Operand, Stage, Uneven, Value, Witness, range_of
from priorjit.model.table import Table
from priorjit.simd.elementary import HUGE
from priorjit.simd.records import RECORD
from priorjit.tables import layout

MOST_PARTS, MOST_LEVELS = 100, 5
MOST_ALIKE = 1000  # parts of a mixture, if they are constant
_LEAST_ALIKE = 5  # from here on a loop over a table is as fast as a formula for each, and compiles sooner
# A few comparisons beat a table, but lack its precision in a tiny upper tail.
_MOST_COMPARED, _LEAST_COMPARED = 6, 1e-3


class LawKey(NamedTuple):
    """All of a law but its numbers: what `derive.laws` makes formulas from."""

    name: str
    detail: Hashable
    own: int  # arguments
    inner: tuple[LawKey, ...]


class Law(NamedTuple):
    name: str
    own: tuple[Operand, ...]
    low: Value
    high: Value
    inner: tuple[Law, ...] = ()
    detail: Hashable = None
    has_density: bool = True
    has_mass: bool = False
    whole: bool = False
    atoms: tuple[Value, ...] = ()

    @property
    def key(self) -> LawKey:
        return LawKey(self.name, self.detail, len(self.own), tuple([law.key for law in self.inner]))

    @property
    def arguments(self) -> list[Operand]:
        return [*self.own, *(value for law in self.inner for value in law.arguments)]

    @property
    def values(self) -> list[Value]:
        """Its own arguments that are numbers."""
        return [value for value in self.own if not isinstance(value, Table)]

    @property
    def table(self) -> Table:
        """Of a law whose first argument is one."""
        assert isinstance(self.own[0], Table)
        return self.own[0]

    @property
    def bounds(self) -> Interval:
        """The widest that its support can be."""
        return range_of(self.low)[0], range_of(self.high)[1]

    @property
    def levels(self) -> int:
        return 1 + max((law.levels for law in self.inner), default=0)

    def parts(self) -> list[Law]:
        return [self, *(part for law in self.inner for part in law.parts())]


def argument_count(key: LawKey) -> int:
    return key.own + sum(map(argument_count, key.inner))


class Check(NamedTuple):
    """A condition on dependent arguments: as a density needs it, and as a transform does."""

    strict: Value
    loose: Value
    text: str


@dataclass(frozen=True, eq=False)
class Draw:
    law: Law
    title: str
    span: Span
    checks: Sequence[Check]


def is_alike_by_element(law: Law) -> bool:
    """A family means the same for any numbers. A mixture may not: a weight of 0 takes a part away."""
    if not any(isinstance(value, Node) and value.stage is Stage.FIXED for value in law.arguments):
        return True
    return all(part.name in (*ALL_FAMILIES, "Truncated", "Least") for part in law.parts())


def new_draw(graph: Graph, draw: Draw, size: int | None, mentioned: Sequence[Node] = ()) -> Node:
    law = draw.law
    if size and not is_alike_by_element(law):
        raise Uneven
    operands = *law.arguments, *(condition for check in draw.checks for condition in check[:2]), *mentioned
    low, high = max(law.bounds[0], -HUGE), min(law.bounds[1], HUGE)
    return graph.node(
        "draw",
        operands,
        (low, high),
        size=size,
        stage=Stage.ROW,
        witness=math.nan if law.has_mass else arbitrary_point(graph, low, high, size),
        nonzero=not law.has_mass,
        even=all(end.even for end in (law.low, law.high) if isinstance(end, Node)),
        draw=draw,
    )


def arbitrary_point(graph: Graph, low: float, high: float, size: int | None = None) -> Witness:
    """One in the range for the next node, unrelated to any other node's."""
    wave = np.sin(graph.spent + 0.7 * np.arange(size)) if size else math.sin(graph.spent + 1)
    start = max(low, min(0.0, high - 1))
    return start + min(high - start, 1.0) * (0.5 + 0.4 * wave)


def of_family(family: Family, values: Sequence[Value]) -> Law:
    location, scale, shapes = family.split(values)
    shapes = [v if isinstance(v, Node) else np.float64(v) for v in shapes]  # for which 1 / 0 is inf
    bounds = [v if isinstance(v, Node) else float(v) for v in family.support(*shapes)]
    low, high = (v if isinstance(v, float) and math.isinf(v) else location + scale * v for v in bounds)
    whole = family.whole
    # Only then is the slower kernel of `derive.extremes` needed.
    leaves_floats = family.heavy_tailed and scale != 1.0 and range_of(shapes[0])[0] < 1
    return Law(family.name, tuple(values), low, high, (), bool(leaves_floats), not whole, whole, whole)


def _are_whole(values: Sequence[Value]) -> bool:
    return all(not isinstance(value, Node) and value % 1 == 0 for value in values)


def point(value: Value) -> Law:
    whole = _are_whole([value])
    return Law("Point", (value,), value, value, has_density=False, has_mass=True, whole=whole, atoms=(value,))


def tabled(
    name: str, numbers: np.ndarray, bounds: Iterable[float], bulk: Sequence[float], whole: bool
) -> Law:
    """A law that is nothing but a table: Listed values, polynomial Panels, or a Linear density."""
    discrete = whole or name == "Listed"
    low, high = map(float, bounds)
    own: tuple[Operand, ...] = Table(numbers), low, high, *map(float, bulk)
    return Law(name, own, low, high, detail=whole, has_density=not discrete, has_mass=discrete, whole=whole)


def _compared(values: np.ndarray, weights: Sequence[Value], whole: bool) -> Law:
    order = np.argsort(values)
    ranked = tuple(values[order].tolist())
    own = *ranked, *(weights[i] for i in order)
    return Law("Categorical", own, ranked[0], ranked[-1], (), whole, False, True, whole, ranked)


def categorical(values: np.ndarray, weights: Sequence[Value]) -> Law:
    """Constant values, with weights that sum to 1."""
    whole = _are_whole(values.tolist())
    if any(isinstance(weight, Node) for weight in weights):
        if len(values) > MOST_PARTS:
            raise PriorError(f"weights that depend on other parameters are limited to {MOST_PARTS} values.")
        return _compared(values, weights, whole)
    distinct, places = np.unique(values, return_inverse=True)
    masses = np.bincount(places, np.array(weights))
    distinct, masses = distinct[masses > 0], masses[masses > 0]
    if whole and 1 < len(masses) <= _MOST_COMPARED and masses.min() >= _LEAST_COMPARED:
        return _compared(distinct, masses.tolist(), whole)._replace(atoms=())
    bulk = layout.bulk_of(np.r_[distinct[0], distinct], masses)
    return tabled("Listed", layout.listed(distinct, masses), distinct[[0, -1]], bulk, whole)


def _extreme(graph: Graph, operation: str, values: Sequence[Value]) -> Value:
    if (endless := -inf if operation == "min" else inf) in values:
        return endless
    return functools.reduce(functools.partial(graph.apply, operation), dict.fromkeys(values))


def _is_repeatable(law: Law) -> bool:
    """Whether it is all formulas and constants."""
    is_closed = all(
        p.name == "Truncated" or (p.name in FAMILIES and FAMILIES[p.name].cdf) for p in law.parts()
    )
    return is_closed and not any(isinstance(value, Node) for value in law.arguments)


def _repeated(parts: Sequence[Law], shares: np.ndarray) -> Law:
    if parts[0].name == "Point":
        return categorical(np.array([part.low for part in parts]), shares.tolist())
    rows = np.c_[np.log(shares), [part.arguments for part in parts]].ravel()
    low, high = min(part.bounds[0] for part in parts), max(part.bounds[1] for part in parts)
    own = Table(np.pad(rows, (0, -len(rows) % RECORD))), float(len(parts)), low, high
    whole = parts[0].whole
    return Law(
        "Repeated", own, low, high, (), parts[0].key, has_density=not whole, has_mass=whole, whole=whole
    )


def _grouped(parts: Sequence[Law], weights: Sequence[Value]) -> list[tuple[Law, Value]]:
    """The parts and their weights, with each set that is alike but for its constants as one part."""
    groups: dict[Any, list[tuple[Law, Value]]] = {}
    for number, (part, weight) in enumerate(zip(parts, weights, strict=True)):
        is_listed = part.name == "Point" and len(parts) > MOST_PARTS and not isinstance(part.low, Node)
        joins = not isinstance(weight, Node) and (is_listed or _is_repeatable(part))
        groups.setdefault(part.key if joins else number, []).append((part, weight))
    found = []
    for group in groups.values():
        if len(group) >= _LEAST_ALIKE:
            alike, shares = zip(*group, strict=True)
            group = [(_repeated(alike, np.array(shares) / sum(shares)), sum(shares))]
        found += group
    if len(found) > MOST_PARTS:
        hint = f"it may have {MOST_ALIKE:,} with constant arguments and weights, of any family but VonMises."
        raise PriorError(
            f"a mixture is limited to {MOST_PARTS} parts that differ in kind or depend on others.", hint=hint
        )
    return found


def mixture(graph: Graph, parts: Sequence[Law], weights: Sequence[Value]) -> Law:
    """With weights that sum to 1."""
    if all(part.name == "Point" and not isinstance(part.low, Node) for part in parts):
        return categorical(np.array([part.low for part in parts]), weights)
    parts, weights = zip(*(pair for pair in zip(parts, weights, strict=True) if pair[1] != 0), strict=True)
    parts, weights = zip(*_grouped(parts, weights), strict=True)
    if len(parts) == 1 and parts[0].name == "Repeated":
        return parts[0]
    whole = all(part.whole for part in parts)
    return Law(
        "Mixture",
        tuple(weights),
        _extreme(graph, "min", [part.low for part in parts]),
        _extreme(graph, "max", [part.high for part in parts]),
        tuple(parts),
        whole,
        any(part.has_density for part in parts),
        any(part.has_mass for part in parts),
        whole,
        tuple(atom for part in parts for atom in part.atoms),
    )


def truncated(graph: Graph, law: Law, low: Value, high: Value) -> Law:
    if law.name == "Truncated":
        return truncated(
            graph,
            law.inner[0],
            graph.apply("max", low, law.values[0]),
            graph.apply("min", high, law.values[1]),
        )
    start, end = graph.apply("max", low, law.low), graph.apply("min", high, law.high)
    if law.whole:
        start, end = graph.apply("ceil", start), graph.apply("floor", end)
    return law._replace(name="Truncated", own=(low, high), low=start, high=end, inner=(law,), detail=None)


def least(law: Law, previous: Value, count: int) -> Law:
    """The next of `count` remaining draws in increasing order."""
    return Law("Least", (previous, float(count)), law.low if previous == -inf else previous, law.high, (law,))
