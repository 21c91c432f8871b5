"""A job's steps before they are scheduled: cells, and the builder that makes them from the model's nodes."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from priorjit.model.graph import Node, Value, ancestors
from priorjit.model.laws import Law
from priorjit.model.model import Model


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


class Builder:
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
