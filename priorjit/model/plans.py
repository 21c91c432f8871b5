"""What each of a prior's jobs computes, as cells: from the cube to the columns, or from the columns back."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from priorjit.model.graph import Node, Value, ancestors, range_of
from priorjit.model.laws import Law
from priorjit.model.model import Model
from priorjit.model.ownership import Link

_UNIT_SLOPE = {"add", "sub", "neg", "copy", "abs"}


class Cell:
    """An operation of the language if it has no `detail`; else a kind of step in `derive.rules`."""

    __slots__ = ("operation", "detail", "operands", "name", "problem", "shared")

    def __init__(self, operation: str, detail: Any, operands: Sequence[Any], name: str, problem: str) -> None:
        self.operation, self.detail, self.operands = operation, detail, operands
        self.name, self.problem = name, problem  # for messages
        self.shared = False  # some job needs this very value, so no longer sum may absorb it


class Plan(NamedTuple):
    cells: list[Cell]  # operands first
    inputs: list[Cell]
    outputs: list[Cell]
    effects: list[Cell]  # checks and terms of the density

    def uses(self) -> Counter[Cell]:
        """How often each cell is needed."""
        uses = Counter([*self.outputs, *self.effects])
        for cell in reversed(self.cells):
            if cell in uses:
                uses.update([operand for operand in cell.operands if isinstance(operand, Cell)])
        return uses


class _Builder:
    def __init__(self, model: Model, laws: Mapping[Node, Law]) -> None:
        self.model, self.laws = model, laws
        self.cells: list[Cell] = []
        self.effects: list[Cell] = []
        self.of_node: dict[Node, Cell] = {}
        self._names = {column.node: column.name for column in model.columns}
        self._checked: set[Node] = set()

    def add(
        self, operation: str, *operands: Any, detail: Any = None, name: str = "", problem: str = ""
    ) -> Cell:
        self.cells.append(Cell(operation, detail, operands, name, problem))
        return self.cells[-1]

    def add_operation(self, node: Node) -> None:
        operands = [self.of_node[v] if isinstance(v, Node) else v for v in node.operands]
        problem = "" if node.total or node not in self._names else "its value is undefined"
        self.of_node[node] = self.add(
            node.operation, *operands, name=self._names.get(node, ""), problem=problem
        )
        self.of_node[node].shared = node in self.model.shared

    def cell(self, value: Value) -> Any:
        if not isinstance(value, Node):
            return value
        for node in ancestors([value], self.of_node.__contains__) if value not in self.of_node else ():
            if node not in self.of_node:
                self.add_operation(node)
        return self.of_node[value]

    def law_step(self, kind: str, draw: Node, x: Cell, problem: str = "") -> Cell:
        law = self.laws[draw]
        name = self.model.hosts[draw]
        return self.add(kind, x, *map(self.cell, law.arguments), detail=law.key, name=name, problem=problem)

    def check(self, condition: Value, name: str, problem: str) -> None:
        if isinstance(condition, Node) and condition not in self._checked:
            self._checked.add(condition)
            self.effects.append(
                self.add("check", self.cell(condition), detail=(), name=name, problem=problem)
            )

    def allowed(self) -> Cell:
        conditions = [self.cell(condition) for condition in self.model.requirements]
        return self.add("copy", functools.reduce(functools.partial(self.add, "and"), conditions))


def forward(model: Model, laws: Mapping[Node, Law], source: str, columns: bool, allowed: bool) -> Plan:
    """From the cube or from normal values, to the columns and then whether the constraints allow them.

    Without the columns, the inputs are only those that the constraints need.
    """
    builder = _Builder(model, laws)
    roots = [column.node for column in model.columns] if columns else []
    nodes = ancestors(roots + (model.requirements if allowed else []))
    draws, needed = {link.column: link.draw for link in model.links}, set(nodes)
    free = [column for column in model.free if draws[column.node] in needed]
    inputs = {draws[column.node]: builder.add("input", detail=(), name=column.name) for column in free}
    for node in nodes:
        if not node.draw:
            builder.add_operation(node)
            continue
        for check in node.draw.checks:
            builder.check(check.loose, model.hosts[node], check.text)
        problem = f"{node.draw.title} is undefined at these arguments"
        builder.of_node[node] = builder.law_step(source, node, inputs[node], problem)
    outputs = [builder.of_node[node] for node in roots] + ([builder.allowed()] if allowed else [])
    return Plan(builder.cells, list(inputs.values()), outputs, builder.effects)


def _snapped(builder: _Builder, law: Law, x: Cell) -> Cell:
    """A point mass that was scaled or shifted comes back with a rounding error."""
    add = builder.add
    for point in [add("floor", add("add", x, 0.5))] if law.whole else map(builder.cell, law.atoms):
        slack = add("mul", 1e-13, add("max", add("abs", x), 1e3 if law.whole else 0.0))
        x = add("where", add("le", add("abs", add("sub", x, point)), slack), point, x)
    return x


def _undo(builder: _Builder, link: Link) -> list[tuple[Any, list[Any]]]:
    """Recovers the link's draw. Gives each operation on the way that has a Jacobian, with its operands."""
    name, law, stretches = builder.model.hosts[link.draw], builder.laws[link.draw], []
    for node, position, (operation, offset, sign) in link.path:
        operand = node.operands[position]
        others = [builder.cell(v) for k, v in enumerate(node.operands) if k != position]
        ranges = (*node.range, *range_of(operand))
        bounded = min(map(abs, ranges)) < 1e300
        cell = builder.of_node[node]
        if operation != "copy":
            detail, problem = (operation, position, bounded), "it is outside the support"
            cell = builder.add(
                "undo", cell, offset, sign, *ranges, *others, detail=detail, name=name, problem=problem
            )
        builder.of_node[operand] = cell
        if operation not in _UNIT_SLOPE:
            stretches.append(((node.operation, position), [*others[:position], cell, *others[position:]]))
    if link.path and law.has_mass:
        builder.of_node[link.draw] = _snapped(builder, law, builder.of_node[link.draw])
    return stretches


def backward(model: Model, laws: Mapping[Node, Law], job: str) -> Plan:
    """From the free columns to their `cdf` or `density`, whether they are `allowed`, or a `complete` row."""
    builder = _Builder(model, laws)
    inputs = [builder.add("input", detail=(), name=column.name) for column in model.free]
    builder.of_node.update((column.node, cell) for column, cell in zip(model.free, inputs, strict=True))
    stretches = [(link.draw, _undo(builder, link)) for link in model.links]
    if job == "allowed":
        return Plan(builder.cells, inputs, [builder.allowed()], [])

    if job == "complete":
        outputs = [builder.add("copy", builder.cell(column.node)) for column in model.columns]
        return Plan(builder.cells, inputs, outputs + ([builder.allowed()] if model.requirements else []), [])

    results = {}
    for draw, slopes in stretches:
        x, law, name = builder.of_node[draw], laws[draw], model.hosts[draw]
        for check in draw.draw.checks:
            builder.check(check.strict, name, check.text)
        results[draw] = builder.law_step(job, draw, x, "it is outside the support")
        if job == "density" and law.has_density and slopes:
            # A density stretches with its variable, and a mass does not.
            weight = builder.law_step("off_mass", draw, x) if law.has_mass else 1.0
            builder.effects += [
                builder.add("stretch", weight, *parts, detail=d, name=name) for d, parts in slopes
            ]
    if job == "cdf":
        draws = {link.column: link.draw for link in model.links}
        return Plan(
            builder.cells, inputs, [results[draws[column.node]] for column in model.free], builder.effects
        )
    for condition in model.requirements:
        builder.check(condition, "require", "")
    return Plan(builder.cells, inputs, [], [*builder.effects, *results.values()])
